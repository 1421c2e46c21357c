"""The log-linear model: phrase tables, language models, and a weight for every feature."""

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import torch
from torch import Tensor, nn

from mt_torch.decode.settings import Decoder
from mt_torch.errors import InputError
from mt_torch.kernels.devices import CPU
from mt_torch.lm.automaton import Automaton
from mt_torch.lm.model import NGramModel
from mt_torch.nbest.features import (
    UNKNOWN_WORD_PENALTY,
    Layout,
    Weights,
    named_weights,
    weight_vector,
)
from mt_torch.phrases.table import PhraseTable
from mt_torch.tensors.vocabulary import Vocabulary

if TYPE_CHECKING:
    from mt_torch.maxent.reordering import ReorderingModel

REORDERING = "LexicalReordering0"
DISTORTION = "Distortion0"
WORD_PENALTY = "WordPenalty0"
PHRASE_PENALTY = "PhrasePenalty0"
INPUT = "InputFeature0"
MAXENT_ORDER = "MaxEntReordering0"  # log p(order), summed over straight and over inverted merges
INVERSION = "Inversion0"
BRACKETING = "Bracketing0"

# The features that only one decoder has, and their widths.
ORDER_FEATURES = {
    "stack": {REORDERING: 6, DISTORTION: 1},
    "btg": {MAXENT_ORDER: 2, INVERSION: 1, BRACKETING: 1},
}


DEFAULT_TABLE_LIMIT = 20
LN_10 = math.log(10)


class LogLinearModel(nn.Module):
    """Tables and LMs are keyed by their feature names. The tables work in "either" mode.

    A built-in feature exists if the first weights name it. Later weights must name the same ones.
    """

    def __init__(
        self,
        tables: Mapping[str, PhraseTable],
        language_models: Mapping[str, NGramModel],
        weights: Mapping[str, Sequence[float]],
        table_limits: Mapping[str, int | None] | None = None,
        maxent: "ReorderingModel | None" = None,
    ) -> None:
        super().__init__()
        if not tables or not language_models:
            raise InputError("a system needs at least one phrase table and one language model")
        self.tables = dict(tables)
        self.language_models = dict(language_models)
        self.maxent = maxent
        self.parts = nn.ModuleList([*tables.values(), *language_models.values()])
        # How many translations of a source phrase are tried, or None for all.
        self.table_limits = dict.fromkeys(tables, DEFAULT_TABLE_LIMIT) | dict(table_limits or {})
        for name, limit in self.table_limits.items():
            if limit is not None and (not isinstance(limit, int) or limit < 1):
                raise InputError(f"the limit of {name} must be a whole number from 1 up, or none")
        widths = {
            **ORDER_FEATURES["stack"],
            **ORDER_FEATURES["btg"],
            **dict.fromkeys(language_models, 1),
            WORD_PENALTY: 1,
            PHRASE_PENALTY: 1,
            **{name: table.scores.shape[1] for name, table in tables.items()},
            INPUT: 1,
            UNKNOWN_WORD_PENALTY: 1,
        }
        present = {*weights, *tables, *language_models, UNKNOWN_WORD_PENALTY}
        self.layout: Layout = {name: width for name, width in widths.items() if name in present}
        self.weights = weights
        for number, table in enumerate(tables.values()):
            lm_words = self.lm_words(table.target_vocabulary)
            self.register_buffer(f"lm_words_{number}", lm_words, persistent=False)

    @property
    def device(self) -> torch.device:
        return next(self.buffers()).device

    @property
    def weights(self) -> Weights:
        return {name: list(values) for name, values in self._weights.items()}

    @weights.setter
    def weights(self, weights: Mapping[str, Sequence[float]]) -> None:
        vector = weight_vector({UNKNOWN_WORD_PENALTY: [1.0], **weights}, self.layout, CPU)
        self._weights = named_weights(vector, self.layout)

    def weight(self, name: str) -> float:
        """The weight of a feature with one value, or 0 if the model lacks it."""
        return self._weights.get(name, [0.0])[0]

    def weight_tensor(self, name: str, width: int) -> Tensor:
        """A feature's float64 weights, or `width` zeros if the model lacks it."""
        weights = self._weights.get(name, [0.0] * width)
        return torch.tensor(weights, dtype=torch.float64, device=self.device)

    @property
    def automata(self) -> tuple[Automaton, ...]:
        return tuple(model.automaton for model in self.language_models.values())

    @property
    def lm_weights(self) -> tuple[float, ...]:
        """The weights of the automata's log10 scores."""
        return tuple(self.weight(name) * LN_10 for name in self.language_models)

    def lm_words(self, vocabulary: Vocabulary) -> Tensor:
        """Each word's id in each language model: int32 [LMs, V]."""
        models = self.language_models.values()
        ids = [vocabulary.ids_in(model.vocabulary, model.unknown_word) for model in models]
        return torch.stack(ids).to(self.device)

    def table_lm_words(self, name: str) -> Tensor:
        """`lm_words` of a table's target vocabulary."""
        return self.get_buffer(f"lm_words_{list(self.tables).index(name)}")


def initial_weights(
    tables: Mapping[str, PhraseTable],
    language_models: Mapping[str, NGramModel],
    decoder: Decoder = "stack",
    maxent: "ReorderingModel | None" = None,
) -> Weights:
    """Moses' weights before tuning, and like ones for the BTG decoder's features."""
    if decoder == "stack":
        order = {REORDERING: [0.3] * 6, DISTORTION: [0.3]}
    elif maxent is None:
        order = {INVERSION: [-1.0]}
    else:
        order = {MAXENT_ORDER: [0.5, 0.5], INVERSION: [0.0]}
        order |= {} if maxent.bracketing is None else {BRACKETING: [0.1]}
    return {
        **order,
        **{name: [0.5 / len(language_models)] for name in language_models},
        WORD_PENALTY: [-1.0],
        PHRASE_PENALTY: [0.2],
        **{name: [0.2] * table.scores.shape[1] for name, table in tables.items()},
    }
