"""Sums up the occurrences of each phrase pair: counts, orientations, links and lexical weights."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

import torch
from torch import Tensor

from mt_torch.errors import InputError
from mt_torch.jobs.parts import ONE_PROCESS, Job, Task, Tensors
from mt_torch.kernels.launch import Array, device_function, kernel
from mt_torch.phrases.extraction import (
    SOURCE_START,
    SOURCE_STOP,
    TARGET_START,
    TARGET_STOP,
    estimate_boxes,
    extract_pairs,
)
from mt_torch.phrases.linked_corpus import LinkedCorpus, Side, link_corpus
from mt_torch.phrases.word_translations import WordTranslations
from mt_torch.tensors.hashing import hash_rows
from mt_torch.tensors.ragged import Ragged, offsets_of
from mt_torch.tensors.text import Text
from mt_torch.tensors.vocabulary import Vocabulary, number_by_first_occurrence

_BOX_BYTES = 110  # What an occurrence takes at the peak of counting or scoring.


class PairPart(NamedTuple):
    """All P pairs of some source phrases. Counts are sums over the alignments."""

    trie_keys: Tensor
    sources: Tensor  # [P] int32 trie nodes, ascending
    targets: Tensor  # [P] int32 numbers, equal for equal phrases of this part
    target_starts: Tensor  # [P] int32 places among the statistics' target words
    target_sizes: Tensor  # [P] uint8
    links: Tensor  # [P] int32: each pair's row among the part's distinct ones, which follow
    link_points: Tensor
    link_offsets: Tensor
    counts: Tensor  # [P] int32
    orientations: Tensor  # [2, 2, P] int32 counts: backward or forward, monotone or swap
    lexical_weights: Tensor  # [2, P] float32 natural logs: lex(f|e), lex(e|f)

    def to(self, device: torch.device) -> "PairPart":
        return PairPart._make(field.to(device) for field in self)


@dataclass(frozen=True)
class PairStatistics:
    """All that scoring needs. Each part has the sources that begin with one range of words."""

    source_vocabulary: Vocabulary
    target_vocabulary: Vocabulary
    target_words: Tensor  # [N] int32: the corpus, of which each target phrase is a slice
    alignment_count: int
    parts: Sequence[PairPart]  # on the device, or else in the task's files
    task: Task
    device: torch.device


def count_phrase_pairs(
    source: Text,
    target: Text,
    alignments: Sequence[Ragged],
    max_length: int,
    job: Job = ONE_PROCESS,
) -> PairStatistics:
    """Extract the pairs of one corpus under one or more alignments, on the text's device."""
    corpus = link_corpus(source, target, alignments)
    token_weights = WordTranslations.count(corpus).token_weights(corpus)
    costs = estimate_boxes(corpus, max_length, len(source.vocabulary)) * _BOX_BYTES
    inputs = [*source.ids, *target.ids, *chain(*alignments)]
    laid_out = [*token_weights, *chain(*((side.words, *side.links) for side in corpus))]
    held = sum(tensor.nbytes for tensor in inputs + laid_out)
    task = job.task("phrase pairs", [*inputs, max_length], held + int(costs.sum()))

    words = corpus.target.words[: len(corpus.target.words[1:]) // len(alignments)]  # one copy

    def count(first_words: tuple[int, int]) -> Tensors:
        part = _count_part(corpus, token_weights, max_length, first_words)
        part.target_starts.remainder_(len(words))
        return part._asdict()

    results = task.map("phrase pairs", count, task.split(costs, held))
    parts = [PairPart(**result) for result in results if len(result["counts"])]
    if not parts:
        raise InputError(
            f"no phrase pair of up to {max_length} words agrees with the alignment; "
            "check that it has links and belongs to this corpus"
        )
    vocabularies = source.vocabulary, target.vocabulary
    return PairStatistics(*vocabularies, words, len(alignments), parts, task, source.device)


def _count_part(
    corpus: LinkedCorpus,
    token_weights: tuple[Tensor, Tensor],
    max_length: int,
    first_words: tuple[int, int],
) -> PairPart:
    trie_keys, sources, targets, boxes = extract_pairs(corpus, max_length, *first_words)
    pairs, counts = len(sources), boxes.lengths.int()
    orientations = counts.new_empty((2, 2, pairs))
    lexical_weights = token_weights[0].new_empty((2, pairs))
    typical = counts.new_empty((4, pairs))
    _sum_up(pairs, corpus, token_weights, boxes, orientations, lexical_weights, typical)
    del boxes
    source_starts, target_starts, target_lengths, link_counts = typical
    offsets = offsets_of(link_counts)
    links = Ragged(counts.new_empty((int(offsets[-1]), 2), dtype=torch.uint8), offsets)
    _copy_links(pairs, corpus.target.links, source_starts, target_starts, links)
    slices = target_starts.clone(), target_lengths.to(torch.uint8)
    numbers, distinct = number_links(links)
    sums = counts, orientations, lexical_weights
    return PairPart(trie_keys, sources, targets, *slices, numbers, *distinct, *sums)


def number_links(links: Ragged) -> tuple[Tensor, Ragged]:
    """Each row's int32 number among the distinct rows, and those in an order of their own."""
    points = links.with_values(links.values.view(torch.int16).view(-1).int())
    rows = torch.arange(links.row_count, device=links.device)
    hashes = hash_rows(points, rows, torch.full_like(rows, -1))
    firsts, numbers = number_by_first_occurrence(hashes)
    order = hashes[firsts].argsort()
    return order.argsort().int().index_select(0, numbers), links.select(firsts[order])


@kernel(grain=1024)
def _sum_up(
    pair: int,
    corpus: LinkedCorpus,
    token_weights: tuple[Array, Array],
    occurrences: Ragged,
    orientations: Array,
    lexical_weights: Array,
    typical: Array,
) -> None:
    """`typical` gets the two starts, target length and link count of the occurrence to copy."""
    boxes = occurrences.values
    first, stop = occurrences.offsets[pair], occurrences.offsets[pair + 1]
    for direction in range(2):
        monotone, swap = 0, 0
        for box in range(first, stop):
            neighbour = boxes[box, TARGET_STOP] if direction else boxes[box, TARGET_START] - 1
            left = _is_linked(corpus.target, neighbour, boxes[box, SOURCE_START] - 1)
            right = _is_linked(corpus.target, neighbour, boxes[box, SOURCE_STOP])
            if left != right:
                monotone += right if direction else left
                swap += left if direction else right
        orientations[direction, 0, pair], orientations[direction, 1, pair] = monotone, swap
    by_source, by_target = _most_frequent_links(corpus, boxes, first, stop)
    lexical_weights[0, pair] = _sum_span(token_weights[0], boxes, by_source, SOURCE_START)
    lexical_weights[1, pair] = _sum_span(token_weights[1], boxes, by_target, TARGET_START)
    start, stop = boxes[by_target, TARGET_START], boxes[by_target, TARGET_STOP]
    typical[0, pair] = boxes[by_target, SOURCE_START]
    typical[1, pair] = start
    typical[2, pair] = stop - start
    typical[3, pair] = corpus.target.links.offsets[stop] - corpus.target.links.offsets[start]


@device_function
def _is_linked(side: Side, position: int, other_position: int) -> bool:
    found = False
    for link in range(side.links.offsets[position], side.links.offsets[position + 1]):
        found |= side.links.values[link] == other_position
    return found


@device_function
def _sum_span(values: Array, boxes: Array, box: int, column: int) -> float:
    total = 0.0
    for position in range(boxes[box, column], boxes[box, column + 1]):
        total += values[position]
    return total


@device_function
def _most_frequent_links(
    corpus: LinkedCorpus, boxes: Array, first: int, stop: int
) -> tuple[int, int]:
    """Two boxes with the most frequent links: Moses breaks ties once from each side.

    It reorders the boxes, gathering those that equal the first of the rest, again and again.
    """
    by_source, by_target, best_count = first, first, 0
    while stop - first >= max(best_count, 1):
        rest = first + 1
        for box in range(first + 1, stop):
            if _compare_links(corpus.source.links, boxes, first, box, SOURCE_START) == 0:
                for edge in range(4):
                    boxes[rest, edge], boxes[box, edge] = boxes[box, edge], boxes[rest, edge]
                rest += 1
        if rest - first > best_count:
            by_source, by_target, best_count = first, first, rest - first
        elif rest - first == best_count:
            if _compare_links(corpus.source.links, boxes, first, by_source, SOURCE_START) > 0:
                by_source = first
            if _compare_links(corpus.target.links, boxes, first, by_target, TARGET_START) > 0:
                by_target = first
        first = rest
    return by_source, by_target


@device_function
def _compare_links(links: Ragged, boxes: Array, one: int, other: int, column: int) -> int:
    """Compare two boxes of one pair as lists, by word, of lists of linked positions."""
    far_column = TARGET_START - column
    shift = boxes[other, column] - boxes[one, column]
    far_shift = boxes[other, far_column] - boxes[one, far_column]
    for position in range(boxes[one, column], boxes[one, column + 1]):
        mine, theirs = links.offsets[position], links.offsets[position + shift]
        my_count = links.offsets[position + 1] - mine
        their_count = links.offsets[position + shift + 1] - theirs
        for link in range(min(my_count, their_count)):
            difference = links.values[mine + link] + far_shift - links.values[theirs + link]
            if difference != 0:
                return difference
        if my_count != their_count:
            return my_count - their_count
    return 0


@kernel(grain=4096)
def _copy_links(
    pair: int, target_links: Ragged, source_starts: Array, target_starts: Array, links: Ragged
) -> None:
    """Lists them by target position, as Moses does."""
    position = target_starts[pair]
    link = target_links.offsets[position]
    for row in range(links.offsets[pair], links.offsets[pair + 1]):
        while target_links.offsets[position + 1] <= link:
            position += 1
        links.values[row, 0] = target_links.values[link] - source_starts[pair]
        links.values[row, 1] = position - target_starts[pair]
        link += 1
