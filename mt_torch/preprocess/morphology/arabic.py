"""Arabic: the clitics that a word can carry, and a segmenter that learns stems from raw text."""
# ruff: noqa: SIM905

import re

# ruff: noqa: SIM905
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from math import prod
from typing import NamedTuple

import torch
from torch import Tensor

from mt_torch.kernels.devices import CPU
from mt_torch.tensors.vocabulary import Vocabulary

ARTICLE, FUTURE = "ال", "س"
CONJUNCTIONS = ("و", "ف")
PREPOSITIONS = ("ب", "ل", "ك")
PRONOUNS = ("ي", "ني", "ك", "ه", "ها", "نا", "كم", "كما", "كن", "هم", "هما", "هن")
ARABIC_WORD = re.compile(r"[ء-ي]{2,30}")

# Common words that only look as if they had a clitic.
_WHOLE_WORDS = frozenset(
    "الذي التي الذين اللذان اللتان اللاتي اللواتي الان الي الا الم الن اليس الست "
    "الله ليس ليست لست لسنا لكن لقد لدي لماذا لكي كان كانت كانوا كنا كيف كما كلا "
    "بعد بعض بين بدون بلا فقط فوق واحد واحدة وراء وسط وحد سوف ذلك تلك ذاك هناك هذه "
    "هنا انا".split()
)
_PRESENT_TENSE = ("ي", "ت", "ن", "ا")
_ONE_LETTER_HOSTS = ("ل", "ب")  # له, بها
# How a stem's last letter, as written before a pronoun, may be written at the end of a word.
_FINAL_FORMS = {"ت": ("ت", "ة"), "ا": ("ا", "ي"), "و": ("و", "وا"), "ئ": ("ء",), "ؤ": ("ء",)}
_ANALYSIS = re.compile(r"([ء-ي]+)/([ء-ي+]*)/([ء-ي]+)/([ء-ي]*)")
_CLITIC = re.compile(r"[ء-ي]+\+|\+[ء-ي]+")
_INFLECTIONS = (
    ("", ARTICLE, "ي", "ت", "ن", "ا", "سي", "ست", "سن", "سا"),
    ("", "ة", "ت", "ا", "ي", "ات", "ون", "ين", "ان", "وا", "نا", "تم", "ية"),
)
_SHORTEST_ROOT = 3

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


class Split(NamedTuple):
    """One reading of a word, with the spelling of each part restored."""

    prefixes: tuple[str, ...]
    stem: str
    pronoun: str = ""

    def analysis(self, word: str) -> str:
        """One token that all schemes can be read from."""
        if not (self.prefixes or self.pronoun):
            return word
        return f"{word}/{'+'.join(self.prefixes)}/{self.stem}/{self.pronoun}"


def possible_splits(word: str) -> list[Split]:
    """Every reading of a normalized word as clitics around a stem. The first is the whole word."""
    if word in _WHOLE_WORDS:
        return [Split((), word)]
    splits = []
    for prefixes, rest in _prefixed(word):
        if len(rest) >= 2:
            splits.append(Split(prefixes, rest))
        if ARTICLE in prefixes or rest in _WHOLE_WORDS:
            continue
        for pronoun in filter(rest.endswith, PRONOUNS):
            stem = rest.removesuffix(pronoun)
            if len(stem) >= 2 or (stem in _ONE_LETTER_HOSTS and set(prefixes) <= {*CONJUNCTIONS}):
                finals = _FINAL_FORMS.get(stem[-1], stem[-1:])
                splits += [Split(prefixes, stem[:-1] + final, pronoun) for final in finals]
    return splits


def split_arabic(analysis: str, scheme: str) -> list[str]:
    """`clitics` leaves the article and the future marker on the stem, as AMIRA does."""
    if not (match := _ANALYSIS.fullmatch(analysis)):
        return [analysis]
    word, joined, stem, pronoun = match.groups()
    if scheme == "words":
        return [word]
    prefixes = joined.split("+") if joined else []
    if scheme == "clitics" and joined.endswith((ARTICLE, FUTURE)):
        stem = prefixes.pop() + stem
    if stem in _ONE_LETTER_HOSTS:
        stem += "+"
    return [*(f"{prefix}+" for prefix in prefixes), stem, *([f"+{pronoun}"] if pronoun else [])]


def without_clitic(segment: str) -> str:
    return "" if _CLITIC.fullmatch(segment) else segment


def possible_roots(segment: str) -> set[str]:
    """What may be left of a stem without the marks of person, number, gender and definiteness."""
    if not ARABIC_WORD.fullmatch(segment):
        return set()
    starts, ends = _INFLECTIONS
    roots = {
        segment.removeprefix(start).removesuffix(end)
        for start in filter(segment.startswith, starts)
        for end in filter(segment.endswith, ends)
    }
    return {root for root in roots if len(root) >= _SHORTEST_ROOT}


def _prefixed(word: str) -> Iterator[tuple[tuple[str, ...], str]]:
    """A conjunction; then the future marker, or a preposition and the article. All optional."""
    for before, rest in _optional(CONJUNCTIONS, (), word):
        if rest in _WHOLE_WORDS:
            yield before, rest
            continue
        for prefixes, stem in _optional(PREPOSITIONS, before, rest):
            yield prefixes, stem
            if prefixes[-1:] == ("ل",):
                # The article loses its alef after ل, and vanishes before another: للبيت, للغة.
                if stem.startswith("ل"):
                    yield (*prefixes, ARTICLE), stem[1:]
                    yield (*prefixes, ARTICLE), stem
            elif stem.startswith(ARTICLE) and stem not in _WHOLE_WORDS:
                yield (*prefixes, ARTICLE), stem[2:]
        if rest.startswith(FUTURE) and rest[1:].startswith(_PRESENT_TENSE) and len(rest) > 3:
            yield (*before, FUTURE), rest[1:]


def _optional(
    letters: tuple[str, ...], prefixes: tuple[str, ...], rest: str
) -> Iterator[tuple[tuple[str, ...], str]]:
    yield prefixes, rest
    if rest.startswith(letters):
        yield (*prefixes, rest[0]), rest[1:]


@dataclass(frozen=True)
class StemSegmenter:
    """Splits clitics off where that leaves a stem which other words of a corpus attest.

    A reading scores its stem's weight times fixed odds for its clitics.
    """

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
