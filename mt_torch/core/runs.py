"""Works through consecutive items in runs that fit in memory."""

from collections.abc import Callable
from itertools import pairwise
from typing import TypeVar

import torch
from torch import Tensor

from mt_torch.core.devices import batch_bytes
from mt_torch.core.ragged import offsets_of
from mt_torch.core.threads import map_batches

Result = TypeVar("Result")


def split_runs(costs: Tensor, budget: int) -> list[tuple[int, int]]:
    """The longest runs of items whose `costs` [N] fit the budget. A costlier item stands alone."""
    offsets, bounds = offsets_of(costs.cpu()), [0]
    while bounds[-1] < len(costs):
        stop = int(torch.searchsorted(offsets, offsets[bounds[-1]] + budget, right=True)) - 1
        bounds.append(max(stop, bounds[-1] + 1))
    return list(pairwise(bounds))


def map_runs(function: Callable[[int, int], Result], costs: Tensor, cpu_bytes: int) -> list[Result]:
    """Call `function(first, stop)` on runs of items that need `costs` [N] bytes each.

    On a CPU each thread takes runs of about `cpu_bytes`. A GPU takes larger ones in turn.
    """
    numbers = offsets_of(costs)[:-1] // batch_bytes(costs.device, cpu_bytes)
    runs = list(pairwise(offsets_of(numbers.unique_consecutive(return_counts=True)[1]).tolist()))
    return map_batches(lambda run: function(*run), runs, costs.device)
