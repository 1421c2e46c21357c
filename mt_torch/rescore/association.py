"""How much more often than by chance a source word and a target word share a sentence pair."""

import torch
from torch import Tensor

from mt_torch.align.grids import Grids
from mt_torch.rescore.batch import Batch
from mt_torch.rescore.model import PairModel, TrainingPairs
from mt_torch.tensors.sorting import group_keys
from mt_torch.tensors.text import Text

HYPERGEOMETRIC, MUTUAL_INFORMATION = range(2)
_FEWEST_MEETINGS = 2


class Association(PairModel):
    name = "association"
    scores: Tensor  # [2, P + 1] float32, not negative

    @staticmethod
    def fit(corpus: TrainingPairs) -> "Association":
        sides = _without_repeats(corpus.source), _without_repeats(corpus.target)
        grids = Grids.build(*sides, corpus.aligner.settings.max_length)
        meetings = grids.pair_words.new_zeros(grids.pair_count + 1)
        for grid in grids.batches:
            cells = grid.pairs.view(-1)
            meetings.index_add_(0, cells, torch.ones_like(cells))
        is_kept = meetings[:-1] >= _FEWEST_MEETINGS
        pair_words, both = grids.pair_words[:, is_kept], meetings[:-1][is_kept].double()
        source, target = (
            counts[words].double()
            for counts, words in zip(grids.word_counts(), pair_words, strict=True)
        )
        total = both.new_tensor(len(corpus.source))
        log_chance = (
            _log_binomial(source, both)
            + _log_binomial(total - source, target - both)
            - _log_binomial(total, target)
        )
        lift = both * total / (source * target)
        scores = torch.stack([(-log_chance).log1p(), lift.log()])[:, lift > 1].float()
        tensors = {
            "pair_words": pair_words[:, lift > 1],
            "scores": torch.nn.functional.pad(scores, (0, 1)),
        }
        return Association(grids.vocabularies, tensors)

    def forward(self, batch: Batch, measure: int) -> Tensor:
        """Each word's strongest association, summed over the target and over the source: [H, 2]."""
        pairs = batch.word_pairs
        rows = self.rows_of(pairs.source.cell_words, pairs.target.cell_words)
        cells = self.scores[measure].index_select(0, rows)
        return torch.stack([pairs.pool(cells, "max", side).sum() for side in (False, True)], 1)


def _without_repeats(text: Text) -> Text:
    ids = text.ids
    firsts = group_keys(ids.row_ids() * len(text.vocabulary) + ids.values).first
    is_first = torch.zeros_like(ids.values, dtype=torch.bool).index_fill_(0, firsts, True)
    return Text(text.vocabulary, ids.filter(is_first))


def _log_binomial(n: Tensor, k: Tensor) -> Tensor:
    return (n + 1).lgamma() - (k + 1).lgamma() - (n - k + 1).lgamma()
