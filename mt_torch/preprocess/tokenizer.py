"""Raw lines to tokens between single spaces. Importing this does not load torch."""

import html
import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache, partial
from typing import Final, Literal

from mt_torch.languages import base_language, find_language
from mt_torch.preprocess.processes import map_lines
from mt_torch.settings import require_choice

Tokenizer = Literal["unicode", "moses", "characters"]

DEFAULT_TOKENIZER: Final = "unicode"
TOKENIZER_HELP = "unicode suits any script; moses gives the tokens of Moses' scripts."
CHARACTERS_PER_PROCESS = 1 << 23
MOSES_ESCAPE = re.compile(r"&(?:amp|apos|quot|lt|gt|#124|#91|#93);")
MIN_MARK_PROBABILITY = 0.1  # of a mark that `Punctuator` offers

_SPOKEN = frozenset("%‰&@#/§")  # Unicode calls them punctuation, but a speaker says them.
_INVISIBLE = "\x7f\xad\u200b\u200e\u200f\u202a\u202b\u202c\u202d\u202e\u2060\ufeff"
_UNSEEN = dict.fromkeys(_INVISIBLE, "") | {"ﬁ": "fi", "ﬂ": "fl"}
_CONTROLS = [chr(code) for code in range(32) if not chr(code).isspace()]


def tokenize(
    lines: Iterable[str],
    language: str,
    fold: bool = False,
    processes: int | None = 1,
    tokenizer: Tokenizer = DEFAULT_TOKENIZER,
) -> list[str]:
    """Split raw lines into tokens. `fold` drops what a source can do without, and cannot be undone.

    Large inputs are shared among at most `processes` processes; None is one per core.
    """
    if isinstance(lines, str):
        raise TypeError("expected a list of sentences, not one string")
    require_choice("tokenizer", tokenizer, Tokenizer)
    work = partial(_tokenize_part, code=base_language(language), fold=fold, tokenizer=tokenizer)
    return map_lines(work, list(lines), processes, CHARACTERS_PER_PROCESS)


def _tokenize_part(lines: Sequence[str], code: str, fold: bool, tokenizer: Tokenizer) -> list[str]:
    return list(map(line_tokenizer(code, fold, tokenizer), lines))


@cache
def line_tokenizer(code: str, fold: bool, tokenizer: Tokenizer) -> Callable[[str], str]:
    """It remembers what it has seen. The rules are imported here, as they would slow `--help`."""
    from mt_torch.preprocess.words import WordFinder, segment_chinese, split_characters

    if tokenizer == "characters":
        return split_characters
    steps = [normalize if tokenizer == "moses" else clean, *(_folding_steps(code) if fold else ())]
    if tokenizer == "unicode":
        return WordFinder(code, _chained(steps), keeps_spaces=not fold).tokenize
    from mt_torch.preprocess.moses import moses_tokenizer

    language = find_language(code)
    steps += [segment_chinese] if language.segmenter else []
    return _chained([*steps, moses_tokenizer(language.moses_rules or code).tokenize])


def _chained(steps: Sequence[Callable[[str], str]]) -> Callable[[str], str]:
    def apply(text: str) -> str:
        for step in steps:
            text = step(text)
        return text

    return steps[0] if len(steps) == 1 else apply


def _replacing(table: Mapping[str, str]) -> Callable[[str], str]:
    """`str.translate`, but many times faster where few characters change."""
    pattern = re.compile(f"[{re.escape(''.join(table))}]")
    return partial(pattern.sub, lambda match: table[match[0]])


_unify_punctuation = _replacing(
    dict.fromkeys("’‘‚´ʼ", "'")
    | dict.fromkeys("“”„‟«»", '"')
    | dict.fromkeys("\u2010\u2011", "-")
    | {"…": "..."}
    | _UNSEEN
)
_drop_unseen = _replacing(_UNSEEN | dict.fromkeys(_CONTROLS, ""))


def clean(line: str) -> str:
    """Compose accents, and drop control codes and the invisible marks that join nothing."""
    if line.isascii() and line.isprintable():
        return line
    return unicodedata.normalize("NFC", _drop_unseen(line))


def normalize(line: str) -> str:
    """For Moses' rules: compose accents, straighten all quotes, and drop invisible marks."""
    return line if line.isascii() else unicodedata.normalize("NFC", _unify_punctuation(line))


def fold_spelling(line: str, language: str) -> str:
    """Drop distinctions that writers make inconsistently. It is lossy, so only for a source."""
    return _chained(_folding_steps(language))(line)


@cache
def _folding_steps(code: str) -> list[Callable[[str], str]]:
    language = find_language(code)
    steps = [_replacing(language.folding)] if language.folding else []
    if forms := language.presentation_forms:
        runs = re.compile(f"[{forms}]+")
        steps.insert(0, partial(runs.sub, lambda run: unicodedata.normalize("NFKC", run[0])))
    return steps


def undo_moses_escapes(text: str) -> str:
    """By default Moses' tokenizer writes `'` as `&apos;`, and likewise seven other marks."""
    return MOSES_ESCAPE.sub(lambda match: html.unescape(match[0]), text)


def is_mark(token: str) -> bool:
    """Whether it is punctuation that a speaker leaves unsaid."""
    return all(unicodedata.category(char)[0] == "P" and char not in _SPOKEN for char in token)
