"""Lets the features that the kernels do not know score each stack's candidates."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from mt_torch.decode.kbest import NONE, Hypergraph
from mt_torch.decode.stack.state import Batch, Candidates, Scored, slot_of
from mt_torch.errors import InputError
from mt_torch.features.base import Feature
from mt_torch.features.phrases import Options, Phrases
from mt_torch.kernels.launch import Array, device_function, kernel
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
    def score(
        self, batch: Batch, candidates: Candidates, scored: Scored, sentences: int, stack: int
    ) -> None:
        """Add to the scores and fingerprints of a stack, for the batch's first `sentences`."""
        counts = candidates.counts.view(-1, batch.ring)[:sentences, stack % batch.ring]
        owners, ranks = expand_ranges(torch.zeros_like(counts), counts)
        steps, graph = _Steps(batch, stack, owners, ranks), scored.graph
        matches, rows = owners.new_empty(2, len(owners))
        before = owners.new_empty(len(owners), self.states.shape[1])
        _gather(len(owners), steps, graph, scored.edge_matches, self.states, matches, rows, before)
        is_last = batch.lengths.index_select(0, owners) == stack
        phrases = Phrases(self.options, matches, rows, is_last, self.prepared)
        values, states = self.feature.advance(before, phrases)
        values = self.feature.checked(values, phrases)
        if states.shape != before.shape or states.is_floating_point():
            cause = f"must give integer states of shape {(*before.shape,)}, like those it gets"
            raise InputError(f"{self.feature.name} {cause}")
        new = values.contiguous(), states.long().contiguous()
        _record(
            len(owners), steps, candidates, scored, self.weights, *new, self.values, self.states
        )


class _Steps(NamedTuple):
    """The K candidates of one stack."""

    batch: Batch
    stack: int
    sentences: Array  # [K] int64
    ranks: Array  # [K] int64, within their stacks


@device_function
def _edge_of(steps: _Steps, step: int) -> int:
    first = steps.batch.first_edges[steps.sentences[step]]
    return first + (steps.stack - 1) * steps.batch.beam + steps.ranks[step]


@kernel(grain=8192)
def _gather(
    step: int,
    steps: _Steps,
    graph: Hypergraph,
    edge_matches: Array,
    states: Array,
    matches: Array,
    rows: Array,
    before: Array,
) -> None:
    edge = _edge_of(steps, step)
    matches[step], rows[step] = edge_matches[edge], graph.options[edge]
    tail = len(states) - 1 if graph.tails[edge, 0] == NONE else graph.tails[edge, 0]
    for cell in range(states.shape[1]):
        before[step, cell] = states[tail, cell]


@kernel(grain=8192)
def _record(
    step: int,
    steps: _Steps,
    candidates: Candidates,
    scored: Scored,
    weights: Array,
    new_values: Array,
    new_states: Array,
    values: Array,
    states: Array,
) -> None:
    batch, sentence, rank = steps.batch, steps.sentences[step], steps.ranks[step]
    edge, lane, gain = _edge_of(steps, step), sentence * batch.beam + rank, 0.0
    for column in range(len(weights)):
        values[edge, column] = new_values[step, column]
        gain += weights[column] * new_values[step, column]
    scored.graph.scores[edge] += gain
    slot = slot_of(batch, sentence, steps.stack)
    candidates.priorities[slot * candidates.capacity + rank] += gain
    fingerprint = scored.fingerprints[lane]
    for cell in range(states.shape[1]):
        states[edge, cell] = new_states[step, cell]
        fingerprint = mix(fingerprint, new_states[step, cell])
    scored.fingerprints[lane] = 0 if batch.lengths[sentence] == steps.stack else fingerprint
