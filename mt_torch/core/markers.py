"""Puts markers around sentences or between them. The markers are ids that no word has."""

import torch
from torch import Tensor

from mt_torch.core.ragged import Ragged, offsets_of


def enclose(sentences: Ragged, start: int, end: int) -> Ragged:
    """Each row of ids between a `start` and an `end` of its own."""
    offsets = offsets_of(sentences.lengths + 2)
    values = sentences.values.new_full((len(sentences.values) + 2 * sentences.row_count,), start)
    values[offsets[1:] - 1] = end
    is_word = values == start
    is_word[offsets[:-1]] = False
    return Ragged(values.masked_scatter_(is_word, sentences.values), offsets)


def between_boundaries(sentences: Ragged, boundary: int) -> tuple[Tensor, Tensor]:
    """All ids, with a boundary between rows and at both ends, and those places: int64 [R + 1]."""
    places = sentences.offsets + torch.arange(sentences.row_count + 1, device=sentences.device)
    values = sentences.values.new_full((len(sentences.values) + len(places),), boundary)
    is_word = torch.ones_like(values, dtype=torch.bool).index_fill_(0, places, False)
    return values.masked_scatter_(is_word, sentences.values), places
