"""How one side of a system reads and writes numbers.

Its number words come from Unicode's CLDR. Its marks and digits are learned from the system's own
words, and CLDR only settles what those leave open.
"""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from fractions import Fraction
from functools import cache, lru_cache
from itertools import pairwise
from math import prod
from typing import NamedTuple

import regex
from babel import Locale, UnknownLocaleError
from unicode_rbnf import FormatPurpose, RbnfEngine
from unicode_rbnf.engine import NoRuleForNumberError, RulesetNotFoundError

from mt_torch.constraints.spans import WORD
from mt_torch.languages import find_language

THOUSAND, LARGEST = 1000, 10**15
_SPACES = " \u00a0\u202f\u2009"
_GROUP_MARKS = f".,'’٬{_SPACES}"
_MAX_DIGITS = 30  # A longer run is a code.
_MAX_WORDS = 24
_PRIOR = 2.5  # how many words of the corpus it takes to overrule CLDR
_UNIT = regex.compile(
    rf"""(?<digits>(?<!\d[.,])[\d--0]\d{{0,2}}(?:[{_SPACES}'’]\d{{3}})++(?!\d)(?:[.,٫]\d++)?
                   |\d++(?:[.,٫٬]\d++)*+)|{WORD}""",
    regex.VERBOSE | regex.VERSION1,
)


class Number(NamedTuple):
    start: int
    end: int
    value: Fraction | str  # Digits that spell no number, such as 007 or 1.2.3, stay a string.
    has_digits: bool
    parts: tuple[Fraction | int, ...] = ()  # the values of its words; none for an ordinal


class Values(NamedTuple):
    """What the numbers of a phrase are worth."""

    digits: tuple[Fraction | str, ...]
    words: tuple[Fraction, ...]
    months: tuple[int, ...]  # which may stand for either


class Lexicon:
    """A language's number words, in lower case."""

    def __init__(self, language: str) -> None:
        record = find_language(language)
        self._folding = str.maketrans(dict(record.folding) | {"İ": "i", "\u00ad": ""})
        self.engine = self.locale = None
        with suppress(ValueError):
            self.engine = RbnfEngine.for_language(record.code)
        with suppress(ValueError, UnknownLocaleError):
            self.locale = Locale.parse(record.code)
        self.values: dict[str, int] = {}
        self.joiners: set[str] = set()  # such as "and"
        self.idioms: dict[tuple[str, ...], int] = {}  # whose words do not compose: "dua belas", 12
        scales = [factor * 10**power for power in range(3, 13) for factor in (1, 2, 5)]
        seen = set()
        for number in (*range(102), *range(200, 1000, 100), *scales):
            for words in map(self.split, self.spell(number, every_form=True)):
                if tuple(words) in seen:  # The smaller number is the one that it spells.
                    continue
                seen.add(tuple(words))
                self._learn(words, number)
                if len(words) > 1 and compose(self._parts(words)) != number:
                    self.idioms[tuple(words)] = number
        self._learn_compact_forms()
        self.ordinals = {
            words[-1]: number
            for number in reversed([*range(1, 32), *range(40, 101, 10)])
            for words in map(self.split, self.spell(number, FormatPurpose.ORDINAL, True))
            if len(words) == 1 and words[0] not in self.values
        }
        months = self.locale.months["format"]["wide"].items() if self.locale else ()
        self.months = {self.fold(name): number for number, name in months}
        self.scales = sorted({value for value in self.values.values() if value >= THOUSAND})
        self.scale_stems = tuple(w for w, value in self.values.items() if value >= THOUSAND)

    def fold(self, text: str) -> str:
        return text.translate(self._folding).lower()

    def split(self, text: str) -> list[str]:
        return [match[0] for match in _UNIT.finditer(self.fold(text))]

    def spell(
        self, number: int, purpose: FormatPurpose = FormatPurpose.CARDINAL, every_form: bool = False
    ) -> list[str]:
        """Its spellings in each gender and case."""
        if self.engine is None or number >= LARGEST:
            return []
        stem = "ordinal" if purpose is FormatPurpose.ORDINAL else "(numbering|cardinal)"
        unwanted = "year|financial|days" + ("" if every_form else "|verbose")
        rules = [
            name
            for name, rules in self.engine.rulesets.items()
            if re.match(f"spellout-{stem}(?!.*({unwanted}))", name) and not rules.is_private
        ]
        try:
            forms = self.engine.format_number(number, purpose, ruleset_names=rules)
        except (NoRuleForNumberError, RulesetNotFoundError, ValueError):
            return []
        texts = {re.sub("[\u00ad\u200b]", "", text) for text in forms.text_by_ruleset.values()}
        return sorted(text for text in texts if "ERROR" not in text)

    def read(self, words: Sequence[str]) -> Iterator[tuple[int, int, int]]:
        """The first word, the stop and the value of each number word or idiom."""
        first = 0
        while first < len(words):
            stops = range(min(len(words), first + _MAX_WORDS), first + 1, -1) if self.idioms else ()
            stop = next((s for s in stops if tuple(words[first:s]) in self.idioms), first + 1)
            value = self.idioms.get(tuple(words[first:stop]), self.values.get(words[first]))
            if value is not None:
                yield first, stop, value
            first = stop

    def is_spelling(self, parts: Sequence[Fraction | int], value: Fraction | int) -> bool:
        """Whether words of these values, in this order, are how the language says the number."""
        spellings = map(self.split, self.spell(int(value), every_form=True))
        return _without_leading_one(parts) in map(_without_leading_one, map(self._parts, spellings))

    def _parts(self, words: Sequence[str]) -> list[int]:
        return [value for _, _, value in self.read(words)]

    def _learn(self, words: list[str], number: int) -> None:
        """The one new word of a spelling is the number, a factor or a term of it, or a joiner."""
        new = [word for word in words if word not in self.values and word not in self.joiners]
        known = self._parts(words)
        if len(new) != 1:
            return
        if not known:
            self.values[new[0]] = number
        elif compose(known) == number:
            self.joiners.add(new[0])
        elif all(known) and number % (10 * prod(known)) == 0:
            self.values[new[0]] = number // prod(known)
        elif number > compose(known):
            self.values[new[0]] = number - int(compose(known))

    def _learn_compact_forms(self) -> None:
        """The plurals and short forms that follow digits, as in `5 Mio.`"""
        formats = self.locale.compact_decimal_formats if self.locale else {}
        for by_plural in formats.values():
            for patterns in by_plural.values():
                for size, pattern in patterns.items():
                    zeros, words = (
                        pattern.pattern.count("0"),
                        self.split(pattern.pattern.replace("0", "")),
                    )
                    if zeros == 1 and len(words) == 1 and len(words[0]) > 2:
                        self.values.setdefault(words[0], int(size))


def compose(parts: Sequence[Fraction | int]) -> Fraction | int:
    """A word multiplies the smaller ones before it, and is added to the larger ones."""
    terms: list[Fraction | int] = []
    for part in parts:
        factor: Fraction | int = 0
        while terms and terms[-1] < part:
            factor += terms.pop()
        terms.append(part * (factor or 1))
    return sum(terms)


def _without_leading_one(parts: Sequence[Fraction | int]) -> list[Fraction | int]:
    return list(parts[1:] if len(parts) > 1 and parts[0] == 1 else parts)


lexicon_of = cache(Lexicon)


class Numerals:
    def __init__(self, language: str, counts: Mapping[str, float], is_source: bool = False) -> None:
        """`counts` says roughly how often the corpus has each word that starts with a digit."""
        self.lexicon, locale = lexicon_of(language), lexicon_of(language).locale
        symbols = locale.number_symbols["latn"] if locale else {"decimal": ".", "group": ","}
        group = " " if symbols["group"].isspace() else symbols["group"]
        decimals, groups, zeros = (
            defaultdict(float, {usual: _PRIOR}) for usual in (symbols["decimal"], group, "0")
        )
        for word, count in counts.items():
            zeros[chr(ord(word[0]) - int(word[0]))] += count
            if match := re.fullmatch(r"\d+([.,٫])\d", word):  # Two decimals might be minutes.
                decimals[match[1]] += count
            elif match := re.fullmatch(
                rf"000|[1-9]\d{{0,2}}([{_GROUP_MARKS}]?)000", to_ascii(word)
            ):
                mark = " " if match[1] is None else match[1]
                groups[mark] += count * (len(word) > 4 or mark == " ")
                decimals[mark] -= count
        self.decimal, self.zero = (
            max(decimals, key=decimals.__getitem__),
            max(zeros, key=zeros.__getitem__),
        )
        self.group = max(
            groups.keys() - {self.decimal} or {" "}, key=lambda mark: (groups[mark], mark)
        )
        self.group_sizes = locale.decimal_formats[None].grouping if locale else (3, 3)
        # In a source, digits that make sense only with the other decimal mark are read with that.
        marks = [self.decimal, *(mark for mark in ".," if is_source and mark != self.decimal)]
        self._patterns = list(map(_number_pattern, marks))
        self.values = lru_cache(1 << 15)(self._values)

    def parse(self, digits: str) -> str | None:
        """Digits with their marks as a plain decimal such as 1000.50, or None if they are none."""
        matches = (pattern.fullmatch(to_ascii(digits)) for pattern in self._patterns)
        match = next(filter(None, matches), None) if len(digits) <= _MAX_DIGITS else None
        if match is None:
            return None
        return re.sub(r"\D", "", match["whole"]) + (
            f".{match['decimals']}" if match["decimals"] else ""
        )

    def format(self, plain: str, grouped: bool = True) -> str:
        """The inverse of `parse`."""
        whole, _, decimals = plain.partition(".")
        last, size = self.group_sizes
        if grouped:
            whole = re.sub(rf"(?<=\d)(?=(?:\d{{{size}}})*\d{{{last}}}$)", self.group, whole)
        return self.in_own_digits(whole + (decimals and self.decimal + decimals))

    def in_own_digits(self, text: str) -> str:
        return re.sub(r"\d", lambda digit: chr(ord(self.zero) + int(digit[0])), text)

    def find(self, text: str) -> Iterator[Number]:
        """The numbers in a text, each as long as its digits and words go together."""
        units, first = list(self._units(text)), 0
        while first < len(units):
            number, count = units[first], 1
            if not isinstance(number.value, str):
                number, count = self._longest(text, units[first : first + _MAX_WORDS])
            yield number
            first += count

    def spell(self, number: int) -> list[str]:
        """Only the spellings that read back, since some of CLDR's rules are carried out wrongly."""
        return [text for text in self.lexicon.spell(number) if self.values(text).words == (number,)]

    def _values(self, text: str) -> Values:
        numbers, months = list(self.find(text)), self.lexicon.months
        return Values(
            tuple(number.value for number in numbers if number.has_digits),
            tuple(Fraction(number.value) for number in numbers if not number.has_digits),
            tuple(months[word] for word in text.lower().split() if word in months),
        )

    def _units(self, text: str) -> Iterator[Number]:
        lexicon = self.lexicon
        matches = list(_UNIT.finditer(text))
        words = [lexicon.fold(match[0]) for match in matches]
        for place, word in enumerate(words[1:], 1):  # `5 millions`, as learners of English write
            is_counted = matches[place - 1]["digits"] or words[place - 1] in lexicon.scale_stems
            if is_counted and word.removesuffix("s") in lexicon.scale_stems:
                words[place] = word.removesuffix("s")
        spelled = {first: (stop, value) for first, stop, value in lexicon.read(words)}
        for place, (match, word) in enumerate(zip(matches, words, strict=True)):
            if place in spelled:
                stop, value = spelled[place]
                yield Number(
                    match.start(), matches[stop - 1].end(), Fraction(value), False, (value,)
                )
            elif word in lexicon.ordinals:
                yield Number(match.start(), match.end(), Fraction(lexicon.ordinals[word]), False)
            if not match["digits"]:
                continue
            # Where spaces do not group digits, `5 200` may be two numbers, and so stays as it is.
            is_pair = word.count(" ") == 1 and self.group != " " and to_ascii(word)[-3:] != "000"
            if is_pair or (plain := self.parse(match[0])) is None:
                yield Number(match.start(), match.end(), to_ascii(match[0]), True)
            else:
                yield Number(match.start(), match.end(), Fraction(plain), True, (Fraction(plain),))

    def _longest(self, text: str, units: list[Number]) -> tuple[Number, int]:
        first = best = units[0]
        parts, count = list(first.parts), 1
        for place, (last, unit) in enumerate(pairwise(units), 2):
            gap = text[last.end : unit.start]
            if isinstance(unit.value, str) or not last.parts or not self._joins(gap, first):
                break
            parts.append(unit.value)
            value = Fraction(compose(parts))
            # As in `thousand million`.
            is_stacked = count == place - 1 and last.value == THOUSAND < unit.value
            if first.has_digits:  # `2 million` or `3万5千`, but not `10 cents`
                is_scale = not unit.has_digits and unit.value >= (THOUSAND if gap else 100)
                if not (is_scale or (unit.has_digits and not gap)):
                    break
                if place == 2:  # `2500 million`
                    value = parts[0] * unit.value
                    parts = [value]
            elif unit.has_digits:
                break
            elif not (self.lexicon.is_spelling(parts, value) or is_stacked):
                continue
            own = (*best.parts, unit.value) if first.has_digits else tuple(parts)
            best = Number(first.start, unit.end, value, first.has_digits, own if unit.parts else ())
            count = place
        return best, count

    def _joins(self, gap: str, first: Number) -> bool:
        words = gap.replace("-", " ").split()
        return not words or (
            not first.has_digits and self.lexicon.fold(" ".join(words)) in self.lexicon.joiners
        )


def _number_pattern(decimal: str) -> re.Pattern[str]:
    others = re.escape(_GROUP_MARKS.replace(decimal, ""))
    whole = rf"0|[1-9]\d*|[1-9]\d{{0,2}}(?P<mark>[{others}])(?:\d\d\d?(?P=mark))*\d{{3}}"
    return re.compile(rf"(?P<whole>{whole})(?:[{decimal}٫](?P<decimals>\d+))?")


def to_ascii(text: str) -> str:
    return text if text.isascii() else "".join(str(unicodedata.decimal(c, c)) for c in text)
