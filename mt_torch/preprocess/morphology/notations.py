"""What the language-independent steps need to know about each kind of analysis."""

import re
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from mt_torch.errors import InputError
from mt_torch.preprocess.arabic.clitics import possible_roots, split_arabic, without_clitic
from mt_torch.preprocess.languages import base_language
from mt_torch.preprocess.turkish.schemes import bare_root, parse_analysis, split_turkish

_MARKED_CUT = re.compile(r"(?<=[^+])(\+\+?)(?=[^+])")
_SAMPLE_LINES = 200


class Notation(NamedTuple):
    split: Callable[[str, str], list[str]]  # an analysis under a scheme
    plain: Callable[[str], str]  # a segment as it may be copied to the translation, or ""
    roots: Callable[[str], Iterable[str]]  # Segments that share one may stand in for each other.
    pieces: Callable[[str], Sequence[str]]  # what their distance is measured in


def split_marked(analysis: str, scheme: str) -> list[str]:
    """`coarse` cuts at `+`, and `fine` also at `++`: `un++kind+ness`."""
    marks = {"words": (), "coarse": ("+",), "fine": ("+", "++")}[scheme]
    return _MARKED_CUT.sub(lambda cut: " " if cut[0] in marks else "", analysis).split(" ")


NOTATIONS = {
    "turkish": Notation(
        split_turkish,
        bare_root,
        lambda segment: filter(None, [bare_root(segment)]),
        lambda segment: ["", *parse_analysis(segment)[1]],
    ),
    "arabic": Notation(split_arabic, without_clitic, possible_roots, str),
    "marked": Notation(split_marked, str, lambda segment: (), str),
}


def check_notation(lines: Sequence[str], language: str, analysed: bool) -> None:
    """Refuse a Turkish text that is plainly not what the user said it was."""
    if base_language(language) != "tr":
        return
    words = [word for line in lines[:_SAMPLE_LINES] for word in line.split()]
    tagged = sum(bool(parse_analysis(word)[1]) for word in words)
    if analysed and words and not tagged:
        raise InputError("the text has no tags such as oda+Noun+A3sg; leave out --analysed")
    if not analysed and 2 * tagged > len(words):
        raise InputError("the text is already in Oflazer's notation; add --analysed")
