"""Word classes by exchange clustering (Kneser and Ney 1993), the criterion of `mkcls`.

It maximizes the likelihood of a class bigram model: with N for counts and f(n) = n log n,

    sum over classes c, d of f(N(c, d))  -  2 * sum over classes c of f(N(c))

Words choose their best class a few at a time, against the same counts. They are so few that their
choices seldom interact. Shapes: V words and K classes; the sentence boundary is word V and class K.
"""

import math
import threading
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor

from mt_torch.corpus.lines import write_lines
from mt_torch.errors import InputError, StrPath
from mt_torch.jobs.progress import progress
from mt_torch.kernels.intrinsics import atomic_add
from mt_torch.kernels.launch import Array, device_function, kernel
from mt_torch.lm import estimation, kneser_ney
from mt_torch.lm.model import NGramModel
from mt_torch.tensors.ragged import Ragged, between_boundaries, offsets_of
from mt_torch.tensors.sorting import group_keys
from mt_torch.tensors.text import Text
from mt_torch.tensors.vocabulary import Vocabulary

MAX_CLASSES = 2000
_BATCHES = 256  # A batch holds at most this share of the tokens, and of the words.
_TABLE_SIZE = 1 << 16
_LEAST_GAIN = 1e-6


class _Corpus(NamedTuple):
    words: Array  # [W] int64: the words that occur, the most frequent first
    counts: Array  # [V] int64
    # 2 (V + 1) rows of int64 (neighbour, count): each word's followers, then its predecessors
    neighbours: Ragged
    table: Array  # float64 f(n) for small n


class _Clustering(NamedTuple):
    classes: Array  # [V + 1] int64
    choices: Array  # [V + 1] int64: the same, after this batch
    totals: Array  # [K + 1] int64
    pairs: Array  # [2 (K + 1)²] int64 counts by side, neighbour's class and own class


def cluster_words(text: Text, classes: int = 100, iterations: int = 10) -> Tensor:
    """The class of each word of the vocabulary, from 0: int64 [V]. It involves no randomness."""
    if not 1 <= classes <= MAX_CLASSES or iterations < 1:
        raise InputError(f"clustering needs 1 to {MAX_CLASSES} classes, and at least 1 iteration")
    corpus = _count_bigrams(text)
    state = _start(corpus, classes)
    bounds = _batch_bounds(corpus.counts[corpus.words])
    width = max((stop - first for first, stop in pairwise(bounds)), default=0)
    own_counts = state.pairs.new_empty((width, 2, classes + 1))
    choose = _choose.bind(corpus, state, own_counts, corpus.table.new_empty((width, classes)))
    recount, commit = _recount.bind(corpus, state), _commit.bind(corpus, state)
    with progress("Clustering words", iterations) as advance:
        for _ in range(iterations):
            before = state.classes.clone()
            for first, stop in pairwise(bounds):
                for step in (choose, recount, commit):
                    step(stop - first, first)
            advance(1)
            if before.equal(state.classes):
                break
    return state.classes[:-1]


def write_classes(path: StrPath, text: Text, classes: Tensor) -> None:
    """One line per word, in sorted order: the word, a tab and its class."""
    rows = sorted(zip(text.vocabulary.words, classes.tolist(), strict=True))
    write_lines(path, (f"{word}\t{number}" for word, number in rows))


def _count_bigrams(text: Text) -> _Corpus:
    size, ids = len(text.vocabulary) + 1, text.ids
    stream = between_boundaries(ids, size - 1)[0].long()
    keys = stream[:-1] * size + stream[1:]
    bigrams = group_keys(keys[keys != size * size - 1])  # Empty sentences are skipped.
    left, right = bigrams.keys // size, bigrams.keys % size
    rows = torch.cat([left, right + size])
    values = torch.stack([torch.cat([right, left]), bigrams.counts.repeat(2)], 1)
    neighbours = Ragged(
        values[group_keys(rows).order], offsets_of(rows.bincount(minlength=2 * size))
    )
    counts = ids.values.bincount(minlength=size - 1)
    words = counts.argsort(descending=True, stable=True)[: int(counts.count_nonzero())]
    small = torch.arange(_TABLE_SIZE, dtype=torch.float64, device=ids.device)
    return _Corpus(words, counts, neighbours, small.xlogy(small))


def _start(corpus: _Corpus, classes: int) -> _Clustering:
    """The most frequent words get a class each, and all others share the last."""
    size, width = len(corpus.counts) + 1, classes + 1
    assigned = corpus.words.new_full((size,), classes - 1)
    ranks = torch.arange(len(corpus.words), device=assigned.device)
    assigned[corpus.words] = ranks.clamp_(max=classes - 1)
    assigned[-1] = classes
    rows, (others, counts) = corpus.neighbours.row_ids(), corpus.neighbours.values.T
    cells = (rows // size * width + assigned[others]) * width + assigned[rows % size]
    pairs = assigned.new_zeros(2 * width * width).index_add_(0, cells, counts)
    totals = assigned.new_zeros(width).index_add_(0, assigned[:-1], corpus.counts)
    return _Clustering(assigned, assigned.clone(), totals, pairs)


def _batch_bounds(counts: Tensor) -> list[int]:
    ranks = torch.arange(len(counts), device=counts.device)
    by_tokens = offsets_of(counts)[:-1] * _BATCHES // counts.sum().clamp(min=1)
    batches = by_tokens + ranks * _BATCHES // max(len(counts), 1)
    return offsets_of(batches.unique_consecutive(return_counts=True)[1]).tolist()


@device_function
def _growth(table: Array, count: int, added: int) -> float:
    """f(count + added) - f(count)."""
    total = count + added
    if total < len(table):
        return table[total] - table[count]
    return total * math.log(total) - count * math.log(max(count, 1))


@device_function
def _count_neighbours(corpus: _Corpus, state: _Clustering, word: int, own: Array) -> int:
    """Fill `own` [2, K + 1] by side and class. Returns how often the word follows itself."""
    repeats, neighbours = 0, corpus.neighbours
    for side in range(2):
        for number in range(own.shape[1]):
            own[side, number] = 0
        row = side * len(state.classes) + word
        for place in range(neighbours.offsets[row], neighbours.offsets[row + 1]):
            if neighbours.values[place, 0] == word:
                repeats = neighbours.values[place, 1]
            else:
                own[side, state.classes[neighbours.values[place, 0]]] += neighbours.values[place, 1]
    return repeats


@kernel(grain=64)
def _choose(
    lane: int, corpus: _Corpus, state: _Clustering, own_counts: Array, gains: Array, first: int
) -> None:
    """Take the word out of its class, and find the class that gains most from it."""
    word, own, width = corpus.words[first + lane], own_counts[lane], len(state.totals)
    old, count = state.classes[word], corpus.counts[word]
    repeats = _count_neighbours(corpus, state, word, own)
    for new in range(width - 1):
        within, is_old = own[0, new] + own[1, new] + repeats, new == old
        gain = _growth(corpus.table, state.pairs[new * width + new] - is_old * within, within)
        gains[lane, new] = gain - 2 * _growth(
            corpus.table, state.totals[new] - is_old * count, count
        )
    for side in range(2):
        for other in range(width):
            added, row = own[side, other], (side * width + other) * width
            for new in range(width - 1 if added else 0):
                if new != other:
                    removed = (new == old) * added + (other == old) * own[1 - side, new]
                    gains[lane, new] += _growth(
                        corpus.table, state.pairs[row + new] - removed, added
                    )
    best, choice = gains[lane, old] + _LEAST_GAIN, old
    for new in range(width - 1):
        if gains[lane, new] > best:
            best, choice = gains[lane, new], new
    state.choices[word] = choice


@device_function
def _add_bigram(state: _Clustering, side: int, own: int, other: int, count: int) -> None:
    width = len(state.totals)
    atomic_add(state.pairs, (side * width + other) * width + own, count)
    atomic_add(state.pairs, ((1 - side) * width + own) * width + other, count)


@kernel(grain=1024)
def _recount(lane: int, corpus: _Corpus, state: _Clustering, first: int) -> None:
    word, neighbours = corpus.words[first + lane], corpus.neighbours
    old, new = state.classes[word], state.choices[word]
    if old == new:
        return
    atomic_add(state.totals, old, -corpus.counts[word])
    atomic_add(state.totals, new, corpus.counts[word])
    for side in range(2):
        row = side * len(state.classes) + word
        for place in range(neighbours.offsets[row], neighbours.offsets[row + 1]):
            other, count = neighbours.values[place, 0], neighbours.values[place, 1]
            # A bigram of two words that both move is left to the first.
            if side == 0 or state.classes[other] == state.choices[other]:
                _add_bigram(state, side, old, state.classes[other], -count)
                _add_bigram(state, side, new, state.choices[other], count)


@kernel(grain=65536)
def _commit(lane: int, corpus: _Corpus, state: _Clustering, first: int) -> None:
    word = corpus.words[first + lane]
    state.classes[word] = state.choices[word]


def word_classes(text: Text, size: int) -> Tensor:
    """int32 [V + 1]. Unknown words join the class that holds the most words."""
    classes = cluster_words(text, size)
    return torch.cat([classes, classes.bincount().argmax()[None]]).int()


def estimate_over(
    symbols: Ragged, count: int, order: int, prune: Sequence[int] = ()
) -> tuple[NGramModel, Tensor]:
    """A model of rows of int32 numbers below `count`, and each number's id in it."""
    names = Vocabulary.from_words(list(map(str, range(count))))
    # A few frequent symbols never allow unigram discounts, so the note on that would be noise.
    thread = threading.get_ident()
    estimation.logger.addFilter(quiet := lambda record: record.thread != thread)
    try:
        model = kneser_ney.estimate_kneser_ney(Text(names, symbols), order, prune, names)
    finally:
        estimation.logger.removeFilter(quiet)
    return model, names.ids_in(model.vocabulary).to(symbols.device)


def estimate_class_lm(text: Text, size: int, order: int) -> tuple[NGramModel, Tensor]:
    """A model of the words' classes, and each word's id in it: int32 [V + 1], as `word_classes`."""
    classes = word_classes(text, size)
    model, ids = estimate_over(text.ids.with_values(classes[text.ids.values]), size, order)
    return model, ids[classes]
