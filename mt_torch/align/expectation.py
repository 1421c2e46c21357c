"""The steps of EM that all alignment models share: reading weights, and adding up posteriors."""

import threading

import torch
from torch import Tensor

from mt_torch.align.grids import Grid
from mt_torch.core.kernels import Array, kernel

ONE_COUNT = 1 << 30  # Expected counts are int64 multiples of 1 / ONE_COUNT.


class Counts:
    """Expected counts in fixed point, so that the order in which batches finish changes nothing."""

    def __init__(self, size: int, device: torch.device) -> None:
        self._with_padding = torch.zeros(size + 1, dtype=torch.int64, device=device)
        self._lock = threading.Lock()

    @property
    def values(self) -> Tensor:
        return self._with_padding[:-1]

    def add(self, ids: Tensor, posteriors: Tensor) -> None:
        """Add posteriors to the counts of ids of the same shape. The id `size` is padding."""
        amounts = (posteriors * ONE_COUNT).to(torch.int64, memory_format=torch.contiguous_format)
        with self._lock:
            self._with_padding.index_add_(0, ids.flatten(), amounts.view(-1))


def sum_by(ids: Tensor, counts: Tensor, size: int) -> Tensor:
    """The total [size] of the int64 counts [N] of each id [N]."""
    return counts.new_zeros(size).index_add_(0, ids, counts)


def emissions_of(grid: Grid, weights: Tensor) -> tuple[Tensor, Tensor]:
    """Spread both directions' weights [P + 1, 2] over a batch: [J, I, B] and [I, J, B]."""
    forward, reverse = weights.new_empty((2, *grid.pairs.shape))
    _read_weights(forward.numel(), grid.pairs.view(-1), weights, forward.view(-1), reverse.view(-1))
    return forward.transpose(0, 1), reverse


@kernel(grain=65536)
def _read_weights(cell: int, pairs: Array, weights: Array, forward: Array, reverse: Array) -> None:
    pair = pairs[cell]
    forward[cell] = weights[pair, 0]
    reverse[cell] = weights[pair, 1]
