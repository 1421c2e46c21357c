"""The hypotheses that tuning has seen, reduced to their features and a metric's statistics."""

from dataclasses import dataclass

import torch
from torch import Tensor

from mt_torch.metrics.scoring import Metric
from mt_torch.nbest.lists import NBest
from mt_torch.tensors.hashing import hash_rows
from mt_torch.tensors.ragged import Ragged, expand_ranges, offsets_of
from mt_torch.tensors.sorting import group_keys
from mt_torch.tensors.text import Text


@dataclass(frozen=True)
class HypothesisPool:
    """H hypotheses of S sentences. Every sentence has at least one."""

    features: Tensor  # [H, F] float32
    statistics: Tensor  # [H, K] int32
    offsets: Tensor  # [S + 1] int64
    metric: Metric

    @staticmethod
    def from_nbest(nbest: NBest, metric: Metric) -> "HypothesisPool":
        """An empty list counts as an empty translation."""
        offsets, words = offsets_of(nbest.sizes.clamp(min=1)), nbest.hypotheses.ids
        rows = expand_ranges(offsets[:-1], nbest.sizes)[1]
        features = nbest.features.new_zeros((int(offsets[-1]), nbest.features.shape[1]))
        lengths = offsets.new_zeros(len(features))
        features[rows], lengths[rows] = nbest.features, words.lengths
        text = Text(nbest.hypotheses.vocabulary, Ragged(words.values, offsets_of(lengths)))
        return HypothesisPool(features, metric.statistics(text, offsets), offsets, metric)

    def __len__(self) -> int:
        return len(self.features)

    @property
    def sentence_count(self) -> int:
        return len(self.offsets) - 1

    def sentence_ids(self) -> Tensor:
        return Ragged(self.features, self.offsets).row_ids()

    def merge(self, other: "HypothesisPool") -> "HypothesisPool":
        """Both pools' hypotheses, less those that tuning cannot tell from an earlier one."""
        sentences = torch.cat([self.sentence_ids(), other.sentence_ids()])
        features = torch.cat([self.features, other.features])
        statistics = torch.cat([self.statistics, other.statistics])
        digests, numbers = sentences, torch.arange(len(sentences) + 1, device=sentences.device)
        for table in (features.view(torch.int32), statistics):
            cells = Ragged(table.view(-1), numbers * table.shape[1])
            digests = hash_rows(cells, numbers[:-1], digests)
        # Keys sort by sentence, and leave room for the fast sort's positions.
        hash_bits = 62 - len(digests).bit_length() - self.sentence_count.bit_length()
        rows = group_keys((sentences << hash_bits) | (digests & ((1 << hash_bits) - 1))).first
        offsets = offsets_of(sentences[rows].bincount(minlength=self.sentence_count))
        features, statistics = features.index_select(0, rows), statistics.index_select(0, rows)
        return HypothesisPool(features, statistics, offsets, self.metric)

    def winners(self, scores: Tensor) -> Tensor:
        """Each sentence's first hypothesis with the highest of `scores` [H]: int64 [S]."""
        highest = torch.segment_reduce(scores, "max", offsets=self.offsets, unsafe=True)
        rows = (scores == highest[self.sentence_ids()]).nonzero().squeeze(1)
        return rows[torch.searchsorted(rows, self.offsets[:-1])]

    def score(self, weights: Tensor) -> float:
        """The metric's score of the hypotheses that weights [F] put first."""
        winners = self.winners(self.features @ weights.float())
        return float(self.metric.score(self.statistics[winners].sum(0)))
