"""Works through consecutive items in runs that fit in memory."""

from collections.abc import Callable
from itertools import pairwise
from typing import TypeVar

from torch import Tensor

from mt_torch.core.devices import batch_bytes
from mt_torch.core.ragged import offsets_of
from mt_torch.core.threads import map_threads

Result = TypeVar("Result")


def map_runs(function: Callable[[int, int], Result], costs: Tensor, cpu_bytes: int) -> list[Result]:
    """Call `function(first, stop)` on runs of items that need `costs` [N] bytes each.

    On a CPU each thread takes runs of about `cpu_bytes`. A GPU takes larger ones in turn.
    """
    numbers = offsets_of(costs)[:-1] // batch_bytes(costs.device, cpu_bytes)
    runs = list(pairwise(offsets_of(numbers.unique_consecutive(return_counts=True)[1]).tolist()))
    if costs.device.type == "cpu":
        return map_threads(lambda run: function(*run), runs)
    return [function(*run) for run in runs]
