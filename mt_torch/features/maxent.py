"""The features that score word order by a MaxEnt model, in both decoders (I2R 2.2)."""

import math
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor

from mt_torch.errors import InputError
from mt_torch.features.base import Feature
from mt_torch.features.phrases import Matches, Options, Phrases
from mt_torch.features.standard import required
from mt_torch.kernels.launch import Array, device_function, kernel
from mt_torch.lattice.batch import Lattices
from mt_torch.maxent.reordering import Boundaries, BoundaryTables, ReorderingModel, meeting_logit
from mt_torch.tensors.text import Text
from mt_torch.tensors.vocabulary import Vocabulary

_NO_PHRASE = -1


class _MaxEntFeature(Feature):
    column_order = 2

    def __init__(self, model: ReorderingModel, name: str | None = None) -> None:
        super().__init__(name)
        if names := model.lexicon.phrase_templates:
            raise InputError(
                f"a decoder cannot use this MaxEnt model: its template '{names[0]}' reads whole "
                "phrases, and only templates of one word can be looked up in a search"
            )
        self.model = model

    def save(self, path: Path) -> None:
        self.model.save(path)

    @classmethod
    def load(cls, name: str, path: Path | None) -> Feature:
        return cls(ReorderingModel.load(required(name, path), "cpu"), name)


class MaxEntReordering(_MaxEntFeature):
    """The log probability of each merge's order, summed over straight and over inverted ones."""

    name, width, first_weights = "MaxEntReordering0", 2, (0.5, 0.5)
    is_fused, decoders, file_name = True, ("btg",), "maxent.safetensors"


class Inversion(Feature):
    """The number of inverted merges."""

    name, is_fused, decoders, column_order = "Inversion0", True, ("btg",), 2

    def __init__(self, name: str | None = None, weight: float = -1.0) -> None:
        super().__init__(name)
        self.first_weights = [weight]


class Bracketing(Feature):
    """The log probability, under the MaxEnt model, that each span of two words or more is one."""

    name, first_weights = "Bracketing0", (0.1,)
    is_fused, decoders, column_order = True, ("btg",), 2


class _Blocks(NamedTuple):
    """A batch's O options as the model sees them."""

    tables: BoundaryTables
    source: Array  # [O, 2] int32: the rows of the first and last word in the tables
    target: Array


class MaxEntPhraseOrder(_MaxEntFeature):
    """A MaxEnt reordering model in the stack decoder, which takes two phrases in a row as blocks.

    The log probabilities of their orders are summed in four columns: straight and inverted where
    they are neighbours in the source, and then the same where they are not.
    """

    name, width, first_weights = "MaxEntPhraseOrder0", 4, (0.2, 0.2, 0.1, 0.1)
    decoders, file_name = ("stack",), "maxent-{}.safetensors"
    initial_state = (_NO_PHRASE, _NO_PHRASE)  # the last phrase's option and match

    def __init__(self, model: ReorderingModel, name: str | None = None) -> None:
        super().__init__(model, name)
        if model.needs_trees:
            raise InputError(f"a {model.kind} model needs the BTG decoder; train a bound model")

    def prepare(self, inputs: Lattices, target_vocabulary: Vocabulary) -> list[_Blocks]:
        return []  # The first step fills it, since only then are the options known.

    def advance(self, states: Tensor, phrases: Phrases) -> tuple[Tensor, Tensor]:
        if not phrases.prepared:
            phrases.prepared.append(self._describe(phrases.options))
        after = torch.stack([phrases.rows, phrases.matches], 1)
        values = after.new_zeros((len(after), self.width), dtype=torch.float64)
        _score_steps(
            len(after), phrases.prepared[0], phrases.options.matches, states, after, values
        )
        return values, after

    def _describe(self, options: Options) -> _Blocks:
        rows = torch.arange(len(options.pairs), device=options.pairs.device)
        vocabularies, edges = zip(_edges(options.sources(rows)), _edges(options.text), strict=True)
        return _Blocks(self.model.boundary_tables(*vocabularies), *edges)


def maxent_features(model: ReorderingModel, decoder: str) -> list[Feature]:
    """Those through which a decoder uses a model."""
    if decoder == "stack":
        return [MaxEntPhraseOrder(model)]
    brackets = [] if model.bracketing is None else [Bracketing()]
    return [MaxEntReordering(model), Inversion(weight=0.0), *brackets]


def _edges(phrases: Text) -> tuple[Vocabulary, Tensor]:
    """The V words that begin or end a phrase, and each phrase's two of them, or V: [K, 2]."""
    values, offsets = phrases.ids
    has_words = phrases.ids.lengths > 0
    words = values[torch.stack([offsets[:-1], offsets[1:] - 1], 1)[has_words]]
    is_used = torch.zeros(len(phrases.vocabulary), dtype=torch.bool, device=values.device)
    is_used[words] = True
    edges = values.new_full((len(phrases), 2), int(is_used.sum()))
    edges[has_words] = (is_used.cumsum(0) - 1).int()[words]
    return phrases.vocabulary.select(is_used.nonzero().squeeze(1)), edges


@kernel(grain=4096)
def _score_steps(
    step: int, blocks: _Blocks, matches: Matches, before: Array, after: Array, values: Array
) -> None:
    if before[step, 0] == _NO_PHRASE:
        return
    is_inverted = matches.starts[after[step, 1]] < matches.starts[before[step, 1]]
    left, right = (after[step], before[step]) if is_inverted else (before[step], after[step])
    logit = blocks.tables.bias + _side_logit(blocks.tables.source, blocks.source, left[0], right[0])
    logit += _side_logit(blocks.tables.target, blocks.target, left[0], right[0])
    against = -logit if is_inverted else logit
    column = is_inverted + 2 * (matches.ends[left[1]] != matches.starts[right[1]])
    values[step, column] = -max(against, 0.0) - math.log(1 + math.exp(-abs(against)))


@device_function
def _side_logit(side: Boundaries, edges: Array, left: int, right: int) -> float:
    words = edges[left, 0], edges[left, 1], edges[right, 0], edges[right, 1]
    logit = meeting_logit(side, words[0], words[1], words[2], words[3])
    for edge in range(4):
        logit += side.logits[words[edge], edge]
    return logit
