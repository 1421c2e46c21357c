"""Word segmenters. One takes a raw line and returns it with spaces between its words."""

import re
from collections.abc import Callable

from mt_torch.errors import InputError, require_extra
from mt_torch.preprocess.languages import base_language

Segmenter = Callable[[str], str]

_LATIN_WORD = re.compile(r"([0-9A-Za-zÀ-ɏ]+(?:[.'-][0-9A-Za-zÀ-ɏ]+)*)")  # Also 3.5 and e-mail.


def _load_chinese() -> Segmenter:
    require_extra("chinese")
    import rjieba

    def segment(line: str) -> str:
        parts = _LATIN_WORD.split(line)
        # Without its HMM, jieba leaves an unlisted word as characters, which can be translated.
        parts[::2] = [" ".join(rjieba.cut(part, hmm=False)) for part in parts[::2]]
        return " ".join(" ".join(parts).split())

    return segment


SEGMENTERS: dict[str, Callable[[], Segmenter]] = {"zh": _load_chinese}


def load_segmenter(language: str) -> Segmenter:
    if base_language(language) not in SEGMENTERS:
        raise InputError(f"there is no segmenter for '{language}', only {', '.join(SEGMENTERS)}")
    return SEGMENTERS[base_language(language)]()
