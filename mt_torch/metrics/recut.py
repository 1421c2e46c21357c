"""Re-cuts translations to the reference's lines, for speech input that was segmented otherwise."""

import sys
import unicodedata
from collections.abc import Sequence
from functools import cache
from itertools import accumulate, pairwise

from rapidfuzz.distance import Levenshtein

from mt_torch.errors import InputError

MAX_WORDS = 300_000  # Time grows with the product of both lengths.


def recut(hypotheses: Sequence[str], reference: Sequence[str]) -> list[str]:
    """The same words in one line per reference line, with the lowest total word edit distance.

    Words are compared without case and punctuation. Extra words between two lines join the first.
    """
    words = " ".join(hypotheses).split()
    lines = [line.split() for line in reference]
    wanted = [word for line in lines for word in line]
    if max(len(words), len(wanted)) > MAX_WORDS:
        raise InputError(f"cannot re-cut more than {MAX_WORDS:,} words; do it talk by talk")
    if not lines:
        raise InputError("there are no references")
    ids: dict[str, int] = {}
    sides = [[ids.setdefault(_bare(word), len(ids)) for word in side] for side in (wanted, words)]
    places: list[int] = []  # for each reference word, how many words come before its counterpart
    for edit in Levenshtein.opcodes(*sides):
        count = edit.src_end - edit.src_start
        places += [min(edit.dest_start + step, edit.dest_end) for step in range(count)]
    places.append(len(words))
    cuts = [0, *(places[end] if end else 0 for end in accumulate(map(len, lines[:-1]))), len(words)]
    return [" ".join(words[start:stop]) for start, stop in pairwise(cuts)]


def without_punctuation(line: str) -> str:
    """Every Unicode punctuation mark becomes a word boundary."""
    return " ".join(line.translate(_punctuation_to_space()).split())


def _bare(word: str) -> str:
    return without_punctuation(word).lower() or word


@cache
def _punctuation_to_space() -> dict[int, str]:
    codes = range(sys.maxunicode + 1)
    return {code: " " for code in codes if unicodedata.category(chr(code)).startswith("P")}
