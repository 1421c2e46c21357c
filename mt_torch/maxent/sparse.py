"""What the trainer reads: weighted events, whose sparse features have a differentiable product."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from mt_torch.kernels.devices import BatchSize, Device
from mt_torch.kernels.launch import Array, kernel
from mt_torch.kernels.threads import map_threads
from mt_torch.tensors.hashing import ABSENT
from mt_torch.tensors.ragged import Ragged
from mt_torch.tensors.sorting import group_keys, sort_keys

_BLOCK_ROWS = BatchSize(1 << 14, 1 << 20)  # are transposed at once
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
        if torch.device(device) == self.columns.device:
            return self  # With its transpose.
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

    def keep_columns(self, is_kept: Tensor) -> "SparseMatrix":
        """Only the columns where bool [F] is true."""
        if is_kept.all():
            return self
        new_columns = torch.where(is_kept, is_kept.cumsum(0) - 1, ABSENT).int()
        return self.renumber(new_columns, int(is_kept.sum()))

    def column_counts(self) -> Tensor:
        return torch.bincount(self.columns.values, minlength=self.width)

    def column_squares(self, row_weights: Tensor) -> Tensor:
        """Each column's sum of squared entries, weighted by [N]: [F]."""
        pieces, features = self._transposed
        if pieces.values is not None:
            pieces = replace(pieces, values=pieces.values.square())
        return (features @ (pieces @ row_weights[:, None])).squeeze(1)

    def _without_absent(self) -> "SparseMatrix":
        is_present = self.columns.values != ABSENT
        if is_present.all():
            return self
        values = None if self.values is None else self.values[is_present]
        return SparseMatrix(self.columns.filter(is_present), self.width, values)

    def _multiply(self, dense: Tensor) -> Tensor:
        product = dense.new_empty((dense.shape[1], len(self)))
        values = dense.new_empty(0) if self.values is None else self.values
        for vector, output in zip(dense.detach().T.contiguous(), product, strict=True):
            _multiply_rows(len(self), self.columns, values, vector, output)
        return product.T

    @cached_property
    def _transposed(self) -> tuple["SparseMatrix", "SparseMatrix"]:
        """The transpose as two factors: pieces by events, and features by pieces."""
        device = self.columns.device
        firsts = range(0, max(len(self), 1), _BLOCK_ROWS.on(device))
        blocks = map_threads(self._transpose_block, firsts)
        columns, order = sort_keys(torch.cat([block[0] for block in blocks]))
        rows, offsets = Ragged.concatenate([block[1] for block in blocks]).select(order)
        values = None
        if self.values is not None:
            values = Ragged.concatenate([block[2] for block in blocks]).select(order).values
        offsets = offsets[torch.searchsorted(columns, torch.arange(self.width + 1, device=device))]
        cuts = torch.cat([offsets, torch.arange(0, len(rows), _PIECE, device=device)]).sort().values
        pieces = torch.arange(len(cuts) - 1, dtype=torch.int32, device=device)
        first_pieces = torch.searchsorted(cuts, offsets)
        return (
            SparseMatrix(Ragged(rows, cuts), len(self), values),
            SparseMatrix(Ragged(pieces, first_pieces), len(pieces)),
        )

    def _transpose_block(self, first: int) -> tuple[Tensor, Ragged, Ragged]:
        """The columns that a block of rows uses, and for each of them its rows and its values."""
        block = self.columns.slice(first, first + _BLOCK_ROWS.on(self.columns.device))
        columns, order, offsets = group_keys(block.values.long())
        rows = (block.row_ids().int() + first).index_select(0, order)
        values = None if self.values is None else self.values[self.columns.offsets[first] + order]
        return columns, Ragged(rows, offsets), Ragged(values, offsets)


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
def _multiply_rows(row: int, columns: Ragged, values: Array, vector: Array, product: Array) -> None:
    ids, entry, stop = columns.values, columns.offsets[row], columns.offsets[row + 1]
    total = np.float32(0)
    while len(values) == 0 and entry + 4 <= stop:  # In fours, so that the loads overlap.
        pair = vector[ids[entry]] + vector[ids[entry + 1]]
        total += pair + (vector[ids[entry + 2]] + vector[ids[entry + 3]])
        entry += 4
    while entry < stop:
        total += vector[ids[entry]] * (values[entry] if len(values) else np.float32(1))
        entry += 1
    product[row] = total


@dataclass(frozen=True)
class Events:
    """N labelled examples. `select(rows)` gives a minibatch."""

    features: SparseMatrix  # [N, F]
    labels: Tensor  # [N] int64 positions in `classes`
    weights: Tensor  # [N] float32: how often each event counts
    classes: tuple[str, ...]

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def device(self) -> torch.device:
        return self.labels.device

    @cached_property
    def signs(self) -> Tensor:
        """For two classes, 1 for the first and -1 for the second: float32 [N]."""
        return 1 - 2 * self.labels.float()

    def to(self, device: Device) -> "Events":
        if torch.device(device) == self.device:
            return self  # With what it has cached.
        moved = self.features.to(device), self.labels.to(device), self.weights.to(device)
        return Events(*moved, self.classes)

    def select(self, rows: Tensor) -> "Events":
        chosen = self.features.select(rows), self.labels[rows], self.weights[rows]
        return Events(*chosen, self.classes)

    def class_weights(self) -> Tensor:
        """The total weight of each class: float64 [C]."""
        return torch.bincount(self.labels, self.weights.double(), len(self.classes))

    def split(self, is_held_out: Tensor, cutoff: int) -> tuple["Events", "Events", Tensor]:
        """Training events, held-out events, and the old ids of the features that both now have.

        A feature is kept if the training events have it at least `cutoff` times.
        """
        held_out = self.select(is_held_out.nonzero().squeeze(1))
        training = self.select((~is_held_out).nonzero().squeeze(1)) if len(held_out) else self
        is_kept = training.features.column_counts() >= cutoff
        training, held_out = (
            replace(part, features=part.features.keep_columns(is_kept))
            for part in (training, held_out)
        )
        return training, held_out, is_kept.nonzero().squeeze(1)


def hold_out(numbers: Tensor, share: float) -> Tensor:
    """Pick `share` of the sentence or event numbers, evenly spread and never the first."""
    return ((numbers + 1).double() * share).floor() > (numbers.double() * share).floor()
