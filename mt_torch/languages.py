"""One record per language that needs more than what is learned from its text."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from mt_torch.errors import InputError


@dataclass(frozen=True)
class Language:
    code: str
    aliases: tuple[str, ...] = ()  # its three-letter codes
    has_dotless_i: bool = False  # I pairs with ı, and İ with i.
    segmenter: Literal["jieba"] | None = None  # finds its words, in place of ICU
    # Which part of a word keeps an apostrophe: `l' eau`, `don 't`. With None the word stays whole.
    apostrophe: Literal["prefix", "suffix"] | None = None
    spaced_marks: tuple[str, ...] = ()  # They follow a space, unless a corpus shows otherwise.
    morphology: Literal["turkish", "arabic"] | None = None  # splits the words of a source
    moses_rules: str = ""  # the language whose rules Moses' tokenizer takes, if another
    search: Mapping[str, Any] = field(default_factory=dict)  # a source's `SearchSettings`
    # Distinctions that writers make inconsistently, and which a source therefore loses:
    presentation_forms: str = ""  # the ranges of characters that NFKC replaces
    folding: Mapping[str, str] = field(default_factory=dict)  # then these replacements


def _characters(first: str, last: str) -> list[str]:
    return list(map(chr, range(ord(first), ord(last) + 1)))


LANGUAGES = (
    Language(
        "ar",
        ("ara",),
        morphology="arabic",
        presentation_forms="\ufb50-\ufdff\ufe70-\ufefc",  # as in text copied from a PDF
        folding=dict.fromkeys([*_characters("\u064b", "\u0652"), "\u0670"], "")  # vowel marks
        | {"\u0640": ""}  # tatweel
        | dict.fromkeys("أإآٱ", "ا")
        | {"ى": "ي", "ی": "ي", "ک": "ك"}  # Alef maqsura, and the letters of a Persian keyboard.
        | {"،": ",", "؟": "?", "؛": ";"}
        | {digit: str(int(digit)) for digit in _characters("٠", "٩") + _characters("۰", "۹")},
    ),
    Language("az", ("aze",), apostrophe="suffix", has_dotless_i=True),
    Language("cs", ("ces",)),
    Language("de", ("deu",)),
    Language("en", ("eng",), apostrophe="suffix"),
    Language("es", ("spa",)),
    Language("fr", ("fra", "fre"), apostrophe="prefix", spaced_marks=tuple("?!:;%")),
    Language("it", ("ita",), apostrophe="prefix"),
    Language("ja", ("jpn",)),
    Language("ko", ("kor",)),
    Language(
        "tr",
        ("tur",),
        has_dotless_i=True,
        apostrophe="suffix",
        morphology="turkish",
        moses_rules="en",  # They keep the apostrophe with its suffix: `Ankara 'da`.
        # The verb comes last, and its segments must reach the start of the sentence.
        search={"beam": 640, "distortion_limit": 15},
    ),
    Language(
        "zh",
        ("zho", "cmn"),
        segmenter="jieba",
        folding={wide: chr(ord(wide) - 0xFEE0) for wide in _characters("！", "～")}
        | dict.fromkeys("「」", '"'),
    ),
)
_BY_CODE = {code: each for each in LANGUAGES for code in (each.code, *each.aliases)}


def find_language(code: str) -> Language:
    """Chinese for `zh`, `zh-CN`, `ZH_tw` or `zho`. A language without a record has the defaults."""
    if code in _BY_CODE:
        return _BY_CODE[code]
    match = re.fullmatch(r"([a-z]{2,3})(?:[-_]\w+)*", str(code).lower())
    if match is None:
        raise InputError(f"'{code}' is not a language code; use one such as en, fr or zh-CN")
    return _BY_CODE.get(match[1]) or Language(match[1])


def base_language(code: str) -> str:
    """The shortest code of the language, without its region or script."""
    return find_language(code).code
