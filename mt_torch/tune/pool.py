"""The hypotheses that tuning has seen, reduced to their features and BLEU statistics."""

from dataclasses import dataclass

import torch
from torch import Tensor

from mt_torch.metrics.bleu import REFERENCE_LENGTH, bleu_score, bleu_statistics
from mt_torch.metrics.matching import References
from mt_torch.nbest.lists import NBest
from mt_torch.tensors.hashing import hash_rows
from mt_torch.tensors.ragged import Ragged, offsets_of
from mt_torch.tensors.sorting import group_keys


@dataclass(frozen=True)
class Pool:
    """H hypotheses of S sentences. Every sentence has at least one."""

    features: Tensor  # [H, F] float32
    statistics: Tensor  # [H, 10] int32
    offsets: Tensor  # [S + 1] int64

    @staticmethod
    def from_nbest(nbest: NBest, references: References) -> "Pool":
        """An empty list counts as an empty translation."""
        statistics = bleu_statistics(nbest.hypotheses, nbest.offsets, references)
        sentences, offsets = nbest.sentence_ids(), offsets_of(nbest.sizes.clamp(min=1))
        shifts = (offsets - nbest.offsets)[sentences]
        rows = torch.arange(len(sentences), device=nbest.device) + shifts
        features = nbest.features.new_zeros((int(offsets[-1]), nbest.features.shape[1]))
        padded = statistics.new_zeros((len(features), statistics.shape[1]))
        padded[offsets[:-1], REFERENCE_LENGTH] = references.lengths.amin(1).int()
        features[rows], padded[rows] = nbest.features, statistics
        return Pool(features, padded, offsets)

    def __len__(self) -> int:
        return len(self.features)

    @property
    def sentence_count(self) -> int:
        return len(self.offsets) - 1

    def sentence_ids(self) -> Tensor:
        return Ragged(self.features, self.offsets).row_ids()

    def merge(self, other: "Pool") -> "Pool":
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
        return Pool(features.index_select(0, rows), statistics.index_select(0, rows), offsets)

    def winners(self, scores: Tensor) -> Tensor:
        """Each sentence's first hypothesis with the highest of `scores` [H]: int64 [S]."""
        highest = torch.segment_reduce(scores, "max", offsets=self.offsets, unsafe=True)
        rows = (scores == highest[self.sentence_ids()]).nonzero().squeeze(1)
        return rows[torch.searchsorted(rows, self.offsets[:-1])]

    def bleu(self, weights: Tensor) -> float:
        """The BLEU of the hypotheses that weights [F] put first."""
        winners = self.winners(self.features @ weights.float())
        return float(bleu_score(self.statistics[winners].sum(0)))
