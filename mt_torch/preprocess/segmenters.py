"""Word segmenters. One takes a raw line and returns it with spaces between its words."""

from collections.abc import Callable

from mt_torch.core.errors import InputError
from mt_torch.preprocess.languages import base_language

Segmenter = Callable[[str], str]


def _load_chinese() -> Segmenter:
    try:
        import rjieba
    except ImportError:
        raise InputError("Chinese needs rjieba: pip install 'mt-torch[chinese]'") from None
    return lambda line: " ".join(" ".join(rjieba.cut(line)).split())


SEGMENTERS: dict[str, Callable[[], Segmenter]] = {"zh": _load_chinese}


def load_segmenter(language: str) -> Segmenter:
    if base_language(language) not in SEGMENTERS:
        raise InputError(f"there is no segmenter for '{language}', only {', '.join(SEGMENTERS)}")
    return SEGMENTERS[base_language(language)]()
