"""The features of the three variants, as int64 keys. Training and decoding share this code.

A key packs a template's number and up to three ids. If an id is ABSENT the key is negative, and
so belongs to no model.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from mt_torch.errors import InputError
from mt_torch.maxent.examples import BlockPairs
from mt_torch.syntax.annotation import ANNOTATIONS, annotate_spans
from mt_torch.syntax.trees import Trees
from mt_torch.tensors.ragged import Spans
from mt_torch.tensors.text import Text
from mt_torch.tensors.vocabulary import Vocabulary

_TEMPLATE_SHIFT = 56
_SHIFTS, _BITS = (0, 28, 42), (28, 14, 14)  # Only the first id may be a word's.

EDGES = ("left.first", "left.last", "right.first", "right.last")
NODES = ("left", "right", "parent")
_SOURCE_WORDS = ("source", "head_word", "first_word", "last_word")
_SYNTAX = {
    "head_word": ("head_word",),
    "head_tag": ("head_tag",),
    "relation": ("head_relation", "shape"),
    "category": ("category", "shape"),
    "pieces": ("category", "first_piece", "last_piece"),
    "start": ("previous_tag", "first_tag"),
    "end": ("last_tag", "next_tag"),
    "width": ("width", "shape"),
}


class Template(NamedTuple):
    group: str  # A side for boundary words; one of NODES, or "span" in the bracketing model.
    name: str
    parts: tuple[str, ...]


# Saved models depend on this order.
TEMPLATES = (
    *(Template(side, edge, (side,)) for side in ("source", "target") for edge in EDGES),
    *(Template(node, *item) for node in (*NODES, "span") for item in _SYNTAX.items()),
    *(Template("span", word, (word,)) for word in ("first_word", "last_word")),
)


@dataclass(frozen=True)
class Lexicon:
    """The vocabularies whose ids a model's keys hold."""

    source: Vocabulary
    target: Vocabulary
    labels: Vocabulary

    def __post_init__(self) -> None:
        if len(self.labels) > 1 << _BITS[1]:
            raise InputError(f"the trees have over {1 << _BITS[1]} distinct labels; use fewer tags")

    def spell(self, key: int) -> str:
        """A feature's name, such as `source.left.last=的`."""
        template = TEMPLATES[key >> _TEMPLATE_SHIFT]
        ids = ((key >> shift) % (1 << bits) for shift, bits in zip(_SHIFTS, _BITS, strict=True))
        words = (self._spell_part(*item) for item in zip(template.parts, ids, strict=False))
        return f"{template.group}.{template.name}={','.join(words)}"

    def _spell_part(self, part: str, number: int) -> str:
        vocabularies = {"target": self.target, **dict.fromkeys(_SOURCE_WORDS, self.source)}
        return str(number) if part == "width" else vocabularies.get(part, self.labels).words[number]


def boundary_keys(side: str, words: Iterable[Tensor]) -> Iterator[Tensor]:
    """One column of keys [N] for the lexicon's word ids [N] at each of the four EDGES."""
    for (number, _), ids in zip(_templates(side), words, strict=True):
        yield ids.long() | number << _TEMPLATE_SHIFT


def annotate(lexicon: Lexicon, trees: Trees, spans: Spans) -> dict[str, Tensor]:
    """The spans' ANNOTATIONS [N], in the lexicon's ids."""
    columns = dict(zip(ANNOTATIONS, annotate_spans(trees, *spans), strict=True))
    words = trees.words.vocabulary.ids_in(lexicon.source).to(spans.starts.device)
    labels = trees.labels.ids_in(lexicon.labels).to(spans.starts.device)
    for name in columns.keys() - {"width"}:
        columns[name] = (words if name in _SOURCE_WORDS else labels).index_select(0, columns[name])
    return columns


def syntax_keys(group: str, annotations: Mapping[str, Tensor]) -> Iterator[Tensor]:
    """One column of keys [N] per template, for spans in the role `group`."""
    for number, template in _templates(group):
        keys = annotations[template.parts[0]].long() | number << _TEMPLATE_SHIFT
        for part, shift in zip(template.parts[1:], _SHIFTS[1:], strict=False):
            keys |= annotations[part].long() << shift
        yield keys


def block_pair_keys(
    lexicon: Lexicon, source: Text, target: Text, pairs: BlockPairs, trees: Trees | None
) -> Iterator[Tensor]:
    """Columns of keys [N]: the boundary words, and given trees the annotations of LAR too."""
    start, gap, end = pairs.source.unbind(1)
    left_start, left_end, right_start, right_end = pairs.target.unbind(1)
    words = source.ids_in(lexicon.source).values
    yield from boundary_keys("source", _edge_words(words, start, gap, gap, end))
    words = target.ids_in(lexicon.target).values
    yield from boundary_keys(
        "target", _edge_words(words, left_start, left_end, right_start, right_end)
    )
    if trees is not None:
        for node, span in zip(NODES, ((start, gap), (gap, end), (start, end)), strict=True):
            yield from syntax_keys(node, annotate(lexicon, trees, Spans(pairs.sentences, *span)))


def _edge_words(words: Tensor, *edges: Tensor) -> Iterator[Tensor]:
    """The words at EDGES, from the start and end of the left block and then of the right."""
    for number, edge in enumerate(edges):
        yield torch.index_select(words, 0, edge - number % 2)


def _templates(group: str) -> list[tuple[int, Template]]:
    return [(number, item) for number, item in enumerate(TEMPLATES) if item.group == group]
