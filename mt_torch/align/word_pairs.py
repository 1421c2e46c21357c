"""Each source word against each distinct word of its translations.

The hypotheses of one list share most of their words, so a model is asked once per cell, and the
hypotheses then read their cells. Shapes: H hypotheses and C cells.
"""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import torch
from torch import Tensor

from mt_torch.kernels.launch import Array, kernel
from mt_torch.tensors.ragged import Ragged, expand_ranges, offsets_of
from mt_torch.tensors.sorting import group_keys

Reduction = Literal["sum", "max"]


class CellSide(NamedTuple):
    """One language's N tokens in the H pairs. Two tokens meet in the sum of their `places`."""

    words: Ragged  # H rows of int32 ids, or ABSENT
    places: Array  # [N] int64
    cell_words: Array  # [C] int32


@dataclass(frozen=True)
class WordPairs:
    source: CellSide  # repeated for each hypothesis
    target: CellSide
    row_offsets: Tensor  # [T + 1] int64: the cells of each distinct word of a list
    rows: Tensor  # [N] int64: the row of each target token

    @staticmethod
    def build(source: Ragged, target: Ragged, sentences: Tensor) -> "WordPairs":
        """Target row h translates source row `sentences[h]`."""
        stride = int(target.values.max()) + 2 if len(target.values) else 1
        distinct = group_keys((sentences * stride + 1)[target.row_ids()] + target.values)
        owners = distinct.keys // stride
        widths = source.lengths[owners]
        cell_rows, cell_tokens = expand_ranges(source.offsets[owners], widths)
        row_offsets, rows = offsets_of(widths), distinct.inverse()
        row_words = target.values[distinct.first]
        repeated = source.select(sentences)
        return WordPairs(
            CellSide(repeated, repeated.positions(), source.values.index_select(0, cell_tokens)),
            CellSide(
                target, row_offsets.index_select(0, rows), row_words.index_select(0, cell_rows)
            ),
            row_offsets,
            rows,
        )

    def sides(self, inverse: bool) -> tuple[CellSide, CellSide]:
        """The given side and the predicted one."""
        return (self.target, self.source) if inverse else (self.source, self.target)

    def pool(self, cells: Tensor, reduction: Reduction, inverse: bool) -> Ragged:
        """For each predicted token, reduce its non-negative cells [C] over the given tokens."""
        predicted = self.sides(inverse)[1].words
        pooled = cells.new_zeros(len(predicted.values))
        if inverse:
            is_sum = reduction == "sum"
            _pool_rows(predicted.row_count, self.source, self.target, cells, is_sum, pooled)
        elif len(cells):
            by_row = torch.segment_reduce(
                cells, reduction, offsets=self.row_offsets, unsafe=True, initial=0
            )
            pooled = by_row.index_select(0, self.rows)
        return predicted.with_values(pooled)


@kernel(grain=256)
def _pool_rows(
    pair: int, source: CellSide, target: CellSide, cells: Array, is_sum: bool, pooled: Array
) -> None:
    first, stop = source.words.offsets[pair], source.words.offsets[pair + 1]
    for token in range(target.words.offsets[pair], target.words.offsets[pair + 1]):
        shift = target.places[token] - first
        for place in range(first, stop):
            cell = cells[place + shift]
            pooled[place] = pooled[place] + cell if is_sum else max(pooled[place], cell)
