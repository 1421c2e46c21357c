"""Gives one spelling to characters that are typed in several ways."""

import html
import re
import unicodedata
from collections.abc import Mapping


class _Replacements:
    """`str.translate`, but many times faster where few characters change."""

    def __init__(self, table: Mapping[str, str]) -> None:
        self._table = table
        self._pattern = re.compile(f"[{re.escape(''.join(table))}]")

    def __call__(self, text: str) -> str:
        return self._pattern.sub(lambda match: self._table[match[0]], text)


_INVISIBLE = "\x7f\xad\u200b\u200e\u200f\u202a\u202b\u202c\u202d\u202e\u2060\ufeff"
_unify_punctuation = _Replacements(
    dict.fromkeys("’‘‚´ʼ", "'")
    | dict.fromkeys("“”„‟«»", '"')
    | dict.fromkeys("\u2010\u2011", "-")
    | dict.fromkeys(_INVISIBLE, "")
    | {"…": "...", "ﬁ": "fi", "ﬂ": "fl"}
)
MOSES_ESCAPE = re.compile(r"&(?:amp|apos|quot|lt|gt|#124|#91|#93);")

_ARABIC_VOWEL_MARKS = "".join(map(chr, range(0x064B, 0x0653))) + "\u0670"
_TATWEEL = "\u0640"
_PRESENTATION_FORMS = re.compile("[\ufb50-\ufdff\ufe70-\ufefc]+")  # as in text copied from a PDF
_FOLDINGS = {
    "ar": _Replacements(
        dict.fromkeys(_ARABIC_VOWEL_MARKS + _TATWEEL, "")
        | dict.fromkeys("أإآٱ", "ا")
        | {"ى": "ي", "ی": "ي", "ک": "ك"}  # Alef maqsura, and the letters of a Persian keyboard.
        | {"،": ",", "؟": "?", "؛": ";"}
        | {chr(zero + digit): str(digit) for zero in (0x0660, 0x06F0) for digit in range(10)}
    ),
    "zh": _Replacements(
        {chr(wide): chr(wide - 0xFEE0) for wide in range(0xFF01, 0xFF5F)}
        | dict.fromkeys("「」", '"')
    ),
}


def normalize(line: str) -> str:
    """Compose accents, straighten apostrophes and quotes, and drop invisible marks."""
    return line if line.isascii() else unicodedata.normalize("NFC", _unify_punctuation(line))


def undo_moses_escapes(text: str) -> str:
    """By default Moses' tokenizer writes `'` as `&apos;`, and likewise seven other marks."""
    return MOSES_ESCAPE.sub(lambda match: html.unescape(match[0]), text)


def fold_spelling(line: str, language: str) -> str:
    """Drop distinctions that writers make inconsistently. It is lossy, so only for a source side.

    Arabic loses vowel marks and the hamza on alef; full-width ASCII in Chinese becomes ASCII.
    """
    if language == "ar":
        line = _PRESENTATION_FORMS.sub(lambda run: unicodedata.normalize("NFKC", run[0]), line)
    return _FOLDINGS[language](line) if language in _FOLDINGS else line
