"""Numbers the pairs of words that meet in a sentence pair, without hashing or sorting them."""

import torch
from torch import Tensor

from mt_torch.errors import InputError
from mt_torch.kernels.launch import Array, kernel
from mt_torch.tensors.ragged import Ragged, offsets_of
from mt_torch.tensors.sorting import sort_keys
from mt_torch.tensors.text import Text

_LANES = {"cpu": 64, "cuda": 1024}


def list_pairs(source: Text, target: Text) -> tuple[Tensor, Tensor]:
    """Each source word's first pair [V + 1], and the pairs' source and target words [2, P]."""
    sentences = _by_word(source, source.ids.row_ids().int())[0]
    seen = _lane_tables(target)
    counts = sentences.offsets.new_empty(sentences.row_count)
    unlisted = Ragged(seen.new_empty(0), sentences.offsets)
    _find_partners(len(seen), sentences, target.ids, seen.fill_(-1), counts, unlisted)
    first_pairs = offsets_of(counts)
    pair_count = int(first_pairs[-1])
    if pair_count >= torch.iinfo(torch.int32).max:
        raise InputError(f"{pair_count:,} word pairs are too many; align the corpus in parts")
    pair_words = seen.new_empty((2, pair_count))
    pair_words[0] = torch.repeat_interleave(counts.int(), output_size=pair_count)
    partners = Ragged(pair_words[1], first_pairs)
    _find_partners(len(seen), sentences, target.ids, seen.fill_(-1), counts, partners)
    return first_pairs, pair_words


def number_cells(
    source: Text, target: Text, partners: Ragged, starts: Tensor, widths: Tensor
) -> Tensor:
    """The pair in each cell of grids that have these `starts` [S + 1] and `widths` [S], or else P.

    `partners` lists the target words of each source word's pairs.
    """
    rows = source.ids.row_ids()
    sentences, order = _by_word(source, rows.int())
    first_cells = starts[rows].addcmul_(source.ids.positions(), widths[rows])[order]
    del rows, order
    cells = partners.values.new_full((int(starts[-1]),), len(partners.values))
    pair_of = _lane_tables(target)
    _fill_cells(len(pair_of), sentences, first_cells, target.ids, partners, pair_of, cells)
    return cells


def _by_word(source: Text, values: Tensor) -> tuple[Ragged, Tensor]:
    """The tokens' values [N] in one row per word, and the token that each came from."""
    order = sort_keys(source.ids.values.long())[1]
    counts = torch.bincount(source.ids.values, minlength=len(source.vocabulary))
    return Ragged(values.index_select(0, order), offsets_of(counts)), order


def _lane_tables(target: Text) -> Tensor:
    """One int32 for each lane and target word."""
    return target.ids.values.new_empty((_LANES[target.device.type], len(target.vocabulary)))


@kernel(grain=1)
def _find_partners(
    lane: int, sentences: Ragged, target: Ragged, seen: Array, counts: Array, partners: Ragged
) -> None:
    """Count the target words that this lane's source words meet, and list them if there is room."""
    for word in range(lane, len(counts), len(seen)):
        count = 0
        for token in range(sentences.offsets[word], sentences.offsets[word + 1]):
            sentence = sentences.values[token]
            for position in range(target.offsets[sentence], target.offsets[sentence + 1]):
                partner = target.values[position]
                if len(partners.values) and count < counts[word]:  # Only a new word's entry stays.
                    partners.values[partners.offsets[word] + count] = partner
                count += seen[lane, partner] != word
                seen[lane, partner] = word
        counts[word] = count


@kernel(grain=1)
def _fill_cells(
    lane: int,
    sentences: Ragged,
    first_cells: Array,
    target: Ragged,
    partners: Ragged,
    pair_of: Array,
    cells: Array,
) -> None:
    for word in range(lane, len(partners.offsets) - 1, len(pair_of)):
        if sentences.offsets[word] == sentences.offsets[word + 1]:
            continue
        for pair in range(partners.offsets[word], partners.offsets[word + 1]):
            pair_of[lane, partners.values[pair]] = pair
        for token in range(sentences.offsets[word], sentences.offsets[word + 1]):
            sentence = sentences.values[token]
            shift = first_cells[token] - target.offsets[sentence]
            for position in range(target.offsets[sentence], target.offsets[sentence + 1]):
                cells[position + shift] = pair_of[lane, target.values[position]]
