"""A back-off model as plain tables, one per order: what ARPA files and estimators produce."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from mt_torch.jobs.parts import IN_MEMORY, Task
from mt_torch.kernels.launch import Array, kernel
from mt_torch.tensors.hashing import ABSENT, HashIndex, mix
from mt_torch.tensors.sorting import group_keys, sort_keys
from mt_torch.tensors.vocabulary import Vocabulary

UNKNOWN, START, END = "<unk>", "<s>", "</s>"
LOG_ZERO = -99.0  # ARPA's stand-in for the log10 of zero


class NGrams(NamedTuple):
    """The N n-grams of one order, sorted by context and then by word.

    Contexts and suffixes are rows of the order below. For unigrams both are 0, the empty n-gram.
    """

    contexts: Array  # [N] int32: the n-gram without its last word
    words: Array  # [N] int32: its last word
    suffixes: Array  # [N] int32: the n-gram without its first word
    scores: Array  # [N] float32 log10 probabilities
    backoffs: Array  # [N] float32 log10 weights; 0 in the highest order


class ListedNGrams(NamedTuple):
    """N-grams of one order, spelled out and in any sequence."""

    words: Tensor  # [N, n] int32
    scores: Tensor  # [N] float32; NaN stands for the score that backing off gives
    backoffs: Tensor  # [N] float32

    @staticmethod
    def concatenate(parts: Sequence["ListedNGrams"]) -> "ListedNGrams":
        return ListedNGrams(*map(torch.cat, zip(*parts, strict=True)))


class RepeatedNGramError(ValueError):
    """Row `row` of the list of order `order` repeats an earlier one."""

    def __init__(self, order: int, row: int) -> None:
        super().__init__(f"{order}-gram {row} is listed twice")
        self.order, self.row = order, row


@dataclass(frozen=True)
class NGramTable:
    """`orders[n - 1]` holds the n-grams. Unigram i is word i of the vocabulary."""

    vocabulary: Vocabulary
    orders: Sequence[NGrams]
    task: Task = IN_MEMORY  # where tensors as large as these go

    @staticmethod
    def from_lists(vocabulary: Vocabulary, lists: Sequence[ListedNGrams]) -> "NGramTable":
        """Link n-grams to their contexts and suffixes, adding those that pruning removed.

        `lists[0]` has every word once, in order. What is added changes no probability.
        """
        lists = list(lists)
        root = torch.zeros(1, dtype=torch.int32, device=lists[0].words.device)
        links = [root.expand(2, len(vocabulary))] * len(lists)
        for n in range(len(lists) - 1, 0, -1):
            links[n], lists[n - 1] = _link(lists[n].words, lists[n - 1])
        orders: list[NGrams] = []
        new_rows = root
        for listed, link in zip(lists, links, strict=True):
            contexts, suffixes = (new_rows.index_select(0, rows) for rows in link)
            keys, order = sort_keys(contexts.long() * len(vocabulary) + listed.words[:, -1])
            if len(repeats := order[1:][keys[1:] == keys[:-1]]):
                raise RepeatedNGramError(len(orders) + 1, int(repeats.min()))
            columns = (contexts, listed.words[:, -1], suffixes, listed.scores, listed.backoffs)
            ngrams = NGrams(*(column.index_select(0, order) for column in columns))
            if orders:
                _fill_by_backing_off(ngrams, orders[-1])
            orders.append(ngrams)
            new_rows = root.new_empty(len(order))
            new_rows.scatter_(0, order, torch.arange(len(order), device=root.device).int())
        return NGramTable(vocabulary, orders)

    def filter(self, keep: Sequence[Tensor]) -> "NGramTable":
        """The n-grams that a mask per order picks. It must pick their contexts and suffixes too."""
        new_words = keep[0].cumsum(0, dtype=torch.int32) - 1
        new_rows = new_words.new_zeros(1)
        orders = []
        for ngrams, mask in zip(self.orders, keep, strict=True):
            rows = mask.nonzero().squeeze(1)
            contexts, words, suffixes, *values = (field.index_select(0, rows) for field in ngrams)
            orders.append(NGrams(new_rows[contexts], new_words[words], new_rows[suffixes], *values))
            new_rows = self.task.rowwise(Tensor.int, mask).cumsum_(0).sub_(1)
        vocabulary = self.vocabulary.select(keep[0].nonzero().squeeze(1))
        return NGramTable(vocabulary, orders, self.task)

    def spell_out(self, order: int, rows: Tensor) -> Tensor:
        """The words of some n-grams [K] of one order: int32 [K, order]."""
        columns = []
        for ngrams in reversed(self.orders[:order]):
            columns.append(ngrams.words.index_select(0, rows))
            rows = ngrams.contexts.index_select(0, rows)
        return torch.stack(columns[::-1], 1)


def count_references(rows: Tensor, row_count: int, task: Task) -> Tensor:
    """How often each row occurs among contexts or suffixes [N]: int32 [1 + rows], after a zero."""
    counts = task.empty(rows, 1 + row_count).zero_()
    counts[1:].index_add_(0, rows, rows.new_ones(1).expand(len(rows)))
    return counts


def _link(words: Tensor, shorter: ListedNGrams) -> tuple[Tensor, ListedNGrams]:
    """The rows of the contexts and suffixes [2, N] of n-grams [N, n] in the completed `shorter`."""
    length = shorter.words.shape[1]
    if length == 1:
        return words.T.contiguous(), shorter
    keys = _hash_windows(words, length)
    rows = HashIndex.build(_hash_windows(shorter.words, length)).find(keys)
    missing = (rows == ABSENT).nonzero().squeeze(1)
    if len(missing):
        groups = group_keys(keys[missing])
        rows[missing] = groups.inverse().int() + len(shorter.words)
        first = missing[groups.first]
        added = words.unfold(1, length, 1)[first % len(words), first // len(words)]
        zeros = shorter.scores.new_zeros(len(added))
        shorter = ListedNGrams.concatenate([shorter, ListedNGrams(added, zeros + torch.nan, zeros)])
    return rows.view(2, len(words)), shorter


def _fill_by_backing_off(ngrams: NGrams, shorter: NGrams) -> None:
    rows = ngrams.scores.isnan().nonzero().squeeze(1)
    backoffs = shorter.backoffs[ngrams.contexts[rows]]
    ngrams.scores[rows] = backoffs + shorter.scores[ngrams.suffixes[rows]]


def _hash_windows(words: Tensor, length: int) -> Tensor:
    """Hash the first `length` words of all rows, then those from the second on, and so forth."""
    windows = words.shape[1] - length + 1
    hashes = torch.empty((windows, len(words)), dtype=torch.int64, device=words.device)
    _hash_ngrams(len(words), words, length, hashes)
    return hashes.view(-1)


@kernel(grain=16384)
def _hash_ngrams(row: int, words: Array, length: int, hashes: Array) -> None:
    for first in range(len(hashes)):
        digest = -1
        for position in range(first, first + length):
            digest = mix(digest, words[row, position])
        hashes[first, row] = digest
