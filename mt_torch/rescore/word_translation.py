"""IBM models 1 and 3, each in both directions."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from mt_torch.align.grids import Grids
from mt_torch.align.ibm1 import train_ibm1
from mt_torch.align.ibm3 import Model3, train_ibm3
from mt_torch.align.table import TranslationTable
from mt_torch.rescore.batch import ListBatch, Vocabularies
from mt_torch.rescore.model import Model, PairModel, TrainingPairs, tensors_under
from mt_torch.tensors.ragged import Ragged
from mt_torch.tensors.sorting import group_keys
from mt_torch.tensors.text import Text

SMALLEST_PROBABILITY = 1e-7
_SMALLEST_ENTRY = 1e-3


class IBM1(Model):
    """`direct` is t(target | source), and `inverse` is t(source | target)."""

    name = "ibm1"

    def build_modules(self, vocabularies: Vocabularies, tensors: Mapping[str, Tensor]) -> None:
        source, target = vocabularies
        self.direct = TranslationTable(source, target, **tensors_under("direct", tensors))
        self.inverse = TranslationTable(target, source, **tensors_under("inverse", tensors))

    @staticmethod
    def fit(source: Text, target: Text, smallest: float = _SMALLEST_ENTRY) -> "IBM1":
        longest = int(max(source.ids.lengths.max(), target.ids.lengths.max()))
        tables = train_ibm1(source, target, 5, smallest, longest)
        return IBM1((source.vocabulary, target.vocabulary), _both(*tables))

    def forward(self, batch: ListBatch, inverse: bool) -> Tensor:
        """[H]"""
        table, pairs = self.inverse if inverse else self.direct, batch.word_pairs
        given, predicted = pairs.sides(inverse)
        sums = pairs.pool(table(given.cell_words, predicted.cell_words), "sum", inverse)
        words = predicted.words.values
        nulls = table(words.new_full((1,), table.null_word), words)
        means = sums.values.add_(nulls).div_((given.words.lengths + 1.0)[sums.row_ids()])
        return sums.with_values(means.clamp_(min=SMALLEST_PROBABILITY).log_()).sum()


class IBM3(Model):
    name = "ibm3"

    def build_modules(self, vocabularies: Vocabularies, tensors: Mapping[str, Tensor]) -> None:
        source, target = vocabularies
        self.direct = Model3(source, target, tensors_under("direct", tensors))
        self.inverse = Model3(target, source, tensors_under("inverse", tensors))

    @staticmethod
    def fit(corpus: TrainingPairs) -> "IBM3":
        source, target, aligner, posteriors = corpus
        direct = train_ibm3(source, target, aligner, posteriors.links("forward"), inverse=False)
        inverse = train_ibm3(source, target, aligner, posteriors.links("reverse"), inverse=True)
        return IBM3(aligner.vocabularies, _both(direct, inverse))

    def forward(self, batch: ListBatch, inverse: bool) -> Tensor:
        """[H]"""
        return batch.climb(self.direction(inverse), inverse)[1]

    def align(self, batch: ListBatch, inverse: bool) -> Ragged:
        """H rows with each target word's source position or NULL, or else the inverse."""
        return batch.climb(self.direction(inverse), inverse)[0]

    def positions(self, source: Text, target: Text) -> tuple[Ragged, Ragged]:
        """The same for the words of both sides of a corpus."""
        return self.inverse.align(target.ids, source.ids), self.direct.align(source.ids, target.ids)

    def direction(self, inverse: bool) -> Model3:
        return self.inverse if inverse else self.direct


def _both(direct: nn.Module, inverse: nn.Module) -> dict[str, Tensor]:
    return direct.state_dict(prefix="direct.") | inverse.state_dict(prefix="inverse.")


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

    def forward(self, batch: ListBatch, measure: int) -> Tensor:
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
