"""IBM models 1 and 3, each in both directions."""

from collections.abc import Mapping

from torch import Tensor, nn

from mt_torch.align.ibm1 import train_ibm1
from mt_torch.align.ibm3 import Model3, train_ibm3
from mt_torch.align.table import TranslationTable
from mt_torch.rescore.batch import Batch, Vocabularies
from mt_torch.rescore.model import Model, TrainingPairs, tensors_under
from mt_torch.tensors.ragged import Ragged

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
    def fit(corpus: TrainingPairs) -> "IBM1":
        max_length = corpus.aligner.settings.max_length
        tables = train_ibm1(corpus.source, corpus.target, 5, _SMALLEST_ENTRY, max_length)
        return IBM1(corpus.aligner.vocabularies, _both(*tables))

    def forward(self, batch: Batch, inverse: bool) -> Tensor:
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

    def forward(self, batch: Batch, inverse: bool) -> Tensor:
        """[H]"""
        return batch.climb(self.direction(inverse), inverse)[1]

    def align(self, batch: Batch, inverse: bool) -> Ragged:
        """H rows with each target word's source position or NULL, or else the inverse."""
        return batch.climb(self.direction(inverse), inverse)[0]

    def direction(self, inverse: bool) -> Model3:
        return self.inverse if inverse else self.direct


def _both(direct: nn.Module, inverse: nn.Module) -> dict[str, Tensor]:
    return direct.state_dict(prefix="direct.") | inverse.state_dict(prefix="inverse.")
