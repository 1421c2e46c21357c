"""What a list's hypotheses agree on: n-gram frequencies, and posteriors (Zens and Ney 2006).

Shapes: H hypotheses, G distinct n-grams (counted per sentence), and C weightings of the lists.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from mt_torch.kernels.launch import Array, kernel
from mt_torch.metrics.matching import NGramTrie, collect_ngrams, ngram_totals
from mt_torch.nbest.lists import NBest
from mt_torch.tensors.ragged import Ragged, offsets_of
from mt_torch.tensors.sorting import group_keys

ORDER = 4
SCALES = (0.5, 1.0, 2.0)  # The tuner weighs one column for each, and so tunes the scale.
SMALLEST_POSTERIOR = 1e-6


@dataclass(frozen=True)
class Consensus:
    """The n-grams of each list, and the weight of the hypotheses that hold them."""

    ngrams: NGramTrie  # under one root per sentence, keyed by the hypotheses' vocabulary size
    occurrences: Ragged  # order * H rows of n-gram ids: all unigram rows, then all bigram rows...
    shares: Tensor  # [G, C] float32
    order: int

    @staticmethod
    def build(nbest: NBest, weights: Tensor, order: int = ORDER) -> "Consensus":
        """With `weights` [H, C] from `list_posteriors`, scale 0 gives relative frequencies."""
        words, size = nbest.hypotheses.ids, max(len(nbest.hypotheses.vocabulary), 1)
        ngrams = collect_ngrams(words, nbest.sentence_ids(), size, order)
        occurrences = Ragged(ngrams.ids, offsets_of(ngram_totals(words.lengths, order).T.flatten()))
        weights = weights.float().contiguous()
        shares = weights.new_zeros((len(ngrams.keys), weights.shape[1]))
        last_rows = torch.full_like(ngrams.keys, -1)
        offsets = nbest.offsets.contiguous()
        _add_weights(order * len(nbest), offsets, occurrences, weights, last_rows, shares)
        return Consensus(ngrams, occurrences, shares, order)

    def sums(self, values: Tensor) -> Tensor:
        """Add up `values` [G, C] over each hypothesis' n-grams of each order: [H, order, C]."""
        ids, offsets = self.occurrences
        sums = embedding_bag(ids, values.contiguous(), offsets[:-1], mode="sum")
        return sums.view(self.order, len(sums) // self.order, values.shape[1]).transpose(0, 1)

    @property
    def counts(self) -> Tensor:
        """How many n-grams of each order each hypothesis has: [H, order]."""
        return self.occurrences.lengths.view(self.order, self.occurrences.row_count // self.order).T

    def mean_shares(self, column: int) -> Tensor:
        """The mean share of each hypothesis' n-grams, by order: [H, order]."""
        return self.sums(self.shares[:, column, None]).squeeze(2) / self.counts.clamp(min=1)

    def mean_log_shares(self, columns: slice) -> Tensor:
        """The mean log share of all of each hypothesis' n-grams: [H, columns]."""
        sums = self.sums(self.shares[:, columns].clamp(min=SMALLEST_POSTERIOR).log_()).sum(1)
        counts = self.counts.sum(1, keepdim=True)
        return (sums / counts).where(counts > 0, math.log(SMALLEST_POSTERIOR))


def length_posteriors(nbest: NBest, weights: Tensor) -> Tensor:
    """The log of the weight [H, C] of each list's hypotheses with the same length: [H, C]."""
    lengths = nbest.hypotheses.ids.lengths
    groups = group_keys((nbest.sentence_ids() << 24) + lengths)
    shares = Ragged(weights[groups.order], groups.offsets).sum()
    return shares.clamp_(min=SMALLEST_POSTERIOR).log_()[groups.inverse()]


@kernel(grain=32)
def _add_weights(
    lane: int, offsets: Array, occurrences: Ragged, weights: Array, last_rows: Array, shares: Array
) -> None:
    level, sentence = lane // (len(offsets) - 1), lane % (len(offsets) - 1)
    for hypothesis in range(offsets[sentence], offsets[sentence + 1]):
        row = level * len(weights) + hypothesis
        for place in range(occurrences.offsets[row], occurrences.offsets[row + 1]):
            ngram = occurrences.values[place]
            if last_rows[ngram] != row:
                last_rows[ngram] = row
                for column in range(weights.shape[1]):
                    shares[ngram, column] += weights[hypothesis, column]
