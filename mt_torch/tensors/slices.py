"""Rows of unequal length that share their values, as the phrases of one text do."""

from typing import NamedTuple

import torch
from torch import Tensor

from mt_torch.kernels.launch import Array
from mt_torch.tensors.ragged import Ragged, offsets_of

_RUN_ROWS = 1 << 20


class Slices(NamedTuple):
    """Row r is `values[starts[r]:][:sizes[r]]`. Rows may overlap, and come in any order."""

    values: Array  # [N, ...]
    starts: Array  # [R] int32, or int64 if N needs it
    sizes: Array  # [R] uint8, or int32 if a row needs it

    @staticmethod
    def of(rows: Ragged) -> "Slices":
        sizes = rows.lengths
        is_short = len(sizes) == 0 or int(sizes.max()) <= torch.iinfo(torch.uint8).max
        starts = rows.offsets[:-1].to(index_type(len(rows.values)))
        return Slices(rows.values, starts, sizes.to(torch.uint8 if is_short else torch.int32))

    @property
    def lengths(self) -> Tensor:
        """The sizes as int64, which is safe to compute with."""
        return self.sizes.long()

    def select(self, rows: Tensor) -> Ragged:
        """A copy of the given rows [K]."""
        starts, sizes = self.starts.index_select(0, rows), self.sizes.index_select(0, rows)
        return Ragged.from_slices(self.values, starts, sizes.long())

    def to_ragged(self) -> Ragged:
        return Ragged.from_slices(self.values, self.starts, self.lengths)

    def count_uses(self) -> Tensor:
        """How many rows hold each value: int64 [N]."""
        changes = self.starts.new_zeros(len(self.values) + 1, dtype=torch.int64)
        for starts, sizes in zip(
            self.starts.split(_RUN_ROWS), self.sizes.split(_RUN_ROWS), strict=True
        ):
            ones = changes.new_ones(len(starts))
            changes.index_add_(0, starts, ones).index_add_(0, starts + sizes, ones.neg())
        return changes.cumsum_(0)[:-1]

    def used_values(self) -> tuple[Tensor, Tensor]:
        """The values that some row holds, and where each start [N + 1] moves among them."""
        is_used = self.count_uses() > 0
        values = self.values[is_used]
        return values, offsets_of(is_used).to(index_type(len(values)))


def index_type(count: int) -> torch.dtype:
    return torch.int32 if count <= torch.iinfo(torch.int32).max else torch.int64
