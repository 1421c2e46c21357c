"""Raw lines to tokens between single spaces. Importing this does not load torch."""

import html
import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache, partial

from mt_torch.errors import require_extra
from mt_torch.languages import base_language, find_language
from mt_torch.preprocess.processes import map_lines

CHARACTERS_PER_PROCESS = 1 << 24
MOSES_ESCAPE = re.compile(r"&(?:amp|apos|quot|lt|gt|#124|#91|#93);")
MIN_MARK_PROBABILITY = 0.1  # of a mark that `Punctuator` offers

_SPOKEN = frozenset("%‰&@#/§")  # Unicode calls them punctuation, but a speaker says them.
_INVISIBLE = "\x7f\xad\u200b\u200e\u200f\u202a\u202b\u202c\u202d\u202e\u2060\ufeff"
_LATIN_WORD = re.compile(r"([0-9A-Za-zÀ-ɏ]+(?:[.'-][0-9A-Za-zÀ-ɏ]+)*)")  # Also 3.5 and e-mail.


def tokenize(
    lines: Iterable[str], language: str, fold: bool = False, processes: int = 1
) -> list[str]:
    """Tokenize without XML escapes. `fold` applies `fold_spelling`.

    Large inputs are shared among at most `processes` processes.
    """
    if isinstance(lines, str):
        raise TypeError("expected a list of sentences, not one string")
    work = partial(_tokenize_part, code=base_language(language), fold=fold)
    return map_lines(work, list(lines), processes, CHARACTERS_PER_PROCESS)


def _tokenize_part(lines: Sequence[str], code: str, fold: bool) -> list[str]:
    from mt_torch.preprocess.moses import moses_tokenizer

    language = find_language(code)
    prepared: Iterable[str] = map(normalize, lines)
    if fold:
        prepared = (fold_spelling(line, code) for line in prepared)
    if language.segmenter:
        prepared = map(load_jieba(), prepared)
    return list(map(moses_tokenizer(language.moses_rules or code).tokenize, prepared))


def load_jieba() -> Callable[[str], str]:
    """A function that puts spaces between the words of a Chinese line."""
    require_extra("chinese")
    import rjieba

    def segment(line: str) -> str:
        parts = _LATIN_WORD.split(line)
        # Without its HMM, jieba leaves an unlisted word as characters, which can be translated.
        parts[::2] = [" ".join(rjieba.cut(part, hmm=False)) for part in parts[::2]]
        return " ".join(" ".join(parts).split())

    return segment


def _replacing(table: Mapping[str, str]) -> Callable[[str], str]:
    """`str.translate`, but many times faster where few characters change."""
    pattern = re.compile(f"[{re.escape(''.join(table))}]")
    return partial(pattern.sub, lambda match: table[match[0]])


_unify_punctuation = _replacing(
    dict.fromkeys("’‘‚´ʼ", "'")
    | dict.fromkeys("“”„‟«»", '"')
    | dict.fromkeys("\u2010\u2011", "-")
    | dict.fromkeys(_INVISIBLE, "")
    | {"…": "...", "ﬁ": "fi", "ﬂ": "fl"}
)


def normalize(line: str) -> str:
    """Compose accents, straighten apostrophes and quotes, and drop invisible marks."""
    return line if line.isascii() else unicodedata.normalize("NFC", _unify_punctuation(line))


def fold_spelling(line: str, language: str) -> str:
    """Drop distinctions that writers make inconsistently. It is lossy, so only for a source."""
    for step in _folding_steps(language):
        line = step(line)
    return line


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
