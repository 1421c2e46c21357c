"""Raw lines to tokens between single spaces: normalizing, segmenting, then Moses' rules."""

from collections.abc import Iterable, Sequence
from functools import partial

from mt_torch.preprocess.languages import base_language
from mt_torch.preprocess.normalization import fold_spelling, normalize
from mt_torch.preprocess.processes import map_lines
from mt_torch.preprocess.segmenters import SEGMENTERS, load_segmenter

CHARACTERS_PER_PROCESS = 1 << 24


def moses_language(language: str) -> str:
    """Whose rules apply. English ones keep the apostrophe with a Turkish suffix: `Ankara 'da`."""
    return "en" if language == "tr" else language


def tokenize(
    lines: Iterable[str], language: str, fold: bool = False, processes: int = 1
) -> list[str]:
    """Tokenize without XML escapes. `fold` applies `fold_spelling`.

    Large inputs are shared among at most `processes` processes.
    """
    if isinstance(lines, str):
        raise TypeError("expected a list of sentences, not one string")
    work = partial(_tokenize_part, language=base_language(language), fold=fold)
    return map_lines(work, list(lines), processes, CHARACTERS_PER_PROCESS)


def _tokenize_part(lines: Sequence[str], language: str, fold: bool) -> list[str]:
    from mt_torch.preprocess.moses import moses_tokenizer

    prepared: Iterable[str] = map(normalize, lines)
    if fold:
        prepared = (fold_spelling(line, language) for line in prepared)
    if language in SEGMENTERS:
        prepared = map(load_segmenter(language), prepared)
    return list(map(moses_tokenizer(moses_language(language)).tokenize, prepared))
