"""Lowercasing, truecasing, and capitals at the starts of sentences. All text is tokenized."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from mt_torch.languages import find_language

_SENTENCE_END = r"[.!?։]"
_STAND_INS = "\U000f0000-\U000fffff"  # Private characters, each of which stands for a word.
# A line's first word, after any marks but an ellipsis or a comma; and a word after a sentence end.
_FIRST_WORD = re.compile(rf"^((?:[^\w.,{_STAND_INS}]++)?)([^\W\d_][^ \t]*)")
_LATER_FIRST_WORD = re.compile(
    rf"( {_SENTENCE_END} (?:(?<=\. )” )?(?:“ )?(?:[¿¡] )?)([^\W\d_][^ \t]*)"
)
_ENDS_SENTENCE = re.compile(rf"(?:{_SENTENCE_END}|[。！？؟])[\s\"'”’»)\]]*$")


def lowercase(text: str, language: str) -> str:
    """In Turkish, I pairs with ı and İ with i."""
    if find_language(language).has_dotless_i:
        text = text.replace("I", "ı")
    return text.replace("İ", "i").lower()


def capitalize(word: str, language: str) -> str:
    """Give a capital to a word that has none. `iPhone` stays as it is."""
    if not word.islower():
        return word
    first = "İ" if word[0] == "i" and find_language(language).has_dotless_i else word[0].title()
    return first + word[1:]


def uppercase(text: str, language: str) -> str:
    return (text.replace("i", "İ") if find_language(language).has_dotless_i else text).upper()


def is_in_capitals(line: str) -> bool:
    """Whether all its letters are, and there are too many of them for an OK."""
    if not line.isupper():
        return False
    letters = list(filter(str.isalpha, line))
    return len(letters) > 3 and not any(letter == letter.lower() for letter in letters)


class Cues(NamedTuple):
    """What a source says of the case of its translation's tokens, by their places."""

    models: Mapping[int, str]  # the source words whose case they take
    usual: Sequence[int]  # These have no cause for any but their commonest form.


def take_case(line: str, cues: Cues, language: str) -> str:
    tokens = line.split(" ")
    for place, model in cues.models.items():
        if lowercase(model, language) == lowercase(tokens[place], language):
            tokens[place] = model
        elif model.isupper() and len(model) > 1:
            tokens[place] = uppercase(tokens[place], language)
        else:
            tokens[place] = capitalize(tokens[place], language)
    return " ".join(tokens)


@dataclass
class CaptionState:
    """Turns on FBK 2.5: a caption gets a capital only if the one before ended a sentence.

    Pass the same object with each chunk of one stream.
    """

    at_sentence_start: bool = True
    follows_on: bool = True  # False: the lines are unrelated, and all start alike


def capitalize_sentences(
    lines: Iterable[str], language: str, captions: CaptionState | None = None
) -> list[str]:
    def with_capital(match: re.Match[str]) -> str:
        return match[1] + capitalize(match[2], language)

    capitalized = []
    for line in lines:
        if captions is None or captions.at_sentence_start:
            line = _FIRST_WORD.sub(with_capital, line, count=1)
        capitalized.append(_LATER_FIRST_WORD.sub(with_capital, line))
        if captions is not None and captions.follows_on and line.strip():
            captions.at_sentence_start = bool(_ENDS_SENTENCE.search(line))
    return capitalized


def starts_with_capitals(lines: Sequence[str]) -> bool:
    """Whether a text capitalizes its sentences. A tenth will do, as captions begin mid-sentence."""
    words = [match[2] for match in map(_FIRST_WORD.match, lines) if match]
    return 10 * sum(word[0].isupper() for word in words) > len(words)


@dataclass(frozen=True)
class Truecaser:
    """Gives each sentence's first word the case that the word usually has elsewhere."""

    language: str
    usual_forms: Mapping[str, str]  # by lowercase form

    @staticmethod
    def fit(lines: Sequence[str], word_counts: Mapping[str, int], language: str) -> "Truecaser":
        """`word_counts` counts all tokens of `lines`."""
        counts = Counter(word_counts)
        counts.subtract(Counter(match[2] for match in map(_FIRST_WORD.match, lines) if match))
        counts.subtract(Counter(word for _, word in _LATER_FIRST_WORD.findall(" \n".join(lines))))
        # The last entry wins: the most frequent form, and of equals the lowercase one.
        ranked = sorted((count, word) for word, count in counts.items() if count > 0)
        return Truecaser(language, {lowercase(word, language): word for _, word in ranked})

    def with_first_words(self, lines: Sequence[str], word_counts: Mapping[str, int]) -> "Truecaser":
        """Also lowercases words that only ever start sentences, if most rare words are lowercase.

        One that is seen before a suffix or a capital, as in `Ankara 'da` or `Li Na`, is a name.
        """
        rare = [form for form in self.usual_forms.values() if word_counts[form] == 1]
        if 2 * sum(map(str.islower, rare)) < len(rare):
            return self
        guesses: dict[str, str] = {}
        for line in lines:
            for match in filter(None, [_FIRST_WORD.match(line), *_LATER_FIRST_WORD.finditer(line)]):
                word, after = lowercase(match[2], self.language), line[match.end() + 1 :][:2]
                if word not in self.usual_forms and capitalize(word, self.language) == match[2]:
                    is_name = after.startswith("'") or (after.istitle() and after.isalpha())
                    guesses[word] = match[2] if is_name else guesses.get(word, word)
        return Truecaser(self.language, {**guesses, **self.usual_forms})

    def apply(self, lines: Iterable[str]) -> list[str]:
        def usual(match: re.Match[str]) -> str:
            return match[1] + self.usual_forms.get(lowercase(match[2], self.language), match[2])

        return [_LATER_FIRST_WORD.sub(usual, _FIRST_WORD.sub(usual, line, 1)) for line in lines]
