"""Splits clitics off where that leaves a stem which other words of a corpus attest."""
# ruff: noqa: SIM905

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from math import prod

import torch
from torch import Tensor

from mt_torch.kernels.devices import CPU
from mt_torch.preprocess.arabic.clitics import ARABIC_WORD, ARTICLE, Split, possible_splits
from mt_torch.tensors.vocabulary import Vocabulary

_ITERATIONS = 4
_FREQUENCY_POWER = 0.75  # A word that occurs n times is worth n ** power witnesses.
_OWN_SHARE = 0.003  # How far a word's repetitions attest that it is a stem itself.
_LETTER = 0.2  # An unattested stem weighs this to the power of its length.
_LEAST_WEIGHT = 0.05
# How much likelier a stem is with each clitic than without it.
_CLITIC_ODDS = {ARTICLE: 5.0, "و": 0.5, "ف": 0.05, "ب": 0.2, "ل": 0.2, "ك": 0.01, "س": 0.1}
_PRONOUN_ODDS = 0.15
_SHORT_STEM = 2  # letters. So short a stem is often attested by chance, and is never guessed.
_SHORT_STEM_ODDS = 0.1
# Particles that take pronouns, and the weight that they have without any corpus.
_PARTICLES = frozenset("ل ب مع عن من في ان علي الي لدي عند لكن".split())
_PARTICLE_WEIGHT = 1000.0


@dataclass(frozen=True)
class StemSegmenter:
    """A reading scores its stem's weight times fixed odds for its clitics."""

    weights: Mapping[str, float]  # by stem

    @staticmethod
    def fit(lines: Iterable[str]) -> "StemSegmenter":
        """EM over the distinct words, in which a word is judged by the others' stems."""
        counts = Counter(filter(ARABIC_WORD.fullmatch, " ".join(lines).split()))
        words = [(word, counts[word], possible_splits(word)) for word in sorted(counts)]
        weights: dict[str, float] = {word: n**_FREQUENCY_POWER for word, n, _ in words}
        given = [{word: weight} for word, weight in weights.items()]  # by each word, to its stems
        for _ in range(_ITERATIONS):
            for number, (_, count, splits) in enumerate(words):
                for stem, share in given[number].items():
                    weights[stem] -= share
                worth = count**_FREQUENCY_POWER
                scores = [_score(split, weights) for split in splits]
                scores[0] += _OWN_SHARE * (worth - 1)
                given[number], scale = defaultdict(float), worth / sum(scores)
                for split, score in zip(splits, scores, strict=True):
                    given[number][split.stem] += score * scale
                    weights[split.stem] = weights.get(split.stem, 0.0) + score * scale
        return StemSegmenter({s: w for s, w in weights.items() if w >= _LEAST_WEIGHT})

    def split(self, words: Sequence[str]) -> list[Split]:
        return [
            max(possible_splits(word), key=lambda split: _score(split, self.weights))
            for word in words
        ]

    def state(self) -> dict[str, Tensor]:
        weights = torch.tensor(list(self.weights.values()), dtype=torch.float64, device=CPU)
        return {"stems": Vocabulary.from_words(list(self.weights)).spellings, "weights": weights}

    @staticmethod
    def from_state(state: Mapping[str, Tensor]) -> "StemSegmenter":
        stems = Vocabulary(state["stems"]).words
        return StemSegmenter(dict(zip(stems, state["weights"].tolist(), strict=True)))


def _score(split: Split, weights: Mapping[str, float]) -> float:
    prefixes, stem, pronoun = split
    weight, odds = max(weights.get(stem, 0.0), 0.0), _clitic_odds(prefixes, pronoun)
    if stem in _PARTICLES and ARTICLE not in prefixes and pronoun:
        return (weight + _PARTICLE_WEIGHT) * odds
    if len(stem) <= _SHORT_STEM and (prefixes or pronoun):
        return weight * odds * _SHORT_STEM_ODDS
    return (weight + _LETTER ** len(stem)) * odds


@cache
def _clitic_odds(prefixes: tuple[str, ...], pronoun: str) -> float:
    return prod(map(_CLITIC_ODDS.__getitem__, prefixes)) * (_PRONOUN_ODDS if pronoun else 1)
