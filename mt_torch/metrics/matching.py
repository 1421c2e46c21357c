"""Clipped n-gram matches between hypotheses and references, which BLEU, chrF and NIST rest on."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from mt_torch.errors import InputError
from mt_torch.kernels.launch import Array, kernel
from mt_torch.tensors.hashing import ABSENT, HashIndex, find_key
from mt_torch.tensors.ragged import Ragged, offsets_of
from mt_torch.tensors.sorting import group_keys, sort_keys
from mt_torch.tensors.text import Text


class NGramTrie(NamedTuple):
    """The G distinct n-grams of some rows as a trie, and their N occurrences. All int64."""

    keys: Tensor  # [G] parent * vocabulary size + last word
    ids: Tensor  # [N] the n-gram that occurs
    rows: Tensor  # [N] the row where it does


def collect_ngrams(words: Ragged, roots: Tensor, vocabulary_size: int, order: int) -> NGramTrie:
    """Number the n-grams of each row under its root [R].

    A key's parent is the id of its prefix, or `-1 - root` for a unigram.
    """
    rows = words.row_ids()
    ends = torch.arange(len(rows), device=words.device)
    parents = -1 - roots[rows]
    levels, count = [], 0
    for _ in range(order):
        groups = group_keys(parents * vocabulary_size + words.values[ends])
        ids = groups.inverse() + count
        levels.append((groups.keys, ids, rows))
        count += len(groups.keys)
        goes_on = ends + 1 < words.offsets[rows + 1]
        parents, rows, ends = ids[goes_on], rows[goes_on], ends[goes_on] + 1
    return NGramTrie(*map(torch.cat, zip(*levels, strict=True)))


class NGramItems(NamedTuple):
    """Item `offsets[g] + k` is n-gram g occurring in a row for the (k + 1)-th time. All int64.

    That turns bags into sets: the clipped matches of two rows are the items that both hold.
    """

    ids: Tensor  # [N] the item of each occurrence, ordered by n-gram and then by row
    rows: Tensor  # [N] the row of each occurrence
    offsets: Tensor  # [G + 1]


def number_items(ngrams: NGramTrie) -> NGramItems:
    ids, order = sort_keys(ngrams.ids)
    rows = ngrams.rows.index_select(0, order)
    runs = offsets_of(ids.bincount(minlength=len(ngrams.keys)))
    repeats, most = torch.empty_like(ids), torch.empty_like(ngrams.keys)
    _count_repeats(len(most), runs, rows, repeats, most)
    offsets = offsets_of(most)
    return NGramItems(offsets.index_select(0, ids).add_(repeats), rows, offsets)


@kernel(grain=2048)
def _count_repeats(ngram: int, runs: Array, rows: Array, repeats: Array, most: Array) -> None:
    previous, earlier, highest = -1, 0, 0
    for place in range(runs[ngram], runs[ngram + 1]):
        earlier = earlier + 1 if rows[place] == previous else 0
        repeats[place], previous, highest = earlier, rows[place], max(highest, earlier)
    most[ngram] = highest + 1


class _Trie(NamedTuple):
    nodes: HashIndex
    vocabulary_size: int
    limits: Array  # [G] int64: the n-gram's highest count in any one reference


@dataclass(frozen=True)
class References:
    """R references for each of S sentences, indexed by their n-grams."""

    text: Text  # R * S rows, one reference set after another
    order: int
    ngrams: NGramTrie  # under one root per sentence
    trie: _Trie

    @staticmethod
    def build(text: Text, sentences: int, order: int) -> "References":
        sets, size = len(text) // sentences, max(len(text.vocabulary), 1)
        roots = torch.arange(sentences, device=text.device).repeat(sets)
        ngrams = collect_ngrams(text.ids, roots, size, order)
        in_row = group_keys(ngrams.ids * sets + ngrams.rows // sentences)
        limits = torch.zeros_like(ngrams.keys)
        limits.scatter_reduce_(0, in_row.keys // sets, in_row.counts, "amax")
        return References(text, order, ngrams, _Trie(HashIndex.build(ngrams.keys), size, limits))

    def match(self, hypotheses: Text, offsets: Tensor, worth: Tensor | None = None) -> Tensor:
        """Each hypothesis' clipped matches per n-gram order: float64 [H, order].

        `offsets` [S + 1] groups the hypotheses by sentence. A match counts as 1, or as the
        n-gram's float64 `worth` [G].
        """
        limits = self.trie.limits
        worth = torch.ones_like(limits, dtype=torch.float64) if worth is None else worth
        tallies = limits.new_full((len(limits), 2), ABSENT)
        matches = worth.new_zeros((len(hypotheses), self.order))
        words = hypotheses.ids_in(self.text.vocabulary)
        offsets = offsets.contiguous()
        _match_ngrams(len(offsets) - 1, offsets, words, self.trie, worth, tallies, matches)
        return matches


def count_sentences(reference_sets: Sequence[Sequence[str]]) -> int:
    """The number of lines that all reference sets have."""
    if any(isinstance(lines, str) for lines in reference_sets):
        raise TypeError("expected a list of lines for each reference set, such as [references]")
    counts = [len(lines) for lines in reference_sets]
    if len(set(counts)) > 1:
        raise InputError(f"the reference sets differ in their numbers of lines: {counts}")
    if not any(counts):
        raise InputError("there are no references")
    return counts[0]


def ngram_totals(lengths: Tensor, order: int) -> Tensor:
    """How many n-grams of each order hypotheses of these lengths [H] have: [H, order]."""
    return (lengths[:, None] - torch.arange(order, device=lengths.device)).clamp_(min=0)


@kernel(grain=8)
def _match_ngrams(
    sentence: int,
    offsets: Array,
    words: Ragged,
    trie: _Trie,
    worth: Array,
    tallies: Array,  # [G, 2]: the last hypothesis that held the n-gram, and how often it did
    matches: Array,
) -> None:
    for hypothesis in range(offsets[sentence], offsets[sentence + 1]):
        stop = words.offsets[hypothesis + 1]
        for start in range(words.offsets[hypothesis], stop):
            ngram = -1 - sentence
            for last in range(start, min(stop, start + matches.shape[1])):
                if words.values[last] == ABSENT:
                    break
                ngram = find_key(trie.nodes, ngram * trie.vocabulary_size + words.values[last])
                if ngram == ABSENT:
                    break
                count = tallies[ngram, 1] + 1 if tallies[ngram, 0] == hypothesis else 1
                tallies[ngram, 0], tallies[ngram, 1] = hypothesis, count
                if count <= trie.limits[ngram]:
                    matches[hypothesis, last - start] += worth[ngram]
