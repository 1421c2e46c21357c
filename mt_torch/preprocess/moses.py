"""Moses' tokenizer: the output of sacremoses, which is asked once per distinct chunk.

A chunk is what stands between spaces. Moses' rules look beyond it only around full stops,
apostrophes and commas, and the few lines where they can go to sacremoses whole.
"""

import re
from functools import cache

from sacremoses import MosesTokenizer

# A full stop before anything but a capital; two apostrophes that share a space; control characters.
_CROSSES_CHUNKS = re.compile(r"[.'\0-\x08\x0e-\x1b](?:(?<=\.)\s+[^A-Z\s]|(?<=')\s+'|(?<![.']))")
_MAX_CHUNKS = 1 << 20


class _Rules(MosesTokenizer):
    """Sacremoses builds these two sets anew at every full stop."""

    def __init__(self, language: str) -> None:
        super().__init__(language)
        self._lower, self._alphabetic = frozenset(self.IsLower), frozenset(self.IsAlpha)

    def islower(self, text: str) -> bool:
        return self._lower.issuperset(text)

    def isanyalpha(self, text: str) -> bool:
        return not self._alphabetic.isdisjoint(text)


class ChunkTokenizer(dict[str, str]):
    """Remembers the tokens of each chunk that it has seen."""

    def __init__(self, language: str) -> None:
        self._rules = _Rules(language)
        self._inert = frozenset(self._rules.IsAlnum + "-")
        self._abbreviations = frozenset(self._rules.NONBREAKING_PREFIXES)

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
        return self._apply_rules(f"X {chunk} X")[2:-2]

    def _is_word(self, text: str) -> bool:
        # DOTMULTI is what Moses' rules write for a run of dots.
        return bool(text) and self._inert.issuperset(text) and "DOTMULTI" not in text

    def _apply_rules(self, text: str) -> str:
        return " ".join(self._rules.tokenize(text, escape=False))


@cache
def moses_tokenizer(language: str) -> ChunkTokenizer:
    return ChunkTokenizer(language)
