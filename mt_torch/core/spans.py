"""Runs of words within sentences."""

from typing import NamedTuple

import torch
from torch import Tensor

from mt_torch.core.kernels import Array
from mt_torch.core.ragged import Ragged, expand_ranges


class Spans(NamedTuple):
    """N spans. Their int64 positions count through all the words of a text."""

    sentences: Array  # [N]
    starts: Array  # [N]
    ends: Array  # [N] one past the last word

    def select(self, rows: Tensor) -> "Spans":
        return Spans(*(field.index_select(0, rows) for field in self))


def list_spans(sentences: Ragged, shortest: int, longest: int) -> Spans:
    """Every span of these widths that lies within a sentence, by start and then by width."""
    rows = sentences.row_ids()
    starts = torch.arange(len(rows), device=rows.device)
    widest = (sentences.offsets[1:][rows] - starts).clamp_(max=longest)
    starts, ends = expand_ranges(starts + shortest, (widest - shortest + 1).clamp_(min=0))
    return Spans(rows[starts], starts, ends)
