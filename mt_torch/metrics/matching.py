"""Clipped n-gram matches between hypotheses and references, which BLEU and NIST both rest on."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from mt_torch.errors import InputError
from mt_torch.kernels.devices import CPU, Device
from mt_torch.kernels.launch import Array, kernel
from mt_torch.tensors.hashing import ABSENT, HashIndex, find_key
from mt_torch.tensors.ragged import Ragged
from mt_torch.tensors.sorting import group_keys
from mt_torch.tensors.text import Text


class NGrams(NamedTuple):
    """The G distinct n-grams of some rows as a trie, and their N occurrences. All int64."""

    keys: Tensor  # [G] parent * vocabulary size + last word
    ids: Tensor  # [N] the n-gram that occurs
    rows: Tensor  # [N] the row where it does


def collect_ngrams(words: Ragged, roots: Tensor, vocabulary_size: int, order: int) -> NGrams:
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
    return NGrams(*map(torch.cat, zip(*levels, strict=True)))


class _Trie(NamedTuple):
    nodes: HashIndex
    vocabulary_size: int
    limits: Array  # [G] int64: the n-gram's highest count in any one reference


@dataclass(frozen=True)
class References:
    """R references for each of S sentences, indexed by their n-grams."""

    text: Text  # R * S rows, one reference set after another
    lengths: Tensor  # [S, R] int64
    order: int
    ngrams: NGrams  # under one root per sentence
    trie: _Trie

    @staticmethod
    def build(sets: Sequence[Sequence[str]], order: int = 4, device: Device = CPU) -> "References":
        """Index tokenized lines, one list per reference set."""
        sentences = count_sentences(sets)
        text = Text.from_lines(line for lines in sets for line in lines).to(device)
        size = max(len(text.vocabulary), 1)
        roots = torch.arange(sentences, device=device).repeat(len(sets))
        ngrams = collect_ngrams(text.ids, roots, size, order)
        in_row = group_keys(ngrams.ids * len(sets) + ngrams.rows // sentences)
        limits = torch.zeros_like(ngrams.keys)
        limits.scatter_reduce_(0, in_row.keys // len(sets), in_row.counts, "amax")
        lengths = text.ids.lengths.view(len(sets), sentences).T.contiguous()
        trie = _Trie(HashIndex.build(ngrams.keys), size, limits)
        return References(text, lengths, order, ngrams, trie)

    def __len__(self) -> int:
        return len(self.lengths)

    def match(self, hypotheses: Text, offsets: Tensor, worth: Tensor | None = None) -> Tensor:
        """Each hypothesis' clipped matches per n-gram order: float64 [H, order].

        `offsets` [S + 1] groups the hypotheses by sentence. A match counts as 1, or as the
        n-gram's float64 `worth` [G].
        """
        if len(offsets) - 1 != len(self):
            raise InputError(
                f"there are translations of {len(offsets) - 1} sentences "
                f"but references for {len(self)}"
            )
        limits = self.trie.limits
        worth = torch.ones_like(limits, dtype=torch.float64) if worth is None else worth
        tallies = limits.new_full((len(limits), 2), ABSENT)
        matches = worth.new_zeros((len(hypotheses), self.order))
        words = hypotheses.ids_in(self.text.vocabulary)
        _match_ngrams(len(self), offsets.contiguous(), words, self.trie, worth, tallies, matches)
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
