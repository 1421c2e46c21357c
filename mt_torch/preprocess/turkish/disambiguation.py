"""Chooses among the readings of a sentence's words with Zemberek's trigram perceptron.

The weights and features are Zemberek's. Its own search looks each feature up anew at every step;
this one remembers scores, and rules most features out by their fingerprint.
"""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

_FINGERPRINT_MASK = 0x7FFFFFF
_REMEMBERED = 1 << 18


class Reading(NamedTuple):
    """What the perceptron sees of one analysis."""

    lemma: str
    groups: str  # the tags of its inflectional groups, joined by +
    last_group: str


BOUNDARY = Reading("UNK", "UnknownSecUnknown", "UnknownSecUnknown")  # Also an unknown word's.


class Perceptron:
    def __init__(self, weights: Any) -> None:
        """`weights` is Zemberek's `CompressedWeights`."""
        self._weights = weights
        self._fingerprints = frozenset(weights.lookup.data[::2].tolist())
        remember = lru_cache(_REMEMBERED)
        self._weight = remember(self._look_up)
        self._pair_score = remember(self._score_pair)
        self._tag_score = remember(self._score_tags)

    def choose(self, words: Sequence[Iterable[Reading]]) -> list[Reading]:
        """Each word's reading on the best path. Of equals, the earlier one wins."""
        # A state is the last two readings. Its path is a chain of (reading, earlier path).
        states: dict[tuple[Reading, Reading], tuple[float, tuple]]
        states = {(BOUNDARY, BOUNDARY): (0.0, ())}
        for readings in [*words, [BOUNDARY]]:
            previous, states = states, {}
            for third in readings:
                for (first, second), (score, path) in previous.items():
                    score += self._score(first, second, third)
                    if (second, third) not in states or score > states[second, third][0]:
                        states[second, third] = score, (third, path)
        _, (_, path) = max(states.values(), key=lambda state: state[0])
        chosen = []
        while path:
            reading, path = path
            chosen.append(reading)
        return chosen[::-1]

    def _score(self, first: Reading, second: Reading, third: Reading) -> float:
        return (
            self._weight(f"2:{first.lemma}{second.groups}{third.lemma}+{third.groups}")
            + self._weight(f"10c:{first.lemma}")
            + self._pair_score(second, third)
            + self._tag_score(first.last_group, second.last_group, third.groups)
        )

    def _score_pair(self, second: Reading, third: Reading) -> float:
        whole = f"{third.lemma}+{third.groups}"
        features = (
            f"3:{second.lemma}+{second.groups}-{whole}",
            f"4:{whole}",
            f"9:{second.lemma}-{third.lemma}",
            f"10:{third.lemma}",
            f"10b:{second.lemma}",
        )
        return sum(map(self._weight, features))

    def _score_tags(self, first: str, second: str, third: str) -> float:
        groups = third.split("+")
        features = [f"22:{len(groups)}"]
        for place, group in enumerate(groups):
            features += f"15:{first}-{second}-{group}", f"17:{second}{group}", f"20:{place}-{group}"
        return sum(map(self._weight, features))

    def _look_up(self, feature: str) -> float:
        fingerprint = 0  # the low bits of Java's hash of the string
        for code in map(ord, feature):
            fingerprint = (31 * fingerprint + code) & _FINGERPRINT_MASK
        if fingerprint not in self._fingerprints:
            return 0.0
        with np.errstate(over="ignore"):  # Its hash functions wrap around, as Java's do.
            return float(self._weights.get_(feature))
