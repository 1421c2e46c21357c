"""The features of a Moses system, with Moses' values and its weights before tuning."""

import math
from pathlib import Path

import torch
from torch import Tensor

from mt_torch.errors import InputError
from mt_torch.features.base import Feature
from mt_torch.features.phrases import Derivations, Phrases
from mt_torch.jobs.storage import load_tensors, save_tensors
from mt_torch.lm.model import NGramModel
from mt_torch.phrases.pairs import REORDERING_SCORES
from mt_torch.phrases.table import PhraseTable
from mt_torch.tensors.ragged import Ragged
from mt_torch.tensors.vocabulary import Vocabulary

LN_10 = math.log(10)
MONOTONE, SWAP, DISCONTINUOUS = range(3)
FORWARD = 3  # where the forward scores start among a pair's six
_FACTORS = "input-factor=0 output-factor=0"
_CLASSES_SUFFIX, _CLASSES_KIND = ".classes.safetensors", "set of word classes"


class MosesFeature(Feature):
    """The search's kernels add up its weighted value, so it costs no pass of its own."""

    is_fused = True

    def values(self, derivations: Derivations) -> Tensor:
        if self.scores_options:
            return derivations.total(self.score_options(derivations.phrases))
        return super().values(derivations)

    def moses_line(self) -> str | None:
        return f"{type(self).__name__} name={self.name}"


class LexicalReordering(MosesFeature):
    """The tables' msd-bidirectional-fe scores. As in Moses, nothing is paid to reach the end."""

    name, width, first_weights = "LexicalReordering0", REORDERING_SCORES, [0.3] * 6
    decoders, column_order = ("stack",), 0

    def values(self, derivations: Derivations) -> Tensor:
        phrases, orientations = derivations.phrases, derivations.recorded[self.name]
        scores = phrases.rows.new_zeros(len(phrases), self.width, dtype=torch.float32)
        for supply, places, pairs in phrases.options.by_supply(phrases.rows):
            if supply.pairs.has_reordering:
                scores[places] = supply.pairs.reordering_of(pairs)
        # One orientation picks a phrase's backward score and its predecessor's forward score.
        follows = orientations.positions()[:, None] > 0
        scores[:, FORWARD:] = scores[:, FORWARD:].roll(1, 0).where(follows, 0)
        columns = torch.arange(self.width, device=scores.device) % FORWARD
        return derivations.total(scores.where(orientations.values[:, None] == columns, 0))

    def moses_line(self) -> str:
        kind = "wbe-msd-bidirectional-fe-allff"
        return f"{super().moses_line()} num-features={self.width} type={kind} {_FACTORS}"


class Distortion(MosesFeature):
    """Minus the sum of the jumps between source phrases."""

    name, first_weights = "Distortion0", [0.3]
    decoders, column_order = ("stack",), 1


class LanguageModel(MosesFeature):
    """An n-gram model's natural log probability, with `<s>` and `</s>`."""

    name, column_order, file_name = "LM0", 3, "lm-{}.safetensors"

    def __init__(self, model: NGramModel, name: str | None = None, weight: float = 0.5) -> None:
        super().__init__(name)
        self.model, self.first_weights = model, [weight]

    def ids_of(self, vocabulary: Vocabulary) -> Tensor:
        """Each word's id in the model: int32 [V]."""
        return vocabulary.ids_in(self.model.vocabulary, self.model.unknown_word)

    def values(self, derivations: Derivations) -> Tensor:
        words = derivations.text.ids
        ids = self.ids_of(derivations.text.vocabulary).to(words.device)
        scores = self.model.score_words(words.with_values(ids.index_select(0, words.values)))
        totals = Ragged(scores.values.double(), scores.offsets).sum() * LN_10
        return totals.where(derivations.offsets.diff() > 0, 0)

    def save(self, path: Path) -> None:
        self.model.save(path)

    @classmethod
    def load(cls, name: str, path: Path | None) -> Feature:
        return cls(NGramModel.load(required(name, path), "cpu"), name)

    def moses_line(self) -> str | None:
        return f"KENLM name={self.name} factor=0 order={self.model.order}"


class ClassLanguageModel(LanguageModel):
    """The same over the classes of the words, whose n-grams reach further and are seldom unseen."""

    name, file_name = "ClassLM0", "class-lm-{}.safetensors"
    classes: Tensor  # [V + 1] int32: each word's id in the model, and last an unknown word's

    def __init__(
        self, model: NGramModel, classes: Tensor, words: Vocabulary, name: str | None = None
    ) -> None:
        super().__init__(model, name, weight=0.15)
        self.words = words
        self.register_buffer("classes", classes, persistent=False)

    def ids_of(self, vocabulary: Vocabulary) -> Tensor:
        return self.classes[vocabulary.ids_in(self.words).to(self.classes.device)]

    def save(self, path: Path) -> None:
        self.model.save(path)
        tensors = {"classes": self.classes, "words": self.words.spellings}
        save_tensors(path.with_suffix(_CLASSES_SUFFIX), _CLASSES_KIND, tensors, {})

    @classmethod
    def load(cls, name: str, path: Path | None) -> Feature:
        path = required(name, path)
        tensors, _ = load_tensors(path.with_suffix(_CLASSES_SUFFIX), _CLASSES_KIND)
        model, classes = NGramModel.load(path, "cpu"), tensors["classes"]
        if classes.max() >= len(model.vocabulary):
            raise InputError("comes from another training than its classes", path)
        return cls(model, classes, Vocabulary(tensors["words"]), name)

    def moses_line(self) -> None:
        return None


class WordPenalty(MosesFeature):
    """Minus the number of target words."""

    name, first_weights, column_order = "WordPenalty0", [-1.0], 4

    def score_options(self, phrases: Phrases) -> Tensor:
        return -phrases.target_lengths


class PhrasePenalty(MosesFeature):
    """The number of phrases."""

    name, first_weights, column_order = "PhrasePenalty0", [0.2], 5

    def score_options(self, phrases: Phrases) -> Tensor:
        return torch.ones_like(phrases.rows)


class _PairScores(MosesFeature):
    """The scores of the pairs that come from the supplies of this name."""

    def score_options(self, phrases: Phrases) -> Tensor:
        scores = phrases.rows.new_zeros(len(phrases), self.width, dtype=torch.float32)
        for supply, places, pairs in phrases.options.by_supply(phrases.rows):
            if supply.name == self.name:
                scores[places] = supply.pairs.scores_of(pairs)
        return scores


class TranslationModel(_PairScores):
    """A phrase table's natural log scores. Each of several tables offers its own options."""

    name, column_order, file_name = "TranslationModel0", 6, "table-{}.safetensors"

    def __init__(self, table: PhraseTable, name: str | None = None) -> None:
        super().__init__(name)
        self.table, self.width = table, table.pairs.score_count
        self.first_weights = [0.2] * self.width

    def save(self, path: Path) -> None:
        self.table.save(path)

    @classmethod
    def load(cls, name: str, path: Path | None) -> Feature:
        return cls(PhraseTable.load(required(name, path), "cpu"), name)

    def moses_line(self) -> str:
        return f"PhraseDictionaryMemory name={self.name} num-features={self.width} {_FACTORS}"


class InputFeature(MosesFeature):
    """The sum of the log scores of a lattice's arcs."""

    name, first_weights, column_order = "InputFeature0", [0.2], 7

    def score_options(self, phrases: Phrases) -> Tensor:
        return phrases.options.matches.input_scores[phrases.matches]

    def moses_line(self) -> str:
        return f"{super().moses_line()} num-features=1 num-input-features=1 real-word-count=0"


class UnknownWordPenalty(_PairScores):
    """-100 for each word that no table translates. Every model has it, and it is not tuned."""

    name, first_weights, column_order = "UnknownWordPenalty0", [1.0], 9


def required(name: str, path: Path | None) -> Path:
    if path is None:
        raise InputError(f'the feature {name} lacks its "file"')
    return path
