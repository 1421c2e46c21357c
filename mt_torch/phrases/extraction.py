"""Finds every phrase pair that is consistent with the links (Koehn, Och and Marcu 2003)."""

from typing import NamedTuple

import torch
from torch import Tensor

from mt_torch.jobs.progress import progress
from mt_torch.kernels.launch import Array, device_function, kernel
from mt_torch.phrases.linked_corpus import BOUNDARY, LinkedCorpus, Side
from mt_torch.phrases.trie import TrieBuilder
from mt_torch.tensors.ragged import Ragged, offsets_of
from mt_torch.tensors.sorting import group_keys

# The columns of a box: where one occurrence of a phrase pair lies in the corpus.
SOURCE_START, SOURCE_STOP, TARGET_START, TARGET_STOP = range(4)
_SAMPLE_STEP = 17


class Occurrences(NamedTuple):
    """P distinct phrase pairs, ordered by source and then by target."""

    trie_keys: Tensor  # of the source phrases
    sources: Tensor  # [P] int32 trie nodes
    targets: Tensor  # [P] int32 numbers, equal for equal phrases
    boxes: Ragged  # P rows of int32 [n, 4], in corpus order


def estimate_boxes(corpus: LinkedCorpus, max_length: int, word_count: int) -> Tensor:
    """About how many boxes begin with each source word, from a sample of positions: int64 [V]."""
    words = corpus.source.words
    starts = torch.arange(0, len(words), _SAMPLE_STEP, device=words.device)
    starts = starts[words[starts] != BOUNDARY]
    boxes = _box_counts(corpus, starts, max_length).sum(0) * _SAMPLE_STEP
    return boxes.new_zeros(word_count).index_add_(0, words[starts], boxes)


def extract_pairs(
    corpus: LinkedCorpus, max_length: int, first_word: int, stop_word: int
) -> Occurrences:
    """The pairs whose source begins with a word of this range.

    Works through one source length at a time, which bounds the memory that sorts take.
    """
    words = corpus.source.words
    with progress("Extracting phrase pairs", 4 * max_length) as advance:
        starts = ((words >= first_word) & (words < stop_word)).nonzero().squeeze(1)
        boxes, sizes = _find_boxes(corpus, starts, max_length)
        levels = boxes.split(sizes)
        del starts
        advance(max_length)
        trie_keys, sources = _number_phrases(corpus.source, [each[:, :2] for each in levels])
        advance(max_length)
        target_keys, targets = _number_phrases(corpus.target, [each[:, 2:] for each in levels])
        target_bits = (len(target_keys) + 1).bit_length()
        del target_keys
        advance(max_length)
        counts = []
        for level, unsorted in enumerate(levels):
            groups = group_keys(sources[level].long() << target_bits | targets[level])
            first = groups.first
            sources[level], targets[level] = sources[level][first], targets[level][first]
            unsorted.copy_(unsorted.index_select(0, groups.order))
            counts.append(groups.counts.int())
            advance(1)
    by_pair = Ragged(boxes, offsets_of(torch.cat(counts)))
    return Occurrences(trie_keys, torch.cat(sources), torch.cat(targets), by_pair)


def _box_counts(corpus: LinkedCorpus, starts: Tensor, max_length: int) -> Tensor:
    """How many boxes there are of each source length at each start [S]: int32 [L, S]."""
    counts = corpus.source.words.new_empty((max_length, len(starts)))
    _count_boxes(len(starts), corpus, starts, counts)
    return counts


def _find_boxes(corpus: LinkedCorpus, starts: Tensor, max_length: int) -> tuple[Tensor, list[int]]:
    """The boxes [n, 4] by source length and then by start, and the number of each length."""
    counts = _box_counts(corpus, starts, max_length)
    offsets = offsets_of(counts.view(-1))
    boxes = Ragged(counts.new_empty((int(offsets[-1]), 4)), offsets)
    _fill_boxes(len(starts), corpus, starts, max_length, boxes)
    return boxes.values, counts.sum(1, dtype=torch.int32).tolist()


def _number_phrases(side: Side, spans: list[Tensor]) -> tuple[Tensor, list[Tensor]]:
    """The trie of the phrases at spans [n, 2] of start and stop, and each span's int32 node."""
    words = side.words
    by_position = torch.zeros_like(words)
    for each in spans:
        by_position.scatter_reduce_(0, each[:, 0].long(), each[:, 1] - each[:, 0], "amax")
    starts = by_position.nonzero().squeeze(1)
    longest = by_position[starts]
    places = torch.arange(len(starts), device=words.device)
    place_of = by_position.scatter_(0, starts, places.int())
    trie = TrieBuilder(int(words.max()) + 1, words.device)
    span_nodes = words.new_empty((len(spans), len(starts)))  # by length less one, and place
    nodes = torch.zeros_like(places)
    for depth, row in enumerate(span_nodes):
        going_on = (longest[places] > depth).nonzero().squeeze(1)
        places = places[going_on]
        nodes = trie.add_level(nodes[going_on], words[starts[places] + depth])
        row[places] = nodes.int()
    numbers = [span_nodes[each[:, 1] - each[:, 0] - 1, place_of[each[:, 0]]] for each in spans]
    return trie.keys(), numbers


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


@kernel(grain=1024)
def _count_boxes(lane: int, corpus: LinkedCorpus, starts: Array, counts: Array) -> None:
    max_length = len(counts)
    for length in range(1, max_length + 1):
        first, last, first_stop, last_stop = _target_bounds(
            corpus, starts[lane], length, max_length
        )
        count = 0
        for target_start in range(first, last + 1):
            count += min(last_stop, target_start + max_length) - first_stop + 1
        counts[length - 1, lane] = count


@kernel(grain=1024)
def _fill_boxes(
    lane: int, corpus: LinkedCorpus, starts: Array, max_length: int, boxes: Ragged
) -> None:
    start = starts[lane]
    for length in range(1, max_length + 1):
        cell = (length - 1) * len(starts) + lane
        row = boxes.offsets[cell]
        if row == boxes.offsets[cell + 1]:
            continue
        first, last, first_stop, last_stop = _target_bounds(corpus, start, length, max_length)
        for target_start in range(first, last + 1):
            for target_stop in range(first_stop, min(last_stop, target_start + max_length) + 1):
                boxes.values[row, SOURCE_START] = start
                boxes.values[row, SOURCE_STOP] = start + length
                boxes.values[row, TARGET_START] = target_start
                boxes.values[row, TARGET_STOP] = target_stop
                row += 1
