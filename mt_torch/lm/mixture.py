"""Linear interpolation of language models: weights by EM, and one merged back-off model.

A model gives no probability to a word that only others know, so the mixture still sums to 1.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from mt_torch.errors import InputError, StrPath
from mt_torch.lm.model import NGramModel, score_cells
from mt_torch.lm.ngrams import LOG_ZERO, START, NGrams, NGramTable
from mt_torch.settings import normalized_weights
from mt_torch.tensors.hashing import ABSENT
from mt_torch.tensors.sorting import group_keys
from mt_torch.tensors.text import Text
from mt_torch.tensors.vocabulary import Vocabulary

_MAX_ITERATIONS = 1000
_TOLERANCE = 1e-6  # EM stops when no weight moves further.
_NO_MASS = 1e-6  # What float32 scores leave over where they should sum to 1.


def estimate_weights(
    models: Sequence[NGramModel], dev: Text, path: StrPath | None = None
) -> list[float]:
    """The weights that minimize the perplexity of the dev words that any of the models knows."""
    dev = dev.select(dev.ids.lengths.nonzero().squeeze(1))
    if len(dev) == 0:
        raise InputError("there are no words to estimate the mixture's weights on", path)
    probabilities = torch.stack([_word_probabilities(model, dev) for model in models], 1)
    probabilities = probabilities[probabilities.sum(1) > 0]  # [tokens, models]
    weights = probabilities.new_full((len(models),), 1 / len(models))
    for _ in range(_MAX_ITERATIONS):
        previous = weights
        weights = weights * (probabilities.T @ (probabilities @ weights).reciprocal_())
        weights /= len(probabilities)
        if (weights - previous).abs().max() < _TOLERANCE:
            break
    return weights.tolist()


def mix_models(models: Sequence[NGramModel], weights: Sequence[float]) -> NGramModel:
    """One model with the n-grams of all, on their device. Their orders may differ.

    Each listed n-gram gets exactly the weighted mean of its probabilities. The others back off,
    with weights that make every context sum to 1 again (Stolcke 2002).
    """
    weights = normalized_weights(weights, len(models), "language models")
    vocabulary, word_ids = Vocabulary.union([model.vocabulary for model in models])
    parts = [_Member(model, ids) for model, ids in zip(models, word_ids, strict=True)]
    start_word = int(vocabulary.find([START]))
    orders: list[NGrams] = []
    for n in range(max(model.order for model in models)):
        ngrams, rows = _unite(parts, n, len(vocabulary))
        probabilities = torch.zeros_like(ngrams.scores, dtype=torch.float64)
        for part, own_rows, weight in zip(parts, rows, weights, strict=True):
            probabilities.add_(10 ** part.advance(n, ngrams, own_rows).double(), alpha=weight)
        ngrams.scores.copy_(probabilities.log10_().clamp_(LOG_ZERO, 0))
        if orders:
            _set_backoffs(orders[-1], ngrams, start_word)
        orders.append(ngrams)
    del parts
    return NGramModel.from_table(NGramTable(vocabulary, orders))


class _Member:
    """One model, and what it says of the mixture's n-grams of the latest order."""

    def __init__(self, model: NGramModel, word_ids: Tensor) -> None:
        self.orders, self.word_ids = list(model.table().orders), word_ids.to(model.device)
        self.rows = torch.zeros(1, dtype=torch.int32, device=model.device)  # of its own n-grams
        self.scores = torch.full_like(self.rows, -torch.inf, dtype=torch.float32)
        self.backoffs = torch.zeros_like(self.scores)

    def own(self, n: int) -> NGrams:
        """Its (n + 1)-grams, of which there are none beyond its order."""
        if n < len(self.orders):
            return self.orders[n]
        return NGrams(*(field[:0] for field in self.orders[0]))

    def advance(self, n: int, united: NGrams, rows: Tensor) -> Tensor:
        """Score the next order, where `rows` are the places of its own n-grams."""
        own = self.own(n)
        self.scores = self.scores.index_select(0, united.suffixes)
        self.scores += self.backoffs.index_select(0, united.contexts)
        self.scores.index_copy_(0, rows, own.scores)
        self.backoffs = torch.zeros_like(self.scores).index_copy_(0, rows, own.backoffs)
        self.rows = rows.int()
        return self.scores


def _unite(parts: Sequence[_Member], n: int, word_count: int) -> tuple[NGrams, Sequence[Tensor]]:
    """The (n + 1)-grams of all parts, not yet scored, and the int64 rows of each part's own."""
    keys, suffixes = [], []
    for part in parts:
        own = part.own(n)
        contexts = part.rows.index_select(0, own.contexts).long()
        keys.append(contexts.mul_(word_count).add_(part.word_ids.index_select(0, own.words)))
        suffixes.append(part.rows.index_select(0, own.suffixes))
    groups = group_keys(torch.cat(keys))
    united = NGrams(
        (groups.keys // word_count).int(),
        (groups.keys % word_count).int(),
        torch.cat(suffixes).index_select(0, groups.first),
        torch.empty_like(groups.keys, dtype=torch.float32),
        torch.zeros_like(groups.keys, dtype=torch.float32),
    )
    return united, groups.inverse().split([len(own) for own in keys])


def _set_backoffs(contexts: NGrams, ngrams: NGrams, start_word: int) -> None:
    """What a context leaves for unlisted words, over what its suffix gives those words."""
    is_predicted = ngrams.words != start_word
    left, lower = (
        torch.ones_like(contexts.scores, dtype=torch.float64).index_add_(
            0, ngrams.contexts, (10 ** scores.double()).mul_(is_predicted), alpha=-1
        )
        for scores in (ngrams.scores, contexts.scores.index_select(0, ngrams.suffixes))
    )
    contexts.backoffs.copy_(left.clamp_(min=_NO_MASS).div_(lower.clamp_(min=_NO_MASS)).log10_())


def _word_probabilities(model: NGramModel, text: Text) -> Tensor:
    """Of each word and sentence end, or 0 for a word that the model lacks: float64."""
    ids = text.ids_in(model.vocabulary).to(model.device)
    is_unknown = (ids.values == ABSENT) | (ids.values == model.start_word)
    scores = model.score_words(ids.with_values(ids.values.where(~is_unknown, model.unknown_word)))
    return (10 ** scores.values.double()).index_fill_(0, score_cells(ids, is_unknown), 0)
