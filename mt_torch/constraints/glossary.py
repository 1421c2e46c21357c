"""A user's terms, each with the translations that it must take."""

import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from os import PathLike
from typing import NamedTuple

import regex

from mt_torch.constraints.spans import WORD, Span
from mt_torch.corpus.lines import read_lines
from mt_torch.errors import InputError, StrPath

Terms = StrPath | Mapping[str, str | Sequence[str]] | Iterable[tuple[str, str]]

_UNIT = regex.compile(rf"{WORD}|\d++(?:[.,]\d++)*+|[^\s\p{{Cf}}]", regex.VERSION1)
_QUOTED = regex.compile(r'"((?:[^"]|"")*+)"')
_SAME_LETTERS = str.maketrans("’ʼ‘‐‑İı", "'''--ii")


class _Term(NamedTuple):
    units: tuple[str, ...]  # as the user cased them
    translations: tuple[str, ...]


class Glossary:
    """Terms from a file of `source<TAB>target` lines, a dictionary, or pairs.

    A term matches whole words. One in lower case matches in any case, and one with capitals only
    with them. Several targets for one term are alternatives, among which the search chooses.
    """

    def __init__(self, terms: Terms) -> None:
        pairs: Iterable[tuple[str, str | Sequence[str]]]
        if isinstance(terms, str | PathLike):
            pairs = _read_terms(terms)
        else:
            pairs = terms.items() if isinstance(terms, Mapping) else terms
        targets: dict[tuple[str, ...], dict[str, None]] = {}
        for source, target in pairs:
            options = (
                [target]
                if isinstance(target, str) or not isinstance(target, Iterable)
                else list(target)
            )
            texts = [source, *options]
            if not options or not all(isinstance(t, str) and _UNIT.search(t) for t in texts):
                raise InputError(f"a term needs words on both sides, not {source!r} and {target!r}")
            own = targets.setdefault(_units(source), {})
            own |= dict.fromkeys(
                " ".join(filter(None, regex.split("[ \t\r\n]", o))) for o in options
            )
        self._terms: dict[tuple[str, ...], list[_Term]] = {}
        for units in sorted(targets):  # Capitals sort first, and so take precedence.
            self._terms.setdefault(_folded(units), []).append(_Term(units, (*targets[units],)))
        self._prefixes = {key[:stop] for key in self._terms for stop in range(1, len(key))}

    def __len__(self) -> int:
        return sum(map(len, self._terms.values()))

    def __repr__(self) -> str:
        return f"Glossary({self._terms!r})"

    def find(self, line: str) -> Iterator[Span]:
        """Every occurrence of a term, overlapping ones included."""
        matches = list(_UNIT.finditer(line))
        units = tuple(_normal(match[0]) for match in matches)
        folded = _folded(units)
        for first in range(len(units)):
            for stop in range(first + 1, len(units) + 1):
                key, start, end = (
                    folded[first:stop],
                    matches[first].start(),
                    matches[stop - 1].end(),
                )
                terms = [t for t in self._terms.get(key, ()) if _fits(t.units, units[first:stop])]
                if terms and not _is_within_word(line, start, end):
                    yield Span(start, end, "words", terms[0].translations)
                if key not in self._prefixes:
                    break

    def may_continue(self, text: str) -> bool:
        """Whether the text is the start of a longer term."""
        return _folded(_units(text)) in self._prefixes


def _read_terms(path: StrPath) -> Iterator[tuple[str, str]]:
    """Further columns are notes. A cell in quotation marks is read as spreadsheets write it."""
    for number, line in enumerate(read_lines(path), 1):
        cells = [cell.strip() for cell in line.split("\t")]
        cells = [m[1].replace('""', '"') if (m := _QUOTED.fullmatch(c)) else c for c in cells]
        if len(cells) >= 2 and cells[0] and cells[1]:
            yield cells[0], cells[1]
        elif any(cells):
            raise InputError("a term needs its source, a tab and its target", path, number)


def _normal(unit: str) -> str:
    return unicodedata.normalize("NFKC", unit)


def _units(text: str) -> tuple[str, ...]:
    return tuple(map(_normal, _UNIT.findall(text)))


def _folded(units: Sequence[str]) -> tuple[str, ...]:
    return tuple(unit.translate(_SAME_LETTERS).casefold() for unit in units)


def _fits(term: Sequence[str], text: Sequence[str]) -> bool:
    """Each capital of the term must be one in the text."""
    letters = zip("".join(term), "".join(text), strict=False)
    return not any(ours.isupper() and theirs.islower() for ours, theirs in letters)


_WITHIN_WORD = regex.compile(r"(?<=[\p{LC}\d_])[\p{LC}\d_]|(?<=\p{LC})['’]t\b")


def _is_within_word(line: str, start: int, end: int) -> bool:
    """`mp` is not in `mp3`, nor `can` in `can't`."""
    return any(_WITHIN_WORD.match(line, place) for place in (start, end))
