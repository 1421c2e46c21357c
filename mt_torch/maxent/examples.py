"""Reordering and bracketing examples from word-aligned text.

A block is a source span and a target span that share links and have none leaving them. Positions
here count through the whole corpus, and a span's end is one past its last word.
"""

from collections.abc import Iterator
from os import PathLike
from typing import NamedTuple

import torch
from torch import Tensor

from mt_torch.align.links import parse_links
from mt_torch.corpus.arguments import TextLike
from mt_torch.corpus.parallel import require_parallel
from mt_torch.corpus.tokenized import as_text
from mt_torch.errors import InputError, StrPath
from mt_torch.kernels.devices import CPU, Device
from mt_torch.kernels.launch import Array, device_function, kernel
from mt_torch.maxent.settings import ExampleSettings
from mt_torch.syntax.reading import read_trees
from mt_torch.syntax.trees import Trees
from mt_torch.tensors.hashing import mix
from mt_torch.tensors.ragged import Ragged, Spans, list_spans, offsets_of
from mt_torch.tensors.text import Text

ORDERS = ("straight", "inverted")
BRACKETINGS = ("unbracketable", "bracketable")
_UNLINKED = 1 << 62
_SPELLED_AT_ONCE = 1 << 16


class AlignedCorpus(NamedTuple):
    source: Text
    target: Text
    links: Ragged
    trees: Trees | None = None

    @staticmethod
    def gather(
        source: Text | TextLike,
        target: Text | TextLike,
        alignment: Ragged | TextLike,
        trees: Trees | StrPath | None = None,
        device: Device = CPU,
        head_rules: StrPath | None = None,
    ) -> "AlignedCorpus":
        """Each part is a file's name, tokenized lines, or already tensors."""
        names = _name(source, "the source"), _name(target, "the target")
        sides = as_text(source, names[0]).to(device), as_text(target, names[1]).to(device)
        require_parallel(names[0], len(sides[0]), names[1], len(sides[1]))
        if not isinstance(alignment, Ragged):
            name = _name(alignment, "the alignment")
            alignment = parse_links(as_text(alignment, name), *sides, name)
        require_parallel(names[0], len(sides[0]), "the alignment", alignment.row_count)
        if isinstance(trees, str | PathLike):
            trees = read_trees(trees, sides[0], head_rules)
        elif trees is not None:
            trees = trees.to(device)
            if not trees.words.ids.offsets.equal(sides[0].ids.offsets):
                raise InputError("the trees belong to another text than the source")
        return AlignedCorpus(*sides, alignment.to(device), trees)

    def batches(self, size: int) -> Iterator["AlignedCorpus"]:
        for rows in torch.arange(len(self.source), device=self.source.device).split(size):
            yield AlignedCorpus._make(None if part is None else part.select(rows) for part in self)


def _name(text: object, otherwise: str) -> str:
    return str(text) if isinstance(text, str | PathLike) else otherwise


class BlockPairs(NamedTuple):
    """Blocks that are neighbours on both sides. Left and right refer to the source."""

    sentences: Array  # [N] int64
    source: Array  # [N, 3] int64: the left block's start, the gap, and the right block's end
    target: Array  # [N, 4] int64: start and end of the left block, then of the right block
    labels: Array = None  # [N] int64 positions in ORDERS
    weights: Array = None  # [N] float32


class _Links(NamedTuple):
    """An alignment, arranged to test a growing source span in constant time. All are int64."""

    sentences: Array  # [S] of each source word
    source_offsets: Array
    target_offsets: Array
    low: Array  # [S] the first target word linked to each source word, or _UNLINKED
    high: Array  # [S] one past the last, or 0
    source_before: Array  # [S + 1] how many links lie before each source position
    target_before: Array  # [T + 1] the same for the target


def extract_block_pairs(
    source: Text, target: Text, links: Ragged, settings: ExampleSettings
) -> BlockPairs:
    """Find straight and inverted neighbours (Xiong et al. 2006), ordered by their gap."""
    index, gaps = _index_links(source, target, links), len(source.ids.values)
    found = torch.zeros(gaps, dtype=torch.int64, device=source.device)
    _pair_blocks(gaps, index, settings.window, found, offsets_of(found), _allocate(found, 0))
    offsets = offsets_of(found.clamp(max=settings.per_gap) if settings.per_gap else found)
    pairs = _allocate(found, int(offsets[-1]))
    _pair_blocks(gaps, index, settings.window, found, offsets, pairs)
    if not settings.per_gap:
        pairs.weights.fill_(1)
    return pairs


def extract_bracketings(
    source: Text, target: Text, links: Ragged, window: int
) -> tuple[Spans, Tensor]:
    """Linked source spans of two words or more, and their int64 positions in BRACKETINGS.

    A span is bracketable if it stays contiguous in translation (Xiong et al. 2009).
    """
    index, spans = _index_links(source, target, links), list_spans(source.ids, 2, window)
    is_linked = index.source_before[spans.ends] > index.source_before[spans.starts]
    spans = Spans(*(field[is_linked] for field in spans))
    labels = torch.empty_like(spans.starts)
    _label_spans(len(labels), index, spans.starts, spans.ends, labels)
    return spans, labels


def spell_blocks(source: Text, target: Text, pairs: BlockPairs) -> Iterator[tuple[str, ...]]:
    """Of each pair, the left block's source and target phrase and then the right block's."""
    edges = pairs.source[:, :2], pairs.target[:, :2], pairs.source[:, 1:], pairs.target[:, 2:]
    for spans in zip(*(edge.split(_SPELLED_AT_ONCE) for edge in edges), strict=True):
        phrases = (
            text.vocabulary.decode(
                Ragged.from_slices(text.ids.values, span[:, 0], span.diff()[:, 0])
            )
            for text, span in zip((source, target) * 2, spans, strict=True)
        )
        yield from zip(*phrases, strict=True)


def _index_links(source: Text, target: Text, links: Ragged) -> _Links:
    rows, sentences = links.row_ids(), source.ids.row_ids()
    sources = links.values[:, 0] + source.ids.offsets[rows]
    targets = links.values[:, 1] + target.ids.offsets[rows]
    return _Links(
        sentences,
        source.ids.offsets,
        target.ids.offsets,
        torch.full_like(sentences, _UNLINKED).scatter_reduce_(0, sources, targets, "amin"),
        torch.zeros_like(sentences).scatter_reduce_(0, sources, targets + 1, "amax"),
        offsets_of(torch.bincount(sources, minlength=len(sentences))),
        offsets_of(torch.bincount(targets, minlength=len(target.ids.values))),
    )


def _allocate(like: Tensor, count: int) -> BlockPairs:
    fields = (like.new_empty(shape) for shape in (count, (count, 3), (count, 4), count))
    return BlockPairs._make([*fields, like.new_empty(count, dtype=torch.float32)])


@device_function
def _is_block(links: _Links, start: int, end: int, low: int, high: int) -> bool:
    count = links.source_before[end] - links.source_before[start]
    return count > 0 and count == links.target_before[high] - links.target_before[low]


@device_function
def _cut_unlinked(links: _Links, sentence: int, edge: int, seed: int) -> int:
    """Move a block's target edge within the run of unlinked words that it touches.

    The decoder's phrases split such a run anywhere, so a hash picks the place. A run at either
    end of the sentence has only one block to go to.
    """
    start, end = links.target_offsets[sentence], links.target_offsets[sentence + 1]
    first, last = edge, edge
    while first > start and links.target_before[first - 1] == links.target_before[edge]:
        first -= 1
    while last < end and links.target_before[last + 1] == links.target_before[edge]:
        last += 1
    if first == last:
        return edge
    if first == start:
        return first
    if last == end:
        return last
    return first + (mix(seed, first - start) & 0xFFFFFF) % (last - first + 1)


@kernel(grain=512)
def _pair_blocks(
    gap: int, links: _Links, window: int, found: Array, offsets: Array, pairs: BlockPairs
) -> None:
    """Count a gap's pairs into `found`. Given room as well, write an even sample of them."""
    sentence, before = links.sentences[gap], links.target_before
    first, last = links.source_offsets[sentence], links.source_offsets[sentence + 1]
    room, seen, written = offsets[gap + 1] - offsets[gap], 0, 0
    left_low, left_high = _UNLINKED, 0
    for start in range(gap - 1, max(first, gap + 1 - window) - 1, -1):
        left_low, left_high = min(left_low, links.low[start]), max(left_high, links.high[start])
        if not _is_block(links, start, gap, left_low, left_high):
            continue
        low, high = _UNLINKED, 0
        for end in range(gap + 1, min(last, start + window) + 1):
            low, high = min(low, links.low[end - 1]), max(high, links.high[end - 1])
            if not _is_block(links, gap, end, low, high):
                continue
            inverted = before[high] == before[left_low]
            if not inverted and before[left_high] != before[low]:
                continue
            seen += 1
            if written == room or 2 * seen * room <= (2 * written + 1) * found[gap]:
                continue
            row, seed = offsets[gap] + written, mix(gap - start, (end - gap) << 8)
            written += 1
            pairs.sentences[row], pairs.labels[row] = sentence, inverted
            pairs.weights[row] = 1 / room
            for column, edge in enumerate((start, gap, end)):
                pairs.source[row, column] = edge
            for column, edge in enumerate((left_low, left_high, low, high)):
                pairs.target[row, column] = _cut_unlinked(links, sentence, edge, seed)
    found[gap] = seen


@kernel(grain=8192)
def _label_spans(span: int, links: _Links, starts: Array, ends: Array, labels: Array) -> None:
    low, high = _UNLINKED, 0
    for word in range(starts[span], ends[span]):
        low, high = min(low, links.low[word]), max(high, links.high[word])
    labels[span] = _is_block(links, starts[span], ends[span], low, high)
