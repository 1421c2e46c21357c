"""Tokens to ordinary text: Moses' rules, and the quotation marks that the corpus prefers."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial

from mt_torch.languages import base_language, find_language
from mt_torch.preprocess.processes import map_lines

CHARACTERS_PER_PROCESS = 1 << 24
_OPENING, _CLOSING = "\x02", "\x03"  # Stand for quotes while Moses' rules run.
_ENDS_CLAUSE = frozenset(".,;:!?)]")
_QUOTE_STYLES = [("“", "”"), ("„", "“"), ("« ", " »"), ("«\xa0", "\xa0»"), ("«", "»")]
# A pattern is searched many times faster if it starts with a mark, and looks behind after it.
_APOSTROPHE = re.compile(r"'(?<=\w')")
# Where Moses' rules leave a space that nobody writes: 10: 30, km / h, 20 ° C, Arabic punctuation.
_STRAY_SPACE = re.compile(r" (?:(?=[/°،؛؟])|(?<=/ )|(?<=° )(?=[CF]\b)|(?<=\d: )(?=\d\d\b))")
_FRENCH_ELISION = re.compile(rf"\b([cdjlmnst]|qu) ?' ?(?=[\w{_OPENING}])", re.IGNORECASE)
_FRENCH_CLOCK = re.compile(r" :(?<=\d :)(?= \d\d\b)")
_CURRENCY_AFTER_AMOUNT = re.compile(r"[€$£¥](?<=\d .)(?=[^\W\d])")
_CJK = r"[\u3000-\u30ff\u3400-\u9fff\uff00-\uffef]"
_SPACE_BESIDE_CJK = re.compile(f"(?<={_CJK}) | (?={_CJK})")


@dataclass(frozen=True)
class Typography:
    """How to write the marks that normalizing made straight."""

    apostrophe: str = "'"
    opening_quote: str = '"'
    closing_quote: str = '"'

    def __post_init__(self) -> None:
        if not all(isinstance(mark, str) for mark in vars(self).values()):
            raise TypeError("apostrophes and quotes must be strings")

    @staticmethod
    def fit(lines: Sequence[str]) -> "Typography":
        """The most frequent style in raw text."""
        text = "\n".join(lines)
        pairs = {('"', '"'): text.count('"') // 2}
        pairs |= {style: min(map(text.count, style)) for style in _QUOTE_STYLES}
        pairs["«", "»"] -= pairs["« ", " »"] + pairs["«\xa0", "\xa0»"]
        return Typography(max("'’", key=text.count), *max(pairs, key=pairs.__getitem__))


def detokenize(
    lines: Iterable[str], language: str, typography: Typography | None = None, processes: int = 1
) -> list[str]:
    """Large inputs are shared among at most `processes` processes."""
    work = partial(
        _detokenize_part, language=base_language(language), style=typography or Typography()
    )
    return map_lines(work, list(lines), processes, CHARACTERS_PER_PROCESS)


def _detokenize_part(lines: Sequence[str], language: str, style: Typography) -> list[str]:
    from mt_torch.preprocess.moses import moses_detokenize

    rules = find_language(language).moses_rules or language

    def detokenize_line(line: str) -> str:
        tokens = _direct_quotes(line.split()) if '"' in line else line.split()
        text = _mend_spaces(moses_detokenize(" ".join(tokens), rules), language)
        text = text.replace(f"{_OPENING} ", _OPENING).replace(f" {_CLOSING}", _CLOSING)
        text = text.replace(_OPENING, style.opening_quote).replace(_CLOSING, style.closing_quote)
        return style.apostrophe.join(_APOSTROPHE.split(text)) if style.apostrophe != "'" else text

    return list(map(detokenize_line, lines))


def _direct_quotes(tokens: list[str]) -> list[str]:
    """Quotes alternate, except that one which ends a clause closes what an earlier line opened."""
    is_open = False
    for place, (token, following) in enumerate(zip(tokens, [*tokens[1:], "."], strict=True)):
        if token == '"':
            is_open = not is_open and (place == 0 or following not in _ENDS_CLAUSE)
            tokens[place] = _OPENING if is_open else _CLOSING
    return tokens


def _mend_spaces(text: str, language: str) -> str:
    if language in ("zh", "ja"):
        text = _SPACE_BESIDE_CJK.sub("", text)
    if language == "fr":
        if " '" in text or "' " in text:
            text = _FRENCH_ELISION.sub(r"\1'", text)
        text = _FRENCH_CLOCK.sub(":", text)
    return _CURRENCY_AFTER_AMOUNT.sub(lambda sign: f"{sign[0]} ", _STRAY_SPACE.sub("", text))
