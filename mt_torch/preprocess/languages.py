"""Language codes, which choose the rules of tokenizing, segmenting and casing."""

import re

from mt_torch.errors import InputError

# The three-letter codes of the languages that have rules beyond a list of abbreviations.
_SHORT_CODES = {
    "ara": "ar",
    "aze": "az",
    "ces": "cs",
    "cmn": "zh",
    "deu": "de",
    "eng": "en",
    "fra": "fr",
    "fre": "fr",
    "ita": "it",
    "jpn": "ja",
    "kor": "ko",
    "spa": "es",
    "tur": "tr",
    "zho": "zh",
}


def base_language(code: str) -> str:
    """`zh` for `zh`, `zh-CN`, `ZH_tw` or `zho`."""
    match = re.fullmatch(r"([a-z]{2,3})(?:[-_]\w+)*", str(code).lower())
    if match is None:
        raise InputError(f"'{code}' is not a language code; use one such as en, fr or zh-CN")
    return _SHORT_CODES.get(match[1], match[1])
