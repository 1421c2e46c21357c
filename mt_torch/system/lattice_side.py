"""Fits a user's lattices to a system: its spelling of the words, and a weight for the scores."""

import copy
from collections.abc import Iterator
from typing import TYPE_CHECKING

import torch

from mt_torch.decode.model import INPUT, LogLinearModel
from mt_torch.lattice.batch import Lattices
from mt_torch.lattice.graphs import EPSILON
from mt_torch.lattice.respelling import respell_arcs
from mt_torch.tensors.batching import split_runs
from mt_torch.tensors.ragged import offsets_of
from mt_torch.tensors.text import Text

if TYPE_CHECKING:
    from mt_torch.preprocess.pipeline import TextPipeline

DEFAULT_WEIGHT_RATIO = 2.0  # of the arc scores' weight to the language models'
_EPSILON_GROWTH = 8  # about how many times more room a lattice with epsilons takes


def with_arc_scores(model: LogLinearModel) -> LogLinearModel:
    """The model, or if it lacks the arc score feature, a view of it with a default weight."""
    if INPUT in model.layout:
        return model
    weight = DEFAULT_WEIGHT_RATIO * sum(abs(model.weight(name)) for name in model.language_models)
    view = copy.copy(model)
    *others, unknown_words = model.layout.items()
    view.layout = dict([*others, (INPUT, 1), unknown_words])
    view.weights = model.weights | {INPUT: [weight]}
    return view


def split_lattices(lattices: Lattices, most_arcs: int) -> Iterator[Lattices]:
    """Runs of lattices with about so many arcs, or fewer where there are epsilons."""
    bounds = lattices.arc_offsets[lattices.node_offsets]
    has_epsilons = offsets_of(lattices.words == EPSILON)[bounds].diff() > 0
    sizes = (bounds.diff() + 1) * torch.where(has_epsilons, _EPSILON_GROWTH, 1)
    return (lattices.slice(first, stop) for first, stop in split_runs(sizes, most_arcs))


def spell_as_source(lattices: Lattices, source: "TextPipeline", model: LogLinearModel) -> Lattices:
    """A word that a table knows, as it is or in the system's casing, is a token already.

    Any other is tokenized on its own. A first word always takes the system's casing.
    """
    is_first = torch.isin(lattices.starts(), lattices.node_offsets)
    keys, rows = (2 * lattices.words + is_first).unique(return_inverse=True)
    spellings = [*lattices.vocabulary.words, ""]  # The last is EPSILON's.
    written = [spellings[word] for word in (keys >> 1).tolist()]
    cased = source.apply_casing(written)
    tokens = [
        word if is_known and not key & 1 else other
        for word, other, is_known, key in zip(
            written, cased, _are_known(written, model), keys.tolist(), strict=True
        )
    ]
    if raw := [row for row, is_known in enumerate(_are_known(tokens, model)) if not is_known]:
        for row, line in zip(raw, source.encode([written[row] for row in raw]), strict=True):
            tokens[row] = line
    return respell_arcs(lattices, Text.from_lines(tokens).to(lattices.device).select(rows))


def _are_known(words: list[str], model: LogLinearModel) -> list[bool]:
    """An empty word counts as known."""
    text = Text.from_lines(words)
    ids = torch.stack([text.ids_in(t.source_vocabulary).values for t in model.tables.values()])
    return (text.ids.filter(ids.amax(0) < 0).lengths == 0).tolist()
