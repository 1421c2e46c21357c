"""N-gram models over the target's words and over their classes."""

import logging
import math
from collections.abc import Sequence

import torch
from torch import Tensor

from mt_torch.lm import kneser_ney
from mt_torch.lm.classes import cluster_words
from mt_torch.lm.model import NGramModel
from mt_torch.rescore.batch import Batch, Vocabularies
from mt_torch.rescore.model import Model
from mt_torch.tensors.ragged import Ragged
from mt_torch.tensors.text import Text
from mt_torch.tensors.vocabulary import Vocabulary


class WordLMs(Model):
    """The corpus's own model, if there is one, and then the ready ones."""

    name = "word-lm"

    def forward(self, batch: Batch) -> Tensor:
        """[H, models]"""
        words = batch.nbest.hypotheses
        columns = [
            log_probability(model, words.ids_in(model.vocabulary, model.unknown_word))
            for model in self.language_models
        ]
        return torch.stack(columns, 1)


class ClassLMs(Model):
    name = "class-lm"
    classes: Tensor  # [models, V + 1] int32: each word's class, as an id of the model

    @staticmethod
    def fit(vocabularies: Vocabularies, text: Text, sizes: Sequence[int], order: int) -> "ClassLMs":
        models, rows = [], []
        for size in sizes:
            classes = word_classes(text, size)
            model, ids = estimate_over(text.ids.with_values(classes[text.ids.values]), size, order)
            models.append(model)
            rows.append(ids[classes])
        return ClassLMs(vocabularies, {"classes": torch.stack(rows)}, models)

    def forward(self, batch: Batch) -> Tensor:
        """[H, models]"""
        words = batch.nbest.hypotheses
        ids = words.vocabulary.ids_in(batch.vocabularies[1]).to(words.device)
        columns = []
        for model, classes in zip(self.language_models, self.classes[:, ids], strict=True):
            tokens = classes.index_select(0, words.ids.values)
            columns.append(log_probability(model, words.ids.with_values(tokens)))
        return torch.stack(columns, 1)


def word_classes(text: Text, size: int) -> Tensor:
    """int32 [V + 1]. Unknown words join the class that holds the most words."""
    classes = cluster_words(text, size)
    return torch.cat([classes, classes.bincount().argmax()[None]]).int()


def estimate_over(symbols: Ragged, count: int, order: int) -> tuple[NGramModel, Tensor]:
    """A model of rows of int32 numbers below `count`, and each number's id in it."""
    names = Vocabulary.from_words(list(map(str, range(count))))
    # A few frequent symbols never allow unigram discounts, so the note on that would be noise.
    quiet = logging.Filter("nothing")
    kneser_ney.logger.addFilter(quiet)
    try:
        model = kneser_ney.estimate_kneser_ney(Text(names, symbols), order, vocabulary=names)
    finally:
        kneser_ney.logger.removeFilter(quiet)
    return model, names.ids_in(model.vocabulary).to(symbols.device)


def log_probability(model: NGramModel, ids: Ragged) -> Tensor:
    """In nats, with the sentence's end: [H]."""
    return model.score_words(ids).sum() * math.log(10)
