"""A back-off model as plain tables, one per order: what ARPA files and estimators produce."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from mt_torch.jobs.parts import IN_MEMORY, Task
from mt_torch.kernels.launch import Array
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


@dataclass(frozen=True)
class NGramTable:
    """`orders[n - 1]` holds the n-grams. Unigram i is word i of the vocabulary."""

    vocabulary: Vocabulary
    orders: Sequence[NGrams]
    task: Task = IN_MEMORY  # where tensors as large as these go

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
