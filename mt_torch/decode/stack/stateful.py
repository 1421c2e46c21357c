"""Lets the features that the kernels do not know score each stack's candidates."""

from typing import Any

import torch
from torch import Tensor

from mt_torch.decode.kbest import NONE
from mt_torch.decode.stack.state import Batch, Candidates
from mt_torch.errors import InputError
from mt_torch.features.base import Feature
from mt_torch.features.phrases import Options, Phrases
from mt_torch.kernels.launch import Array, kernel
from mt_torch.tensors.hashing import mix
from mt_torch.tensors.ragged import expand_ranges


class StatefulScorer:
    """Keeps one feature's value and state for each of the E edges of a batch's hypergraph."""

    def __init__(
        self, feature: Feature, weights: Tensor, options: Options, prepared: Any, edges: int
    ) -> None:
        self.feature, self.weights = feature, weights
        self.options, self.prepared = options, prepared
        self.values = weights.new_empty(edges, feature.width)
        # The last row, which a tail of NONE finds, is the state before the first phrase.
        self.states = weights.new_empty(edges + 1, len(feature.initial_state), dtype=torch.int64)
        self.states[-1] = self.states.new_tensor(feature.initial_state)

    @torch.no_grad()
    def score(self, batch: Batch, candidates: Candidates, sentences: int, stack: int) -> None:
        """Add to the scores and fingerprints of a stack, for the batch's first `sentences`."""
        firsts, stops = (candidates.bounds[:sentences, n % 2] for n in (stack, stack + 1))
        owners, edges = expand_ranges(firsts, stops - firsts)
        if len(edges) == 0:
            return
        matches, rows = edges.new_empty(2, len(edges))
        before = edges.new_empty(len(edges), self.states.shape[1])
        _gather(len(edges), edges, candidates, self.states, matches, rows, before)
        is_last = batch.lengths.index_select(0, owners) == candidates.stacks.index_select(0, edges)
        phrases = Phrases(self.options, matches, rows, is_last, self.prepared)
        values, states = self.feature.advance(before, phrases)
        values = self.feature.checked(values, phrases)
        if states.shape != before.shape or states.is_floating_point():
            cause = f"must give integer states of shape {(*before.shape,)}, like those it gets"
            raise InputError(f"{self.feature.name} {cause}")
        new = values.contiguous(), states.long().contiguous()
        _record(
            len(edges), edges, is_last, candidates, self.weights, *new, self.values, self.states
        )


@kernel(grain=8192)
def _gather(
    step: int,
    edges: Array,
    candidates: Candidates,
    states: Array,
    matches: Array,
    rows: Array,
    before: Array,
) -> None:
    edge, graph = edges[step], candidates.graph
    matches[step], rows[step] = candidates.matches[edge], graph.options[edge]
    tail = len(states) - 1 if graph.tails[edge, 0] == NONE else graph.tails[edge, 0]
    for cell in range(states.shape[1]):
        before[step, cell] = states[tail, cell]


@kernel(grain=8192)
def _record(
    step: int,
    edges: Array,
    is_last: Array,
    candidates: Candidates,
    weights: Array,
    new_values: Array,
    new_states: Array,
    values: Array,
    states: Array,
) -> None:
    edge, gain = edges[step], 0.0
    for column in range(len(weights)):
        values[edge, column] = new_values[step, column]
        gain += weights[column] * new_values[step, column]
    candidates.graph.scores[edge] += gain
    candidates.priorities[edge] += gain
    fingerprint = candidates.fingerprints[edge]
    for cell in range(states.shape[1]):
        states[edge, cell] = new_states[step, cell]
        fingerprint = mix(fingerprint, new_states[step, cell])
    candidates.fingerprints[edge] = 0 if is_last[step] else fingerprint
