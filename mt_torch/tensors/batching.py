"""Works through consecutive items in runs that fit in memory."""

from collections.abc import Callable
from itertools import chain, pairwise
from typing import TypeVar

import torch
from torch import Tensor

from mt_torch.kernels.threads import map_batches
from mt_torch.tensors.ragged import offsets_of

Batch = TypeVar("Batch")
Result = TypeVar("Result")


def split_runs(costs: Tensor, budget: int) -> list[tuple[int, int]]:
    """The longest runs of items whose `costs` [N] fit the budget. A costlier item stands alone."""
    offsets, bounds = offsets_of(costs.cpu()), [0]
    while bounds[-1] < len(costs):
        stop = int(torch.searchsorted(offsets, offsets[bounds[-1]] + budget, right=True)) - 1
        bounds.append(max(stop, bounds[-1] + 1))
    return list(pairwise(bounds))


def map_runs(function: Callable[[int, int], Result], costs: Tensor, budget: int) -> list[Result]:
    """Call `function(first, stop)` on runs of items whose `costs` [N] fit the budget.

    On a CPU the threads share the runs. A GPU takes them in turn, and halves those that fail.
    """
    runs = split_runs(costs, budget)
    results = map_batches(lambda run: in_halves(function, *run), runs, costs.device)
    return list(chain.from_iterable(results))


def in_halves(function: Callable[[int, int], Result], first: int, stop: int) -> list[Result]:
    """`[function(first, stop)]`, unless the GPU runs out of memory: then the same of each half."""

    def halve(run: tuple[int, int]) -> list[tuple[int, int]]:
        middle = sum(run) // 2
        return [(run[0], middle), (middle, run[1])] if middle > run[0] else []

    return _halving(lambda run: function(*run), (first, stop), halve)


def halving_lines(function: Callable[[bytes], Result], lines: bytes) -> list[Result]:
    """The same for lines that each end with a newline."""

    def halve(data: bytes) -> list[bytes]:
        middle = len(data) // 2
        cut = data.find(b"\n", middle, -1) + 1 or data.rfind(b"\n", 0, middle) + 1
        return [data[:cut], data[cut:]] if cut else []

    return _halving(function, lines, halve)


def _halving(
    function: Callable[[Batch], Result], batch: Batch, halve: Callable[[Batch], list[Batch]]
) -> list[Result]:
    """A call that fails must leave nothing changed."""
    try:
        return [function(batch)]
    except torch.OutOfMemoryError:
        if not (halves := halve(batch)):
            raise
    # Outside the handler, whose traceback holds on to the tensors.
    return [result for half in halves for result in _halving(function, half, halve)]
