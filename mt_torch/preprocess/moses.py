"""Moses' tokenizer and detokenizer: the output of sacremoses, which is asked as seldom as can be.

The tokenizer asks once per distinct chunk between spaces. Moses' rules look beyond it only around
full stops, apostrophes and commas, and the few lines where they can go to sacremoses whole.
The detokenizer asks once per distinct pattern of the marks between plain words.
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import groupby

from sacremoses import MosesDetokenizer, MosesTokenizer

from mt_torch.languages import find_language

# A full stop before what may continue its sentence; two apostrophes around a space; control codes.
_CROSSES_CHUNKS = re.compile(
    r"""[.'\0-\x08\x0e-\x1b](?:(?<=\.)\s+[^A-Z("\-\s]|(?<=')\s+'|(?<![.']))"""
)
_MAX_CHUNKS = 1 << 20
_MAX_PATTERNS = 1 << 16
# Letters that the detokenizer's rules treat alike, which an s before an apostrophe is not.
_LETTERS = "A-Za-zÀ-ÖØ-öø-ɏΑ-Ρα-ωЀ-џء-غف-ي"
_ELIDED = re.compile(r"([A-Za-z]+)'([A-Za-zÀ-ÖØ-öø-ÿ][A-Za-zÀ-ÖØ-öø-ÿ-]*)")
_PLAIN_WORDS = re.compile(f"([{_LETTERS}](?:[{_LETTERS} ]*[{_LETTERS}])?)(?<!s(?= '))")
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


class _Rules(MosesTokenizer):
    """Sacremoses builds two sets anew at every full stop, and spells out every Han character."""

    def __init__(self, language: str) -> None:
        self.alphanumeric = self._alphanumeric_class = MosesTokenizer.IsAlnum
        super().__init__(language)
        self._lower, self._alphabetic = frozenset(self.IsLower), frozenset(self.IsAlpha)

    @property
    def IsAlnum(self) -> str:
        """It goes into regular expressions, which compile a second sooner from ranges."""
        return self._alphanumeric_class

    @IsAlnum.setter
    def IsAlnum(self, characters: str) -> None:
        self.alphanumeric, self._alphanumeric_class = characters, _as_ranges(characters)

    def islower(self, text: str) -> bool:
        return self._lower.issuperset(text)

    def isanyalpha(self, text: str) -> bool:
        return not self._alphabetic.isdisjoint(text)


def _as_ranges(characters: str) -> str:
    numbered = enumerate(sorted(set(characters)))
    runs = ([*run] for _, run in groupby(numbered, lambda pair: ord(pair[1]) - pair[0]))
    return "".join(f"{run[0][1]}-{run[-1][1]}" for run in runs)


class ChunkTokenizer(dict[str, str]):
    """Remembers the tokens of each chunk that it has seen."""

    def __init__(self, language: str) -> None:
        self._rules = _Rules(language)
        self._inert = frozenset(self._rules.alphanumeric + "-")
        self._abbreviations = frozenset(self._rules.NONBREAKING_PREFIXES)
        self._apostrophe = self._apply_rules("a'a")[1:-1]  # with the language's spaces

    def tokenize(self, line: str) -> str:
        chunks = line.split()
        if not chunks:
            return ""
        if chunks[0][0] in "'," or chunks[-1][-1] == "'" or _CROSSES_CHUNKS.search(line):
            return self._apply_rules(line)
        return " ".join(map(self.__getitem__, chunks))

    def __missing__(self, chunk: str) -> str:
        if len(self) >= _MAX_CHUNKS:
            self.clear()
        self[chunk] = tokens = self._split_chunk(chunk)
        return tokens

    def _split_chunk(self, chunk: str) -> str:
        """Most new chunks are a word, alone or before one mark, and need no rules."""
        stem, last = chunk[:-1], chunk[-1]
        if self._is_word(chunk):
            return chunk
        if last in ',;:?!"' and stem[-1:] in self._inert:
            return f"{self[stem]} {last}"
        if last == "." and self._is_word(stem) and stem not in self._abbreviations:
            return f"{stem} ."
        if elided := _ELIDED.fullmatch(chunk):  # Rules see only the letters beside the apostrophe.
            return self._apostrophe.join(map(self.__getitem__, elided.groups()))
        return self._apply_rules(f"X {chunk} X")[2:-2]

    def _is_word(self, text: str) -> bool:
        # DOTMULTI is what Moses' rules write for a run of dots.
        return bool(text) and self._inert.issuperset(text) and "DOTMULTI" not in text

    def _apply_rules(self, text: str) -> str:
        return " ".join(self._rules.tokenize(text, escape=False))


@cache
def moses_tokenizer(language: str) -> ChunkTokenizer:
    return ChunkTokenizer(language)


def moses_detokenize(line: str, language: str) -> str:
    """`line` has single spaces between its tokens."""
    pieces = _PLAIN_WORDS.split(line)
    pieces[::2] = _detokenize_pattern("a".join(pieces[::2]), language)
    return "".join(pieces)


@lru_cache(_MAX_PATTERNS)
def _detokenize_pattern(pattern: str, language: str) -> list[str]:
    """An `a` stands for each run of plain words. Returns what is left between them."""
    return MosesDetokenizer(language).detokenize([pattern], unescape=False).split("a")


@dataclass(frozen=True)
class MosesTypography:
    """Moses' detokenizing rules, and how to write the marks that normalizing made straight."""

    apostrophe: str = "'"
    opening_quote: str = '"'
    closing_quote: str = '"'

    def __post_init__(self) -> None:
        if not all(isinstance(mark, str) for mark in vars(self).values()):
            raise TypeError("apostrophes and quotes must be strings")

    @staticmethod
    def fit(lines: Sequence[str], language: str) -> "MosesTypography":
        """The most frequent style in raw text."""
        text = "\n".join(lines)
        pairs = {('"', '"'): text.count('"') // 2}
        pairs |= {style: min(map(text.count, style)) for style in _QUOTE_STYLES}
        pairs["«", "»"] -= pairs["« ", " »"] + pairs["«\xa0", "\xa0»"]
        return MosesTypography(max("'’", key=text.count), *max(pairs, key=pairs.__getitem__))

    def write(self, lines: Iterable[str], language: str) -> list[str]:
        rules = find_language(language).moses_rules or language

        def write_line(line: str) -> str:
            tokens = _direct_quotes(line.split()) if '"' in line else line.split()
            text = _mend_spaces(moses_detokenize(" ".join(tokens), rules), language)
            text = text.replace(f"{_OPENING} ", _OPENING).replace(f" {_CLOSING}", _CLOSING)
            text = text.replace(_OPENING, self.opening_quote).replace(_CLOSING, self.closing_quote)
            return self.apostrophe.join(_APOSTROPHE.split(text)) if self.apostrophe != "'" else text

        return list(map(write_line, lines))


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
