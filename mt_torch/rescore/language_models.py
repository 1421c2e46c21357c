"""N-gram models over the target's words and over their classes."""

import math
from pathlib import Path

import torch
from torch import Tensor

from mt_torch.core.ragged import Ragged
from mt_torch.core.storage import load_tensors, save_tensors
from mt_torch.core.text import Text
from mt_torch.core.vocabulary import Vocabulary
from mt_torch.lm.classes import cluster_words
from mt_torch.lm.kneser_ney import estimate_kneser_ney
from mt_torch.lm.model import NGramModel
from mt_torch.rescore.batch import Batch, Vocabularies
from mt_torch.rescore.model import Model


class WordLMs(Model):
    """The corpus's own model, if there is one, and then the ready ones."""

    name = "word-lm"

    def __init__(self, models: list[NGramModel]) -> None:
        torch.nn.Module.__init__(self)
        self.models = models
        self.registered = torch.nn.ModuleList(models)

    def forward(self, batch: Batch) -> Tensor:
        """[H, models]"""
        words = batch.nbest.hypotheses
        columns = [
            _log_probability(model, words.ids_in(model.vocabulary, model.unknown_word))
            for model in self.models
        ]
        return torch.stack(columns, 1)

    def save(self, folder: Path) -> None:
        save_tensors(folder / "word-lm.safetensors", "list", {}, {"count": len(self.models)})
        for number, model in enumerate(self.models):
            model.save(folder / f"word-lm-{number}.safetensors")

    @classmethod
    def load(cls, folder: Path, vocabularies: Vocabularies) -> "WordLMs":
        numbers = range(load_tensors(folder / "word-lm.safetensors", "list")[1]["count"])
        return cls([NGramModel.load(folder / f"word-lm-{n}.safetensors") for n in numbers])


class ClassLM(Model):
    name = "class-lm"
    classes: Tensor  # [V + 1] int32 ids in the model's vocabulary

    def __init__(self, model: NGramModel, classes: Tensor) -> None:
        torch.nn.Module.__init__(self)
        self.model = model
        self.register_buffer("classes", classes)

    @staticmethod
    def fit(text: Text, class_count: int, order: int) -> "ClassLM":
        """Unknown words join the class that holds the most words."""
        classes = cluster_words(text, class_count)
        classes = torch.cat([classes, classes.bincount().argmax()[None]]).int()
        names = Vocabulary.from_words([str(number) for number in range(class_count)])
        model = estimate_kneser_ney(
            Text(names, text.ids.with_values(classes[text.ids.values])), order, vocabulary=names
        )
        return ClassLM(model, names.ids_in(model.vocabulary).to(text.device)[classes])

    def forward(self, batch: Batch) -> Tensor:
        """[H]"""
        ids = batch.target_ids
        return _log_probability(self.model, ids.with_values(self.classes[ids.values]))

    def save(self, folder: Path) -> None:
        self.model.save(folder / "class-lm.safetensors")
        save_tensors(folder / "classes.safetensors", "word classes", {"classes": self.classes}, {})

    @classmethod
    def load(cls, folder: Path, vocabularies: Vocabularies) -> "ClassLM":
        tensors, _ = load_tensors(folder / "classes.safetensors", "word classes")
        return cls(NGramModel.load(folder / "class-lm.safetensors"), tensors["classes"])


def _log_probability(model: NGramModel, ids: Ragged) -> Tensor:
    return model.score_words(ids).sum() * math.log(10)
