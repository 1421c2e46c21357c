"""The log-linear model: a list of features, and a weight for each of their columns."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import TypeVar

import torch
from torch import Tensor, nn

from mt_torch.errors import InputError
from mt_torch.features.base import Feature
from mt_torch.features.maxent import (
    Bracketing,
    Inversion,
    MaxEntPhraseOrder,
    MaxEntReordering,
    maxent_features,
)
from mt_torch.features.spelling import UnlistedWords
from mt_torch.features.standard import (
    LN_10,
    ClassLanguageModel,
    Distortion,
    InputFeature,
    LanguageModel,
    LexicalReordering,
    PhrasePenalty,
    TranslationModel,
    UnknownWordPenalty,
    WordPenalty,
)
from mt_torch.kernels.devices import CPU
from mt_torch.lm.automaton import Automaton
from mt_torch.lm.model import NGramModel
from mt_torch.maxent.reordering import ReorderingModel
from mt_torch.nbest.features import Layout, Weights, named_weights, weight_vector
from mt_torch.phrases.table import PhraseTable
from mt_torch.tensors.vocabulary import Vocabulary

Kind = TypeVar("Kind", bound=Feature)

DEFAULT_TABLE_LIMIT = 20
# The features that a saved system may name by their class, and that load with no code of a user's.
BUILT_IN: dict[str, type[Feature]] = {
    kind.__name__: kind
    for kind in (
        Bracketing,
        ClassLanguageModel,
        Distortion,
        InputFeature,
        Inversion,
        LanguageModel,
        LexicalReordering,
        MaxEntPhraseOrder,
        MaxEntReordering,
        PhrasePenalty,
        TranslationModel,
        UnknownWordPenalty,
        UnlistedWords,
        WordPenalty,
    )
}


def standard_features(
    tables: Sequence[PhraseTable],
    language_models: Sequence[NGramModel],
    decoder: str = "stack",
    maxent: ReorderingModel | None = None,
    lm_shares: Sequence[float] | None = None,
) -> list[Feature]:
    """Moses' features, or their like for the BTG decoder. LMs share their first weight."""
    order: list[Feature] = maxent_features(maxent, decoder) if maxent else []
    if decoder == "stack":
        order += [LexicalReordering(), Distortion()]
    elif not maxent:
        order.append(Inversion())
    shares = lm_shares or [1 / len(language_models)] * len(language_models)
    # Each LM's even part, scaled by its share. Tuning is sensitive to the last bit of these.
    weights = [0.5 / len(shares) * (share * len(shares)) for share in shares]
    lms = enumerate(zip(language_models, weights, strict=True))
    return [
        *order,
        *(LanguageModel(lm, f"LM{number}", weight) for number, (lm, weight) in lms),
        WordPenalty(),
        PhrasePenalty(),
        *(TranslationModel(table, f"TranslationModel{n}") for n, table in enumerate(tables)),
    ]


class LogLinearModel(nn.Module):
    """A feature that `weights` leaves out has its first weights."""

    def __init__(
        self,
        features: Iterable[Feature],
        weights: Mapping[str, Sequence[float]] | None = None,
        table_limits: Mapping[str, int | None] | None = None,
    ) -> None:
        super().__init__()
        self.features = _in_column_order(list(features))
        self.parts = nn.ModuleList(self.features)
        self.layout: Layout = {feature.name: feature.width for feature in self.features}
        self.tables = {f.name: f.table for f in self.of_kind(TranslationModel)}
        self.ngram_features = self.of_kind(LanguageModel)  # over words, or over their classes
        self.language_models = {
            f.name: f.model for f in self.ngram_features if not isinstance(f, ClassLanguageModel)
        }
        if not self.tables or not self.language_models:
            raise InputError("a system needs at least one phrase table and one language model")
        # How many translations of a source phrase are tried, or None for all.
        self.table_limits = {
            name: (table_limits or {}).get(name, DEFAULT_TABLE_LIMIT) for name in self.tables
        }
        for name, limit in self.table_limits.items():
            if limit is not None and (not isinstance(limit, int) or limit < 1):
                raise InputError(f"the limit of {name} must be a whole number from 1 up, or none")
        first = {
            f.name: [0.0] * f.width if f.first_weights is None else f.first_weights
            for f in self.features
        }
        self.weights = first | dict(weights or {})
        for number, table in enumerate(self.tables.values()):
            lm_words = self.lm_words(table.target_vocabulary)
            self.register_buffer(f"lm_words_{number}", lm_words, persistent=False)

    def with_feature(
        self, feature: Feature, weights: Sequence[float] | None = None
    ) -> "LogLinearModel":
        """A model that shares this one's features, and has one more."""
        added = self.weights | ({} if weights is None else {feature.name: weights})
        model = LogLinearModel([*self.features, feature], added, self.table_limits)
        return model.to(self.device)

    def of_kind(self, kind: type[Kind]) -> list[Kind]:
        return [feature for feature in self.features if isinstance(feature, kind)]

    @property
    def device(self) -> torch.device:
        return next(iter(self.tables.values())).device

    @property
    def maxent(self) -> ReorderingModel | None:
        """The model that scores a BTG's merges."""
        return next((feature.model for feature in self.of_kind(MaxEntReordering)), None)

    @property
    def weights(self) -> Weights:
        return {name: list(values) for name, values in self._weights.items()}

    @weights.setter
    def weights(self, weights: Mapping[str, Sequence[float]]) -> None:
        vector = weight_vector({UnknownWordPenalty.name: [1.0], **weights}, self.layout, CPU)
        self._weights = named_weights(vector, self.layout)

    def get_extra_state(self) -> Tensor:
        """The weights, so that they are part of the `state_dict`."""
        return weight_vector(self._weights, self.layout, CPU)

    def set_extra_state(self, state: Tensor) -> None:
        if len(state) != (width := sum(self.layout.values())):
            raise InputError(f"the state has {len(state)} weights, but the features have {width}")
        self.weights = named_weights(state, self.layout)

    def weight(self, name: str) -> float:
        """The weight of a feature with one value, or 0 if the model lacks it."""
        return self._weights.get(name, [0.0])[0]

    def weight_tensor(self, name: str, width: int) -> Tensor:
        """A feature's float64 weights, or `width` zeros if the model lacks it."""
        weights = self._weights.get(name, [0.0] * width)
        return torch.tensor(weights, dtype=torch.float64, device=self.device)

    @property
    def automata(self) -> tuple[Automaton, ...]:
        return tuple(feature.model.automaton for feature in self.ngram_features)

    @property
    def lm_weights(self) -> tuple[float, ...]:
        """The weights of the automata's log10 scores."""
        return tuple(self.weight(feature.name) * LN_10 for feature in self.ngram_features)

    def lm_words(self, vocabulary: Vocabulary) -> Tensor:
        """Each word's id in each language model: int32 [LMs, V]."""
        return torch.stack([f.ids_of(vocabulary).to(self.device) for f in self.ngram_features])

    def table_lm_words(self, name: str) -> Tensor:
        """`lm_words` of a table's target vocabulary."""
        return self.get_buffer(f"lm_words_{list(self.tables).index(name)}")


def _in_column_order(features: list[Feature]) -> list[Feature]:
    """The kernels find the features without a model of their own by name, so those are reserved."""
    kinds = [
        kind for kind in BUILT_IN.values() if not issubclass(kind, LanguageModel | TranslationModel)
    ]
    reserved, names = {kind.name: kind for kind in kinds if kind.is_fused}, set()
    for feature in features:
        if not isinstance(feature, Feature):
            raise InputError(f"a feature must be an instance of a Feature, not {feature!r}")
        name = feature.name
        if name in names or not re.fullmatch(r"[^\s=|]+", name):
            raise InputError(f"each feature needs a name of its own, without spaces, not '{name}'")
        if not isinstance(feature, reserved.get(name, Feature)):
            raise InputError(f"the name {name} is reserved for the built-in feature")
        if any(isinstance(feature, kind) and name != own for own, kind in reserved.items()):
            raise InputError(f"the feature {name} must keep its usual name, {type(feature).name}")
        if not (feature.is_fused or feature.has_state or feature.scores_options):
            raise InputError(f"the feature {name} must define score_options or advance")
        names.add(name)
    missing = [] if UnknownWordPenalty.name in names else [UnknownWordPenalty()]
    return sorted(features + missing, key=lambda feature: feature.column_order)
