"""Finds every phrase pair that is consistent with the links (Koehn, Och and Marcu 2003)."""

from typing import NamedTuple

import torch
from torch import Tensor

from mt_torch.core.counting import group_keys
from mt_torch.core.kernels import Array, device_function, kernel
from mt_torch.core.progress import progress
from mt_torch.core.ragged import Ragged, offsets_of
from mt_torch.phrases.linked_corpus import BOUNDARY, LinkedCorpus, Side
from mt_torch.phrases.trie import TrieBuilder

# The columns of a box: where one occurrence of a phrase pair lies in the corpus.
SOURCE_START, SOURCE_STOP, TARGET_START, TARGET_STOP = range(4)


class Occurrences(NamedTuple):
    """P distinct phrase pairs, ordered by source and then by target."""

    trie_keys: Tensor  # of the source phrases
    sources: Tensor  # [P] int32 trie nodes
    targets: Tensor  # [P] int32 numbers, equal for equal phrases
    boxes: Ragged  # P rows of int32 [n, 4], in corpus order


def extract_pairs(corpus: LinkedCorpus, max_length: int) -> Occurrences:
    """Works through one source length at a time, which bounds the memory that sorts take."""
    with progress("Extracting phrase pairs", 4 * max_length) as advance:
        levels = []
        for length in range(1, max_length + 1):
            levels.append(_find_boxes(corpus, length, max_length))
            advance(1)
        trie_keys, sources = _number_phrases(corpus.source, [each[:, :2] for each in levels])
        advance(max_length)
        target_keys, targets = _number_phrases(corpus.target, [each[:, 2:] for each in levels])
        target_bits = (len(target_keys) + 1).bit_length()
        del target_keys
        advance(max_length)
        counts = []
        for level, boxes in enumerate(levels):
            groups = group_keys(sources[level].long() << target_bits | targets[level])
            first = groups.first
            sources[level], targets[level] = sources[level][first], targets[level][first]
            levels[level] = boxes.index_select(0, groups.order)
            counts.append(groups.counts.int())
            advance(1)
    by_pair = Ragged(torch.cat(levels), offsets_of(torch.cat(counts)))
    return Occurrences(trie_keys, torch.cat(sources), torch.cat(targets), by_pair)


def _find_boxes(corpus: LinkedCorpus, length: int, max_length: int) -> Tensor:
    """The boxes [n, 4] whose source side has `length` words."""
    words = corpus.source.words
    counts = torch.empty_like(words)
    _count_boxes(len(words), corpus, length, max_length, counts)
    offsets = offsets_of(counts)
    boxes = Ragged(words.new_empty((int(offsets[-1]), 4)), offsets)
    _fill_boxes(len(words), corpus, length, max_length, boxes)
    return boxes.values


def _number_phrases(side: Side, spans: list[Tensor]) -> tuple[Tensor, list[Tensor]]:
    """The trie of the phrases at spans [n, 2] of start and stop, and each span's int32 node."""
    words = side.words
    longest = torch.zeros_like(words)
    for each in spans:
        longest.scatter_reduce_(0, each[:, 0].long(), each[:, 1] - each[:, 0], "amax")
    trie = TrieBuilder(int(words.max()) + 1, words.device)
    # By length less one, and start.
    span_nodes = words.new_empty((int(longest.max()), len(words)))
    starts = torch.arange(len(words), device=words.device)
    nodes = torch.zeros_like(starts)
    for depth, row in enumerate(span_nodes):
        going_on = (longest[starts] > depth).nonzero().squeeze(1)
        starts = starts[going_on]
        nodes = trie.add_level(nodes[going_on], words[starts + depth])
        row[starts] = nodes.int()
    return trie.keys(), [span_nodes[each[:, 1] - each[:, 0] - 1, each[:, 0]] for each in spans]


@device_function
def _linked_range(links: Ragged, start: int, stop: int) -> tuple[int, int]:
    """The smallest range that holds all links of a span. It is empty if there are none."""
    lowest, highest = 1 << 31, -1
    for link in range(links.offsets[start], links.offsets[stop]):
        lowest, highest = min(lowest, links.values[link]), max(highest, links.values[link])
    return lowest, highest + 1


@device_function
def _target_bounds(
    corpus: LinkedCorpus, start: int, length: int, max_length: int
) -> tuple[int, int, int, int]:
    """The first and last possible start, then stop, of a source span's translations.

    The ranges are empty if it has none.
    """
    nothing = 0, -1, 0, -1
    for position in range(start, start + length):
        if corpus.source.words[position] == BOUNDARY:
            return nothing
    inner_start, inner_stop = _linked_range(corpus.source.links, start, start + length)
    if not 0 < inner_stop - inner_start <= max_length:
        return nothing
    # All links of the source span end in the target span, so equal counts mean that none crosses.
    here, there = corpus.source.links.offsets, corpus.target.links.offsets
    if here[start + length] - here[start] != there[inner_stop] - there[inner_start]:
        return nothing
    # Unaligned neighbours may join. Boundaries are linked, so they stop this.
    outer_start, outer_stop = inner_start, inner_stop
    while inner_stop - outer_start < max_length and there[outer_start - 1] == there[outer_start]:
        outer_start -= 1
    while outer_stop - inner_start < max_length and there[outer_stop] == there[outer_stop + 1]:
        outer_stop += 1
    return outer_start, inner_start, inner_stop, outer_stop


@kernel(grain=4096)
def _count_boxes(
    start: int, corpus: LinkedCorpus, length: int, max_length: int, counts: Array
) -> None:
    first, last, first_stop, last_stop = _target_bounds(corpus, start, length, max_length)
    count = 0
    for target_start in range(first, last + 1):
        count += min(last_stop, target_start + max_length) - first_stop + 1
    counts[start] = count


@kernel(grain=4096)
def _fill_boxes(
    start: int, corpus: LinkedCorpus, length: int, max_length: int, boxes: Ragged
) -> None:
    row = boxes.offsets[start]
    if row == boxes.offsets[start + 1]:
        return
    first, last, first_stop, last_stop = _target_bounds(corpus, start, length, max_length)
    for target_start in range(first, last + 1):
        for target_stop in range(first_stop, min(last_stop, target_start + max_length) + 1):
            boxes.values[row, SOURCE_START] = start
            boxes.values[row, SOURCE_STOP] = start + length
            boxes.values[row, TARGET_START] = target_start
            boxes.values[row, TARGET_STOP] = target_stop
            row += 1
