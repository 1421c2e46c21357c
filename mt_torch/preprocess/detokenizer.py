"""Tokens to ordinary text, with the spacing and the marks that a corpus prefers."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache, partial
from typing import Any, ClassVar, Protocol

import regex

from mt_torch.languages import find_language
from mt_torch.preprocess.processes import map_lines
from mt_torch.preprocess.tokenizer import DEFAULT_TOKENIZER, Tokenizer, clean, line_tokenizer
from mt_torch.preprocess.words import (
    CLOSING_QUOTES,
    JOIN,
    OPENING_QUOTES,
    SPACE,
    direct_quotes,
    ends_unspaced,
    has_unspaced,
    join_characters,
    starts_unspaced,
)

CHARACTERS_PER_PROCESS = 1 << 24
SAMPLE_LINES = 10_000  # that typography is learned from, spread evenly over a corpus

_REMEMBERED = 1 << 16
# A token's shape at one end is one of these, or else the mark that stands there.
_WORD, _DIGIT, _UNSPACED = "a", "0", "u"
_PLAIN = _WORD, _DIGIT
_QUOTES = OPENING_QUOTES + CLOSING_QUOTES
_UNLEARNED = {"“": '"', "”": '"', "‘": "'", "’": "'"}
_WORD_CHARACTER = regex.compile(r"[\w\p{N}\p{Co}]")
_FOLLOWS_CLOSELY = regex.compile(r"[\p{Pe}\p{Term}”’/°]|\.\.+|'a").fullmatch
_PRECEDES_CLOSELY = regex.compile(r"[\p{Ps}“‘/¿¡#]|a'").fullmatch
_ENDS_IN_STOP = regex.compile(r".*\p{L}\.").fullmatch
_SIGN = regex.compile(r"[\p{Sc}+−±~]").fullmatch
# The marks that tokens spell in one way only. An apostrophe between digits is no matter of style.
_RESPELLED = regex.compile(r"[“”‘’]|(?<!\d)'|'(?!\d)|\.\.\.|-")

Context = tuple[str, str, str]  # the shape of the token before the left one; the two beside a gap


class Writer(Protocol):
    """What undoes one tokenizer: a dataclass that JSON can hold."""

    __dataclass_fields__: ClassVar[dict[str, Any]]

    @staticmethod
    def fit(lines: Sequence[str], language: str) -> "Writer": ...

    def write(self, lines: Iterable[str], language: str) -> list[str]: ...


@dataclass(frozen=True)
class Typography:
    """Where a corpus departs from the spacing that Unicode suggests, and how it spells its marks.

    `gaps` has what stands between two tokens, by the keys of `_contexts`. `spellings` has a
    mark's spelling, by the mark or by the letter before it and the mark.
    """

    gaps: Mapping[str, str] = field(default_factory=dict)
    spellings: Mapping[str, str] = field(default_factory=dict)
    is_spaced: bool = False  # Then even words that are copied from Chinese stand between spaces.

    def __post_init__(self) -> None:
        if not all(
            isinstance(each, str) for each in [*self.gaps.values(), *self.spellings.values()]
        ):
            raise TypeError("gaps and spellings must be strings")

    @staticmethod
    def fit(lines: Sequence[str], language: str) -> "Typography":
        """Learn from raw text."""
        gaps: Counter[tuple[Context, str]] = Counter()
        spellings: Counter[tuple[tuple[str, str], str]] = Counter()
        tokenize = line_tokenizer(language, False, "unicode")
        sample = list(map(clean, lines[:: -(-len(lines) // SAMPLE_LINES) or 1]))
        for line in sample:
            tokens = tokenize(line).split()
            written, spaces = _find_in(line, tokens)
            gaps.update((context, spaces[place]) for place, context in _open_gaps(tokens))
            spellings.update(_spellings_of(tokens, written))
        gap_cases = [
            (_contexts(context), _usual_gap(context, language), gap, count)
            for (context, gap), count in gaps.items()
            if _UNSPACED not in _ends(context)
        ]
        spelling_cases = [
            ((mark, letter + mark), _UNLEARNED.get(mark, mark), spelling, count)
            for ((letter, mark), spelling), count in spellings.items()
        ]
        is_spaced = 2 * sum(map(has_unspaced, sample)) < sum(map(bool, sample))
        return Typography(
            _learn(gap_cases, (1, 1, 2, 2)), _learn(spelling_cases, (1, 3)), is_spaced
        )

    def write(self, lines: Iterable[str], language: str) -> list[str]:
        @lru_cache(_REMEMBERED)
        def gap(context: Context) -> str:
            ends = set(_ends(context))
            if ends == {_UNSPACED} or (_UNSPACED in ends and not self.is_spaced):
                return ""
            return _look_up(self.gaps, _contexts(context), _usual_gap(context, language))

        def respell(match: regex.Match[str]) -> str:
            mark, letter = match[0], _letter_before(match)
            return _look_up(self.spellings, (mark, letter + mark), _UNLEARNED.get(mark, mark))

        def write_line(line: str) -> str:
            tokens = direct_quotes(line.split()) if '"' in line else line.split()
            if tokens[-1:] == ["."] and len(tokens) > 1 and _ENDS_IN_STOP(tokens[-2]):
                tokens.pop()
            pieces = [" "] * (2 * len(tokens))
            pieces[1::2] = tokens
            for place, context in _open_gaps(tokens):
                pieces[2 * place] = gap(context)
            text = "".join(pieces[1:])
            if JOIN in text:
                text = "".join(map(str.strip, text.split(JOIN)))
            if SPACE in text:
                text = " ".join(filter(None, map(str.strip, text.split(SPACE))))
            return _RESPELLED.sub(respell, text)

        return list(map(write_line, lines))


def detokenize(
    lines: Iterable[str],
    language: str,
    typography: Writer | None = None,
    processes: int | None = 1,
    tokenizer: Tokenizer = DEFAULT_TOKENIZER,
) -> list[str]:
    """Undo `tokenize`. Large inputs are shared among at most `processes` processes."""
    style = typography or typography_class(tokenizer)()
    work = partial(style.write, language=find_language(language).code)
    return map_lines(work, list(lines), processes, CHARACTERS_PER_PROCESS)


def typography_class(tokenizer: Tokenizer) -> type[Writer]:
    if tokenizer == "moses":
        from mt_torch.preprocess.moses import MosesTypography  # Sacremoses is slow to import.

        return MosesTypography
    return JoinedCharacters if tokenizer == "characters" else Typography


@dataclass(frozen=True)
class JoinedCharacters:
    """Characters keep all their spaces and marks, so there is nothing to learn."""

    @staticmethod
    def fit(lines: Sequence[str], language: str) -> "JoinedCharacters":
        return JoinedCharacters()

    def write(self, lines: Iterable[str], language: str) -> list[str]:
        return join_characters(lines)


@lru_cache(_REMEMBERED)
def _shapes(token: str) -> tuple[str, str]:
    """At its start and at its end."""
    if token in (SPACE, JOIN):
        return _UNSPACED, _UNSPACED
    if not _WORD_CHARACTER.search(token):
        mark = _UNSPACED if starts_unspaced(token) else token
        return mark, mark
    start = _UNSPACED if starts_unspaced(token) else _DIGIT if token[0].isdigit() else _WORD
    end = _UNSPACED if ends_unspaced(token) else _DIGIT if token[-1].isdigit() else _WORD
    return token[0] + _WORD if token[0] in "'-" else start, _WORD + "'" if token[-1] == "'" else end


def _open_gaps(tokens: list[str]) -> Iterator[tuple[int, Context]]:
    """The gaps that may be other than a space, each by the place of the token after it."""
    before = left = ""
    for place, (start, end) in enumerate(map(_shapes, tokens)):
        if place and not (left in _PLAIN and start in _PLAIN):
            yield place, (before, tokens[place - 1], tokens[place])
        before, left = left, end


def _ends(context: Context) -> tuple[str, str]:
    """The shapes on either side of a gap."""
    return _shapes(context[1])[1], _shapes(context[2])[0]


def _contexts(context: Context) -> tuple[str, ...]:
    """Descriptions of a gap, from the general to the particular."""
    before, left, right = context
    end, start = _ends(context)
    # What follows an opening mark, or precedes any other, decides most gaps.
    by_mark = f"{end} *" if start in _PLAIN or _PRECEDES_CLOSELY(end) else f"* {start}"
    shapes = f"{end} {start}"
    return by_mark, shapes, f"{before} {shapes}", f"words: {left} {right}".lower()


def _usual_gap(context: Context, language: str) -> str:
    before, left, right = context
    end, start = _ends(context)
    if right in find_language(language).spaced_marks and left not in "?!([":
        return " "
    is_closed = (
        _FOLLOWS_CLOSELY(start)
        or _PRECEDES_CLOSELY(end)
        or (end == start and end not in _QUOTES)
        or (start == "-a" and end in "”)%")
        or (end == _DIGIT and start in "%‰")
        or (end == "°" and right.upper() in ("C", "F"))
        or (start == _DIGIT and before != _DIGIT and _SIGN(end))
    )
    return "" if is_closed else " "


def _look_up(rules: Mapping[str, str], keys: Sequence[str], default: str) -> str:
    return next((rules[key] for key in reversed(keys) if key in rules), default)


def _learn(
    observed: Iterable[tuple[Sequence[str], str, str, int]], margins: Sequence[int]
) -> dict[str, str]:
    """A decision list from (keys, default, outcome, count), with keys from general to particular.

    A rule is kept if it puts more cases right than wrong, by the margin for its kind of key.
    """
    cases, rules = list(observed), dict[str, str]()
    for level, margin in enumerate(margins):
        outcomes: defaultdict[str, Counter[str]] = defaultdict(Counter)
        right: Counter[str] = Counter()
        for keys, default, outcome, count in cases:
            outcomes[keys[level]][outcome] += count
            right[keys[level]] += count * (outcome == _look_up(rules, keys[:level], default))
        for key, counts in outcomes.items():
            [(best, count)] = counts.most_common(1)
            if count - right[key] >= margin:
                rules[key] = best
    return rules


def _find_in(line: str, tokens: list[str]) -> tuple[list[str], list[str]]:
    """How the line writes each of its tokens, and the space before it, if any."""
    written, spaces, place = [], [], 0
    for token in tokens:
        start = place
        while place < len(line) and line[place].isspace():
            place += 1
        spaces.append(line[start:place][:1].replace("\t", " "))
        size = len(token)
        if not line.startswith(token, place):
            size = {SPACE: 0, JOIN: 0, "...": 1}.get(token, size)
        written.append(line[place : place + size])
        place += size
    return written, spaces


def _spellings_of(tokens: list[str], written: list[str]) -> Iterator[tuple[tuple[str, str], str]]:
    for token, raw in zip(tokens, written, strict=True):
        if not token.isalpha():
            for match in _RESPELLED.finditer(token):
                spelling = raw if raw == "…" else raw[match.start() : match.end()]
                yield (_letter_before(match), match[0]), spelling


def _letter_before(match: regex.Match[str]) -> str:
    """Uzbek writes o‘ and g‘, but ’ after other letters."""
    return match.string[match.start() - 1 : match.start()].lower() if match[0] == "'" else ""
