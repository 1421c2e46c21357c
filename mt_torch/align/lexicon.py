"""Turns expected link counts into translation probabilities that back off to stems.

With c for counts, u for relative frequency and capitals for stems,

    t(f | e) = (c(e, f) + 10 t(F | E) u(f) / u(F)) / (c(e) + 10)
    t(F | E) = (c(E, F) + u(F) + 0.3 [E = F]) / (c(E) + 1)

So a rare or unseen word borrows from its other forms, and names, numbers and cognates start out
linked. The null word emits by u(f), with prior odds of 1 to 9. A direction is numbered by its given
side: 0 predicts the target, 1 the source.
"""

import unicodedata
from typing import NamedTuple

import torch
from torch import Tensor

from mt_torch.align.grids import ONE_COUNT, sum_by
from mt_torch.kernels.launch import Array, device_function, kernel
from mt_torch.tensors.sorting import group_keys
from mt_torch.tensors.vocabulary import Vocabulary

_WORD_PRIOR = 10.0
_STEM_PRIOR = 1.0
_SAME_STEM = 0.3
_NULL_ODDS = 0.1 / 0.9
_FLOOR = 1e-8  # Keeps the HMM's products within float32.
_STEM_CLASSES = 8


def stem_of(word: str, length: int) -> str:
    """The first letters of a word, without case or accents."""
    if word.isascii():
        return word[:length].lower()
    letters = unicodedata.normalize("NFKD", word.casefold())
    return "".join(letter for letter in letters if not unicodedata.combining(letter))[:length]


class _Language(NamedTuple):
    """The V words of one language."""

    pair_words: Array  # [P] int32
    stems: Array  # [V] int32, numbered alike in both languages
    frequencies: Array  # [V] float32: u(f)
    shares: Array  # [V] float32: u(f) / u(F)


class _Evidence(NamedTuple):
    """One direction's expected counts, in fixed point."""

    pairs: Array  # [P]
    stem_pairs: Array  # [Q]
    words: Array  # [V] of the given language
    stems: Array


class StemLexicon:
    """What stays the same from one iteration to the next for a list of P word pairs."""

    def __init__(
        self,
        vocabularies: tuple[Vocabulary, Vocabulary],
        word_counts: tuple[Tensor, Tensor],
        pair_words: Tensor,
        stem_length: int,
    ) -> None:
        """`word_counts` are int64 occurrences in the training text, and 0 for a new word."""
        numbers: dict[str, int] = {}
        stems = [
            [numbers.setdefault(stem_of(word, stem_length), len(numbers)) for word in side.words]
            for side in vocabularies
        ]
        self.stem_count = len(numbers)
        self.sides = [
            self._side(*parts) for parts in zip(pair_words, stems, word_counts, strict=True)
        ]
        self.stem_pairs, self.stem_pair_count = self._number_stem_pairs()

    def weights(self, counts: list[Tensor]) -> Tensor:
        """Both directions' t over the null word's weight: [P + 1, 2], ending in 0 for padding.

        `counts` holds each direction's counts [P], or one tensor that they share.
        """
        weights = self.sides[0].shares.new_empty((len(self.stem_pairs) + 1, 2))
        weights[-1] = 0
        by_stem = [sum_by(self.stem_pairs, pairs, self.stem_pair_count) for pairs in counts]
        evidence = []
        for side, own in zip(self.sides, (0, -1), strict=True):
            words = sum_by(side.pair_words, counts[own], len(side.stems))
            stems = sum_by(side.stems, words, self.stem_count)
            evidence.append(_Evidence(counts[own], by_stem[own], words, stems))
        _smooth(len(self.stem_pairs), *self.sides, *evidence, self.stem_pairs, weights)
        return weights

    def _number_stem_pairs(self) -> tuple[Tensor, int]:
        """One class of source stems at a time, since a sort takes many times its keys' memory."""
        source, target = self.sides
        classes = (source.stems % _STEM_CLASSES).byte().index_select(0, source.pair_words)
        numbers, count = torch.empty_like(source.pair_words), 0
        for stem_class in range(_STEM_CLASSES):
            pairs = (classes == stem_class).nonzero().squeeze(1)
            e, f = (side.stems[side.pair_words[pairs]] for side in (source, target))
            groups = group_keys((e // _STEM_CLASSES).long().mul_(self.stem_count).add_(f))
            numbers[pairs[groups.order]] = groups.sorted_inverse().int().add_(count)
            count += len(groups.keys)
        return numbers, count

    def _side(self, pair_words: Tensor, stem_list: list[int], counts: Tensor) -> _Language:
        stems = torch.tensor(stem_list, dtype=torch.int32, device=counts.device)
        stem_counts = sum_by(stems, counts, self.stem_count)[stems].clamp_(min=1)
        at_least_once = counts.clamp(min=1)
        return _Language(
            pair_words, stems, at_least_once / counts.sum(), at_least_once / stem_counts
        )


@device_function
def _weight(
    pair: int, stem_pair: int, given: _Language, predicted: _Language, counts: _Evidence
) -> float:
    e, f = given.pair_words[pair], predicted.pair_words[pair]
    same_stem = _SAME_STEM * (given.stems[e] == predicted.stems[f])
    by_stem = (
        (counts.stem_pairs[stem_pair] / ONE_COUNT + _STEM_PRIOR * same_stem) * predicted.shares[f]
        + _STEM_PRIOR * predicted.frequencies[f]
    ) / (counts.stems[given.stems[e]] / ONE_COUNT + _STEM_PRIOR)
    smoothed = counts.pairs[pair] / ONE_COUNT + _WORD_PRIOR * by_stem
    total = counts.words[e] / ONE_COUNT + _WORD_PRIOR
    return max(smoothed / (total * _NULL_ODDS * predicted.frequencies[f]), _FLOOR)


@kernel(grain=16384)
def _smooth(
    pair: int,
    source: _Language,
    target: _Language,
    forward: _Evidence,
    reverse: _Evidence,
    stem_pairs: Array,
    weights: Array,
) -> None:
    weights[pair, 0] = _weight(pair, stem_pairs[pair], source, target, forward)
    weights[pair, 1] = _weight(pair, stem_pairs[pair], target, source, reverse)
