"""Moses' tokenizer and detokenizer: the output of sacremoses, which is asked as seldom as can be.

The tokenizer asks once per distinct chunk between spaces. Moses' rules look beyond it only around
full stops, apostrophes and commas, and the few lines where they can go to sacremoses whole.
The detokenizer asks once per distinct pattern of the marks between plain words.
"""

import re
from functools import cache, lru_cache
from itertools import groupby

from sacremoses import MosesDetokenizer, MosesTokenizer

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
