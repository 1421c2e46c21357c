"""The features that score word order by a MaxEnt model, in both decoders (I2R 2.2)."""

import math
from pathlib import Path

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

# A block is its two nodes, and the tables' rows of its first and last source and target word.
_START, _END, _SOURCE, _TARGET, _BLOCK_SIZE = 0, 1, 2, 4, 6
_NO_BLOCK = -1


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


class MaxEntPhraseOrder(_MaxEntFeature):
    """A MaxEnt reordering model in the stack decoder: each phrase's order with the block before.

    A phrase that lies next to that block in the source joins it, and any other starts a new one.
    The columns sum the log probabilities of straight and of inverted order for phrases that join,
    and then for the others. A block that outgrows the model's window forgets its first words.
    """

    name, width, first_weights = "MaxEntPhraseOrder0", 4, (0.1, 0.2, 0.1, 0.2)
    decoders, file_name = ("stack",), "maxent-{}.safetensors"
    initial_state = (_NO_BLOCK,) * _BLOCK_SIZE

    def __init__(self, model: ReorderingModel, name: str | None = None) -> None:
        super().__init__(model, name)
        if model.needs_trees:
            raise InputError(f"a {model.kind} model needs the BTG decoder; train a bound model")

    def prepare(self, inputs: Lattices, target_vocabulary: Vocabulary) -> list[tuple]:
        return []  # The first step fills it, since only then are the options known.

    def advance(self, states: Tensor, phrases: Phrases) -> tuple[Tensor, Tensor]:
        if not phrases.prepared:
            phrases.prepared.append(self._tabulate(phrases.options))
        values = states.new_zeros((len(states), self.width), dtype=torch.float64)
        blocks = torch.empty_like(states)
        steps = phrases.matches, phrases.rows, states, blocks, values
        _score_steps(len(states), *phrases.prepared[0], self.model.examples.window, *steps)
        return values, blocks

    def _tabulate(self, options: Options) -> tuple[BoundaryTables, Matches, Tensor]:
        """The tables, the matches, and the four words of each option's block: int32 [O, 4]."""
        rows = torch.arange(len(options.pairs), device=options.pairs.device)
        sources, source_edges = _edges(options.sources(rows))
        targets, target_edges = _edges(options.text)
        words = torch.cat([source_edges, target_edges], 1)
        return self.model.boundary_tables(sources, targets), options.matches, words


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
    step: int,
    tables: BoundaryTables,
    spans: Matches,
    words: Array,
    window: int,
    matches: Array,
    rows: Array,
    before: Array,
    after: Array,
    values: Array,
) -> None:
    old, new = before[step], after[step]
    new[_START], new[_END] = spans.starts[matches[step]], spans.ends[matches[step]]
    for place in range(_SOURCE, _BLOCK_SIZE):
        new[place] = words[rows[step], place - _SOURCE]
    if old[_START] == _NO_BLOCK:
        return
    is_inverted = new[_START] < old[_START]
    left, right = (new, old) if is_inverted else (old, new)
    logit = tables.bias + _side_logit(tables.source, left, right, _SOURCE)
    logit += _side_logit(tables.target, left, right, _TARGET)
    against, is_apart = -logit if is_inverted else logit, left[_END] != right[_START]
    log_probability = -max(against, 0.0) - math.log(1 + math.exp(-abs(against)))
    values[step, is_inverted + 2 * is_apart] = log_probability
    if is_apart:
        return
    no_source, no_target = len(tables.source.logits) - 1, len(tables.target.logits) - 1
    new[_START], new[_SOURCE] = left[_START], left[_SOURCE]
    new[_END], new[_SOURCE + 1] = right[_END], right[_SOURCE + 1]
    if new[_TARGET + 1] == no_target:
        new[_TARGET + 1] = old[_TARGET + 1]
    if old[_TARGET + 1] != no_target:
        new[_TARGET] = old[_TARGET]
    if new[_END] - new[_START] > window:
        new[_SOURCE], new[_TARGET] = no_source, no_target


@device_function
def _side_logit(side: Boundaries, left: Array, right: Array, first: int) -> float:
    words = left[first], left[first + 1], right[first], right[first + 1]
    logit = meeting_logit(side, words[0], words[1], words[2], words[3])
    for edge in range(4):
        logit += side.logits[words[edge], edge]
    return logit
