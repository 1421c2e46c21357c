"""Keeps the value of each number from the source to the target.

A plain whole number stays a word, so that the table's phrases can carry it, but only those pairs
count that have the same numbers on both sides. Any other number is a span, written anew.
"""

import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from decimal import Decimal
from fractions import Fraction
from functools import cache, lru_cache
from itertools import pairwise
from typing import Any

import regex
import torch
from torch import Tensor

from mt_torch.constraints.numerals import THOUSAND, Number, Numerals, Values
from mt_torch.constraints.spans import WORD, Span
from mt_torch.lm.model import NGramModel
from mt_torch.tensors.ragged import Ragged
from mt_torch.tensors.vocabulary import Vocabulary

_DIGIT = re.compile(r"\d")
_LETTERS = re.compile(r"[^\W\d_]+")
_NUMERIC_WORD = re.compile(r"\n(\d[\d.,'’٫٬\u00a0\u202f\u2009]*)(?=\n)")
_LINKS = frozenset(":/-–")  # of times, dates, ranges and scores
_SIGN = re.compile(r"(?<![^\s(\[])(?:[-−+]\.?|\.)$")
_PREFIX, _SUFFIX = re.compile("[A-Za-z]+$"), re.compile("[A-Za-z]*")
_MORPHEME = re.compile(r"\+[^\W\d]\w*")  # such as Turkish +A3sg
_SCALE_WORD = regex.compile(rf"( ?)({WORD})", regex.VERSION1)
_COMMON_WORDS, _LIKELY = 30, -1.2  # and the log10 probability of one that follows a scale
_LEAST_SCALE = 10_000  # that is written as a word after digits


class NumberRules:
    """They come from what a system's models hold, so that systems of any age have them."""

    def __init__(
        self,
        languages: tuple[str, str],
        source_words: Vocabulary,
        lm: NGramModel,
        has_morphemes: bool = False,
    ) -> None:
        self._lm, self._has_morphemes = lm, has_morphemes
        ids = torch.arange(len(lm.vocabulary), dtype=torch.int32, device=lm.device)
        self._unigrams = self._score_last(ids[:, None])
        words = _numeric_words(lm.vocabulary)
        scores = self._unigrams[lm.vocabulary.find(words).to(lm.device)]
        counts = (10 ** (scores - scores.min())).round().tolist() if words else []
        self.source = Numerals(languages[0], dict.fromkeys(_numeric_words(source_words), 1), True)
        self.target = Numerals(languages[1], dict(zip(words, counts, strict=True)))
        self.followers = cache(self._followers)

    def find(self, line: str) -> Iterator[Span]:
        """The numbers that are more than one plain word."""
        if not _DIGIT.search(line) and self._count_number_words(line) < 2:
            return
        chains: list[list[Number]] = []
        for number in self.source.find(line):
            last = chains[-1][-1] if chains else None
            is_linked = last and line[last.end : number.start] in _LINKS
            if last and is_linked and last.has_digits and number.has_digits:
                chains[-1].append(number)
            else:
                chains.append([number])
        for chain in chains:
            if span := (self._in_digits if chain[0].has_digits else self._in_words)(line, chain):
                yield span

    def may_continue(self, text: str) -> bool:
        """Whether the text is one number, which a next word might extend."""
        numbers = list(self.source.find(text))
        if len(numbers) != 1 or numbers[0].start > 0:
            return False
        return text[numbers[0].end :].strip() in ("", *self.source.lexicon.joiners)

    def copy(self, word: str) -> str:
        """An unknown word, in the target's digits."""
        return self.target.in_own_digits(word) if word[0].isdecimal() else word

    def concern(self, words: Sequence[str], is_source: bool) -> list[int]:
        """Digits and a target's scales always need a look, and other number words in twos."""
        numerals = self.source if is_source else self.target
        values, ordinals = numerals.lexicon.values, numerals.lexicon.ordinals
        letters = {word for word in values if len(word) == 1}
        alarming = math.inf if is_source else THOUSAND

        def concern_of(word: str) -> int:
            if word.isalpha() and letters.isdisjoint(word):
                value = values.get(word, ordinals.get(word, 1))
                return (value != 1) + (value >= alarming)
            digits, spelled, _ = numerals.values(
                self._without_morphemes(word) if is_source else word
            )
            return 2 if digits else max(((v != 1) + (v >= alarming) for v in spelled), default=0)

        return list(map(concern_of, words))

    def admits(self, source: str, target: str, is_best_of_word: bool) -> bool:
        """Digits must find their value on the other side, and number words must not disagree.

        A word's best translation may add a scale, since no lexicon has all forms of "million".
        """
        source = self._without_morphemes(source)
        added = _added_values(self.source.values(source), self.target.values(target))
        if added is None or is_best_of_word or all(value < THOUSAND for value in added):
            return added is not None
        lexicon = self.source.lexicon
        return any(word.startswith(lexicon.scale_stems) for word in lexicon.split(source))

    def agree(self, source: str, target: str) -> bool:
        """Both must have the same numbers, in digits or in words. "One" is often no number."""
        sides = self.source.values(self._without_morphemes(source)), self.target.values(target)
        ours, theirs = (Counter([*s.digits, *(v for v in s.words if v != 1)]) for s in sides)
        return ours == theirs

    def separate(self, line: str, source: str) -> str:
        """Put a comma between two numbers that ended up side by side and would read as one."""
        if not re.search(r"\d \d{3}", line):
            return line
        given = {number.value for number in self.source.find(source)}
        for number in reversed(list(self.target.find(line))):
            written = line[number.start : number.end]
            if number.has_digits and number.value not in given:
                for cut in re.finditer(r"(?<=\d) (?=\d)", written):
                    apart = f"{written[: cut.start()]}, {written[cut.end() :]}"
                    if set(self.target.values(apart).digits) <= given:
                        line = line[: number.start] + apart + line[number.end :]
                        break
        return line

    def _followers(self, token: str) -> list[str]:
        """The little words that the target tends to put after a scale: `millions de`."""
        vocabulary = self._lm.vocabulary
        if (
            self.target.lexicon.values.get(token, 0) < THOUSAND
            or (word := int(vocabulary.find([token]))) < 0
        ):
            return []
        common = self._unigrams.argsort(descending=True, stable=True)[:_COMMON_WORDS].int()
        likely = common[
            self._score_last(torch.stack([torch.full_like(common, word), common], 1)) > _LIKELY
        ]
        return [each for each in vocabulary.select(likely).words if each[0].isalpha()]

    def _score_last(self, ngrams: Tensor) -> Tensor:
        """The log10 probability of the last word of each n-gram [K, n]."""
        offsets = torch.arange(len(ngrams) + 1, device=ngrams.device) * ngrams.shape[1]
        scores = self._lm.score_words(Ragged(ngrams.reshape(-1), offsets), sentence_markers=False)
        return scores.values[offsets[1:] - 1]

    def _count_number_words(self, line: str) -> int:
        lexicon = self.source.lexicon
        return sum(
            map(
                lexicon.values.__contains__,
                _LETTERS.findall(lexicon.fold(line)) if line.isascii() else lexicon.split(line),
            )
        )

    def _without_morphemes(self, text: str) -> str:
        return _MORPHEME.sub(" ", text) if self._has_morphemes else text

    def _in_digits(self, line: str, chain: Sequence[Number]) -> Span | None:
        """With its sign, and the letters that cling to it: `-5`, `v1.2`, `1.5-2.5km`."""
        start, end = chain[0].start, chain[-1].end
        before = max(0, start - 20)
        sign, prefix = _SIGN.search(line, before, start), _PREFIX.search(line, before, start)
        if not sign and line[start:end].isdecimal():
            return None
        first = (sign or prefix).start() if sign or prefix else start  # type: ignore[union-attr]
        stop = _SUFFIX.match(line, end).end() if line[end - 1].isdecimal() else end  # type: ignore[union-attr]
        if prefix or (sign and "+" in sign[0] and " " in line[start:end]):  # A version, or a phone.
            return Span(first, stop, "words", (line[first:stop],))
        head = line[first:start].replace(".", self.target.format("0.0")[:-1])
        for number, following in pairwise(chain):
            head += self._write(line, number)[0] + line[number.end : following.start]
        forms = (head + form + line[end:stop] for form in self._write(line, chain[-1]))
        return Span(first, stop, "number", tuple(forms))

    def _in_words(self, line: str, chain: Sequence[Number]) -> Span | None:
        """Two words or more, which phrases might part. One word may be no number at all."""
        (number,) = chain
        written, is_in_compound = (
            line[number.start : number.end],
            line[number.end : number.end + 1] == "-",
        )
        has_words = len(number.parts) > 1 and re.search("[ -]", written)
        if not has_words or is_in_compound or isinstance(number.value, str):
            return None
        forms = [*self.target.spell(int(number.value)), *self._with_scale(number.value, 0)]
        return Span(number.start, number.end, "number", tuple(dict.fromkeys(forms)))

    def _write(self, line: str, number: Number) -> list[str]:
        written = line[number.start : number.end]
        if isinstance(number.value, str):
            return [self.target.in_own_digits(written)]
        if len(number.parts) > 1:
            return self._with_scale(number.value, number.parts[-1])
        plain = self.source.parse(written)
        assert plain is not None
        return [self.target.format(plain, grouped=len(written) > len(plain))]

    def _with_scale(self, value: Fraction, given: Fraction | int) -> list[str]:
        """`2,1 milliards`: by the source's scale if the target has it, or else by its nearest."""
        lexicon = self.target.lexicon
        scales = [s for s in lexicon.scales if s == given or (s <= value and value * 1000 % s == 0)]
        scale = given if given in scales and value < given * THOUSAND else max(scales, default=1)
        sample = lexicon.spell(int(max(value // scale, 1) * scale)) if scale >= _LEAST_SCALE else []
        forms = {
            (match[1] or " " * (len(match[2]) > 1)) + match[2]
            for spelling in sample
            for match in _SCALE_WORD.finditer(spelling)
            if lexicon.values.get(lexicon.fold(match[2])) == scale
        }
        if not forms:
            return [self.target.format(_plain(value))]
        return [self.target.format(_plain(value / scale)) + form for form in sorted(forms)]


def _plain(value: Fraction) -> str:
    """A fraction whose decimals end."""
    places = next(n for n in range(64) if 10**n % value.denominator == 0)
    return f"{Decimal(f'{value * 10**places}e-{places}'):f}"


@lru_cache(1 << 14)
def _added_values(source: Values, target: Values) -> set[Any] | None:
    """The number words that only the target has, or None if the two sides disagree."""
    digits, words, months = map(Counter, source)
    their_digits, their_words, their_months = map(Counter, target)
    ours, theirs = digits + words, their_digits + their_words
    if digits - theirs - their_months or their_digits - ours - months:
        return None
    lost, added = {*(ours - theirs - their_months)} - {1}, {*(theirs - ours - months)} - {1}
    return None if lost and added else added


def _numeric_words(vocabulary: Vocabulary) -> list[str]:
    return _NUMERIC_WORD.findall("\n" + vocabulary.spellings.numpy().tobytes().decode())
