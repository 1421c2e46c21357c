"""A sparse matrix of events by features, and its differentiable product with weights."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from mt_torch.core.counting import sort_keys
from mt_torch.core.devices import Device
from mt_torch.core.hashing import ABSENT
from mt_torch.core.kernels import Array, kernel
from mt_torch.core.ragged import Ragged, offsets_of

_PIECE = 512  # A frequent feature's events are summed in pieces, so that lanes stay even.


@dataclass(frozen=True)
class SparseMatrix:
    """Row r holds `values` at the int32 columns `columns[r]`. A repeated column adds up."""

    columns: Ragged
    width: int
    values: Tensor | None = None  # float32, one per entry; None if all are 1

    @staticmethod
    def from_table(columns: Tensor, width: int) -> "SparseMatrix":
        """Binary features from int32 [N, S], in which ABSENT marks an empty slot."""
        count, slots = columns.shape
        offsets = torch.arange(count + 1, device=columns.device) * slots
        return SparseMatrix(Ragged(columns.reshape(-1), offsets), width)._without_absent()

    def __len__(self) -> int:
        return self.columns.row_count

    def __matmul__(self, dense: Tensor) -> Tensor:
        """Multiply by float32 [F, K], giving [N, K]."""
        return _Product.apply(dense, self)

    def to(self, device: Device) -> "SparseMatrix":
        values = None if self.values is None else self.values.to(device)
        return SparseMatrix(self.columns.to(device), self.width, values)

    def select(self, rows: Tensor) -> "SparseMatrix":
        values = self.values
        if values is not None:
            values = self.columns.with_values(values).select(rows).values
        return SparseMatrix(self.columns.select(rows), self.width, values)

    def renumber(self, new_columns: Tensor, width: int) -> "SparseMatrix":
        """Move column f to int32 `new_columns[f]`, or drop it if that is ABSENT."""
        moved = self.columns.with_values(new_columns.index_select(0, self.columns.values))
        return SparseMatrix(moved, width, self.values)._without_absent()

    def column_counts(self) -> Tensor:
        return torch.bincount(self.columns.values, minlength=self.width)

    def column_squares(self, row_weights: Tensor) -> Tensor:
        """Each column's sum of squared entries, weighted by [N]: [F]."""
        entries = row_weights.repeat_interleave(self.columns.lengths)
        if self.values is not None:
            entries *= self.values.square()
        return entries.new_zeros(self.width).index_add_(0, self.columns.values, entries)

    def _without_absent(self) -> "SparseMatrix":
        is_present = self.columns.values != ABSENT
        if is_present.all():
            return self
        values = None if self.values is None else self.values[is_present]
        return SparseMatrix(self.columns.filter(is_present), self.width, values)

    def _multiply(self, dense: Tensor) -> Tensor:
        product = dense.new_empty((len(self), dense.shape[1]))
        values = dense.new_empty(0) if self.values is None else self.values
        _multiply_rows(len(self), self.columns, values, dense.detach().contiguous(), product)
        return product

    @cached_property
    def _transposed(self) -> tuple["SparseMatrix", "SparseMatrix"]:
        """The transpose as two factors: pieces by events, and features by pieces."""
        device = self.columns.device
        order = sort_keys(self.columns.values.long())[1]
        rows = torch.repeat_interleave(self.columns.lengths.int()).index_select(0, order)
        values = None if self.values is None else self.values.index_select(0, order)
        offsets = offsets_of(self.column_counts())
        cuts = torch.cat([offsets, torch.arange(0, len(rows), _PIECE, device=device)]).sort().values
        pieces = torch.arange(len(cuts) - 1, dtype=torch.int32, device=device)
        first_pieces = torch.searchsorted(cuts, offsets)
        return (
            SparseMatrix(Ragged(rows, cuts), len(self), values),
            SparseMatrix(Ragged(pieces, first_pieces), len(pieces)),
        )


class _Product(torch.autograd.Function):
    """Both directions gather, so no sum depends on the threads or needs an atomic addition."""

    @staticmethod
    def forward(context: Any, dense: Tensor, matrix: SparseMatrix) -> Tensor:
        context.matrix = matrix
        return matrix._multiply(dense)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        pieces, features = context.matrix._transposed
        return features._multiply(pieces._multiply(gradient)), None


@kernel(grain=16384)
def _multiply_rows(row: int, columns: Ragged, values: Array, dense: Array, product: Array) -> None:
    first, stop = columns.offsets[row], columns.offsets[row + 1]
    for output in range(dense.shape[1]):
        total = np.float32(0)
        if len(values):
            for entry in range(first, stop):
                total += values[entry] * dense[columns.values[entry], output]
        else:
            for entry in range(first, stop):
                total += dense[columns.values[entry], output]
        product[row, output] = total
