"""The phrases that made a translation, and a drawing of them."""

import re
import unicodedata
from collections.abc import Sequence
from html import escape
from itertools import accumulate
from typing import NamedTuple

import torch

from mt_torch.experiment.systems import Output

_FONT_SIZE, _PADDING, _GAP, _HEIGHT, _SOURCE_TOP, _TARGET_TOP = 15, 16, 6, 30, 6, 96
_COLOURS = ("#1f77b4", "#d9730d", "#2a9d3f", "#c9353b", "#8a5cc2", "#0e9aa7", "#b5539c", "#7d7d1c")
_NOT_IN_XML = re.compile("[\x00-\x1f\ufffe\uffff]")
_READABLE_TOKENS = range(6, 15)


class Phrase(NamedTuple):
    """Phrases come in the translation's order."""

    place: int  # among the source's phrases
    source: str
    target: str


def choose_samples(output: Output, count: int) -> list[int]:
    """Sentences of a readable length, evenly spread and chosen without regard to their quality."""
    lengths = [len(line.split()) for line in output.corpus.target]
    found = [number for number, line in enumerate(output.tokens) if line]
    found = [number for number in found if lengths[number] in _READABLE_TOKENS] or found
    return found[:: max(len(found) // count, 1)][:count]


def trace_phrases(
    output: Output, numbers: Sequence[int], device: torch.device
) -> list[list[Phrase]]:
    """Decode these sentences again. The source is in the tokens that the decoder chose."""
    from mt_torch.decode.settings import ListSettings

    assert output.system is not None
    translator, lattices = output.system.load(device), output.lattices
    lists, traced = ListSettings(1, segmentation=True, source_paths=True), []
    for number in numbers:
        one = (
            [output.corpus.source[number]]
            if lattices is None
            else lattices.slice(number, number + 1)
        )
        (chunk,) = translator.chunks(one)
        best = translator.decode_lists(chunk.inputs, lists, output.beam)
        assert best.segmentation is not None and best.source_paths is not None
        arcs, spellings = chunk.inputs.lattices.arcs(), chunk.inputs.lattices.vocabulary.words
        words = [spellings[word] if word >= 0 else "" for word in arcs.words.tolist()]
        edges = list(zip(arcs.starts.tolist(), arcs.ends.tolist(), words, strict=True))
        spans, target = best.segmentation.values.tolist(), best.best()[0].split(" ")
        order, path, sources = sorted(spans), best.source_paths.lines()[0].split(" "), []
        for start, stop, _, _ in order:
            length = _words_between(edges, start, stop, path)
            sources.append(" ".join(path[:length]))
            del path[:length]
        places = map(order.index, spans)
        traced.append(
            [
                Phrase(place, sources[place], " ".join(target[span[2] : span[3]]))
                for place, span in zip(places, spans, strict=True)
            ]
        )
    return traced


def _words_between(
    edges: list[tuple[int, int, str]], start: int, stop: int, path: list[str]
) -> int:
    """How many of the path's next words lead from one node of the lattice to another."""
    nodes = {start}
    for length, word in enumerate(path):
        for first, last, spelling in edges:  # In the order of their first nodes.
            if first in nodes and not spelling:
                nodes.add(last)
        if length and stop in nodes:
            return length
        nodes = {last for first, last, spelling in edges if first in nodes and spelling == word}
    return len(path)


def draw_phrases(phrases: Sequence[Phrase]) -> str:
    """An SVG of the source above the translation, each in its own direction of writing."""
    ordered = sorted(phrases)
    sides = [phrase.source for phrase in ordered], [phrase.target for phrase in phrases]
    width = max(sum(_width(text) + _GAP for text in side) for side in sides) + _GAP
    sources, targets = (_centres(side, width) for side in sides)
    shapes = []
    for phrase, target in zip(phrases, targets, strict=True):
        source, colour = sources[phrase.place], _COLOURS[phrase.place % len(_COLOURS)]
        top, middle = _SOURCE_TOP + _HEIGHT, (_SOURCE_TOP + _HEIGHT + _TARGET_TOP) // 2
        curve = f"M{source} {top}C{source} {middle} {target} {middle} {target} {_TARGET_TOP}"
        shapes += [
            f'<path d="{curve}" fill="none" stroke="{colour}" stroke-width="1.6"/>',
            _box(phrase.source, source, _SOURCE_TOP, colour, _direction(sides[0])),
            _box(phrase.target, target, _TARGET_TOP, colour, _direction(sides[1])),
        ]
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" '
        f'height="{_TARGET_TOP + _HEIGHT + _GAP}" font-family="sans-serif" '
        f'font-size="{_FONT_SIZE}" text-anchor="middle">'
        f'<rect width="100%" height="100%" fill="#fff"/>{"".join(shapes)}</svg>'
    )


def _direction(texts: Sequence[str]) -> str:
    kinds = [unicodedata.bidirectional(letter) for letter in "".join(texts)]
    return "rtl" if kinds.count("R") + kinds.count("AL") > kinds.count("L") else "ltr"


def _width(text: str) -> int:
    """A generous guess, since the reader's font is not known."""
    ems = sum(1.05 if unicodedata.east_asian_width(letter) in "WF" else 0.58 for letter in text)
    return round(ems * _FONT_SIZE) + _PADDING


def _centres(texts: Sequence[str], width: int) -> list[int]:
    sizes = [_width(text) + _GAP for text in texts]
    margin = (width - sum(sizes)) // 2
    centres = [margin + end - size // 2 for end, size in zip(accumulate(sizes), sizes, strict=True)]
    return [width - centre for centre in centres] if _direction(texts) == "rtl" else centres


def _box(text: str, centre: int, top: int, colour: str, direction: str) -> str:
    width = _width(text)
    return (
        f'<rect x="{centre - width // 2}" y="{top}" width="{width}" height="{_HEIGHT}" rx="6" '
        f'fill="{colour}" fill-opacity=".13" stroke="{colour}"/>'
        f'<text x="{centre}" y="{top + 20}" direction="{direction}" unicode-bidi="embed">'
        f"{escape(_NOT_IN_XML.sub(' ', text))}</text>"
    )
