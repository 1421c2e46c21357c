"""Zemberek's analyser, loaded quickly and without side effects, and a search with its model."""

import csv
import gc
import logging
import sys
import typing
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, lru_cache
from importlib.resources import files
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from mt_torch.errors import require_extra

_FINGERPRINT_MASK = 0x7FFFFFF
_REMEMBERED = 1 << 18
_ID, _REFERENCE = 0, 7  # columns of the lexicon
# Zemberek and its parser import one name from each of these, which setuptools and Python dropped.
_STAND_INS: dict[str, Any] = {
    "pkg_resources": SimpleNamespace(resource_filename=lambda root, name: str(files(root) / name)),
    "typing.io": typing,
}


def require_zemberek() -> None:
    require_extra("turkish", "give analysed text, or train with the scheme none")


@cache
def load_zemberek() -> Any:
    """Its `TurkishMorphology`."""
    require_zemberek()
    with _contained():
        from zemberek.morphology import TurkishMorphology

        return TurkishMorphology.builder(_read_lexicon()).build()


def _read_lexicon() -> Any:
    """Zemberek's own reader scans the file anew for each cross-reference, which takes seconds."""
    from zemberek.core.turkish import RootAttribute
    from zemberek.morphology.lexicon.root_lexicon import DictionaryReader, RootLexicon

    text = (files("zemberek") / "resources/lexicon.csv").read_text("utf-8")
    rows = list(csv.reader(text.splitlines(), delimiter="\t", quoting=csv.QUOTE_NONE))
    items = list(map(DictionaryReader.make_dict_item_from_line, rows))
    by_id = {row[_ID]: item for row, item in zip(rows[::-1], items[::-1], strict=True)}
    order = list(RootAttribute).index
    for row, item in zip(rows, items, strict=True):
        if row[_REFERENCE] != "null":
            item.set_reference_item(by_id[row[_REFERENCE]])
        # Sound changes apply in the order of this set, which must not follow Python's hash seed.
        if len(item.attributes) > 1:
            item.attributes = dict.fromkeys(sorted(item.attributes, key=order)).keys()
    return RootLexicon(items)


@contextmanager
def _contained() -> Iterator[None]:
    """The import sends everybody's log messages to standard output, and silences numpy."""
    root, collects = logging.getLogger(), gc.isenabled()
    level, handlers = root.level, root.handlers[:]
    missing = _STAND_INS.keys() - sys.modules.keys()
    sys.modules.update({name: _STAND_INS[name] for name in missing})
    gc.disable()  # It would scan the growing lexicon again and again.
    try:
        with np.errstate():
            yield
    finally:
        for name in missing:
            del sys.modules[name]
        root.setLevel(level)
        root.handlers[:] = handlers
        if collects:
            gc.enable()


class Reading(NamedTuple):
    """What the perceptron sees of one analysis."""

    lemma: str
    groups: str  # the tags of its inflectional groups, joined by +
    last_group: str


BOUNDARY = Reading("UNK", "UnknownSecUnknown", "UnknownSecUnknown")  # Also an unknown word's.


class Perceptron:
    """Chooses among the readings of a sentence's words with Zemberek's trigram perceptron.

    The weights and features are Zemberek's. Its own search looks each feature up anew at every
    step; this one remembers scores, and rules most features out by their fingerprint.
    """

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
