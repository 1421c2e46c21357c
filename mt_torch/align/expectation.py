"""The steps of EM that all alignment models share: reading weights, and adding up posteriors."""

import numpy as np
import torch
from torch import Tensor

from mt_torch.align.grids import Grid
from mt_torch.kernels.intrinsics import atomic_add, prefetch
from mt_torch.kernels.launch import Array, kernel

ONE_COUNT = 1 << 30  # Expected counts are int64 multiples of 1 / ONE_COUNT.
_NEGLIGIBLE = 1e-5
_AHEAD = 32


class Counts:
    """Expected counts in fixed point, so that the order in which batches finish changes nothing."""

    def __init__(self, size: int, device: torch.device) -> None:
        self._with_padding = torch.zeros(size + 1, dtype=torch.int64, device=device)

    @property
    def values(self) -> Tensor:
        return self._with_padding[:-1]

    def add(self, ids: Tensor, posteriors: Tensor) -> None:
        """Add posteriors to the counts of ids of the same shape. The id `size` is padding."""
        _add_posteriors(
            ids.numel(), ids.view(-1), posteriors.contiguous().view(-1), self._with_padding
        )


def sum_by(ids: Tensor, counts: Tensor, size: int) -> Tensor:
    """The total [size] of the int64 counts [N] of each id [N]."""
    totals = counts.new_zeros(size)
    _add_counts(len(ids), ids, counts, totals)
    return totals


def emissions_of(grid: Grid, weights: Tensor) -> tuple[Tensor, Tensor]:
    """Spread both directions' weights [P + 1, 2] over a batch: [J, I, B] and [I, J, B]."""
    forward, reverse = weights.new_empty((2, *grid.pairs.shape))
    _read_weights(forward.numel(), grid.pairs.view(-1), weights, forward.view(-1), reverse.view(-1))
    return forward.transpose(0, 1), reverse


@kernel(grain=65536)
def _read_weights(cell: int, pairs: Array, weights: Array, forward: Array, reverse: Array) -> None:
    prefetch(weights, pairs[min(cell + _AHEAD, len(pairs) - 1)])
    pair = pairs[cell]
    forward[cell] = weights[pair, 0]
    reverse[cell] = weights[pair, 1]


@kernel(grain=65536)
def _add_posteriors(cell: int, ids: Array, posteriors: Array, counts: Array) -> None:
    ahead = min(cell + _AHEAD, len(ids) - 1)
    prefetch(counts, ids[ahead] * (posteriors[ahead] > _NEGLIGIBLE))
    if posteriors[cell] > _NEGLIGIBLE:
        atomic_add(counts, ids[cell], np.int64(posteriors[cell] * ONE_COUNT))


@kernel(grain=65536)
def _add_counts(lane: int, ids: Array, counts: Array, totals: Array) -> None:
    if counts[lane]:
        atomic_add(totals, ids[lane], counts[lane])
