"""How far the sentences of one block are from the domain, in log10 per word and sentence end."""

from collections.abc import Sequence

import torch
from torch import Tensor

from mt_torch.lm.kneser_ney import estimate_kneser_ney
from mt_torch.lm.model import NGramModel, score_cells
from mt_torch.tensors.hashing import HashIndex
from mt_torch.tensors.ragged import Ragged, offsets_of
from mt_torch.tensors.text import Text
from mt_torch.tensors.tokens import Tokens

# The cross-entropy difference of a word that the domain lacks. The models' own would be noise.
UNKNOWN_DIFFERENCE = 1.0


class PerplexityScorer:
    """The cross-entropy under the in-domain model (FBK 2.3), where `<unk>` is the rarest word."""

    def __init__(self, model: NGramModel) -> None:
        self.model = model
        # Literal markers are unknown words: <s> would otherwise have a probability of 1.
        hashes = model.vocabulary.tokens.hashes.clone()
        hashes[[model.start_word, model.end_word]] = int(hashes[model.unknown_word])
        self._words = HashIndex.build(hashes.to(model.device))

    def __call__(self, tokens: Tokens) -> Tensor:
        """Float64 [lines], from tokens on the model's device."""
        words = self._words.find(tokens.hashes, self.model.unknown_word)
        gains = self._gains(Ragged(words, tokens.offsets))
        return gains.with_values(gains.values.double()).sum().div_(gains.lengths).neg_()

    def _gains(self, ids: Ragged) -> Ragged:
        return self.model.score_words(ids)


class DifferenceScorer(PerplexityScorer):
    """The in-domain cross-entropy less that of a sample of the pool (Moore and Lewis 2010).

    A sentence in the sample would seem far from the domain. So the sample is cut in two by
    content, and each sentence gets the model of the half that cannot hold it.
    """

    def __init__(self, model: NGramModel, sample: Text) -> None:
        super().__init__(model)
        ids = sample.ids_in(model.vocabulary, model.unknown_word).to(model.device)
        halves = [ids.select(rows) for rows in _halves(ids)]
        self.general: Sequence[NGramModel] = [
            self._estimate(half if len(half.values) else ids) for half in reversed(halves)
        ]

    def _estimate(self, ids: Ragged) -> NGramModel:
        """A model with the in-domain one's word ids."""
        if len(ids.values) == 0:
            return self.model
        words = self.model.vocabulary
        return estimate_kneser_ney(Text(words, ids), self.model.order, vocabulary=words)

    def _gains(self, ids: Ragged) -> Ragged:
        gains = self.model.score_words(ids)
        cells = gains.with_values(torch.arange(len(gains.values), device=ids.device))
        for model, rows in zip(self.general, _halves(ids), strict=True):
            general = model.score_words(ids.select(rows)).values
            gains.values.index_add_(0, cells.select(rows).values, general, alpha=-1)
        unknown = score_cells(ids, ids.values == self.model.unknown_word)
        gains.values.index_fill_(0, unknown, -UNKNOWN_DIFFERENCE)
        return gains


def _halves(ids: Ragged) -> tuple[Tensor, Tensor]:
    """The rows whose word ids have an even sum, and the others."""
    is_odd = offsets_of(ids.values)[ids.offsets].diff() % 2 == 1
    return (~is_odd).nonzero().squeeze(1), is_odd.nonzero().squeeze(1)
