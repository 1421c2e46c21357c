"""Which clitics an Arabic word can carry, and how their spelling is undone."""
# ruff: noqa: SIM905

import re
from collections.abc import Iterator
from typing import NamedTuple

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
