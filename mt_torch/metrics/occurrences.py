"""Turns bags of n-grams into sets, by telling an n-gram's first occurrence from its second.

The clipped matches between two sentences are then simply the items that both hold.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from mt_torch.kernels.launch import Array, kernel
from mt_torch.metrics.matching import NGrams
from mt_torch.tensors.ragged import offsets_of
from mt_torch.tensors.sorting import sort_keys


class Items(NamedTuple):
    """Item `offsets[g] + k` is n-gram g occurring in a row for the (k + 1)-th time. All int64."""

    ids: Tensor  # [N] the item of each occurrence, ordered by n-gram and then by row
    rows: Tensor  # [N] the row of each occurrence
    offsets: Tensor  # [G + 1]


def number_items(ngrams: NGrams) -> Items:
    ids, order = sort_keys(ngrams.ids)
    rows = ngrams.rows.index_select(0, order)
    runs = offsets_of(ids.bincount(minlength=len(ngrams.keys)))
    repeats, most = torch.empty_like(ids), torch.empty_like(ngrams.keys)
    _count_repeats(len(most), runs, rows, repeats, most)
    offsets = offsets_of(most)
    return Items(offsets.index_select(0, ids).add_(repeats), rows, offsets)


@kernel(grain=2048)
def _count_repeats(ngram: int, runs: Array, rows: Array, repeats: Array, most: Array) -> None:
    previous, earlier, highest = -1, 0, 0
    for place in range(runs[ngram], runs[ngram + 1]):
        earlier = earlier + 1 if rows[place] == previous else 0
        repeats[place], previous, highest = earlier, rows[place], max(highest, earlier)
    most[ngram] = highest + 1
