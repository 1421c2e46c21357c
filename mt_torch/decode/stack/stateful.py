"""Lets the features that the kernels do not know score each stack's candidates."""

from typing import Any

import torch
from torch import Tensor

from mt_torch.decode.stack.state import Batch, Candidates, Scored
from mt_torch.errors import InputError
from mt_torch.features.base import Feature
from mt_torch.features.phrases import Options, Phrases
from mt_torch.tensors.hashing import hash_rows
from mt_torch.tensors.ragged import Ragged, expand_ranges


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
        edges = batch.first_edges[owners] + (stack - 1) * batch.beam + ranks
        graph, is_last = scored.graph, batch.lengths[owners] == stack
        matches, rows = scored.edge_matches[edges].long(), graph.options[edges].long()
        phrases = Phrases(self.options, matches, rows, is_last, self.prepared)
        before = self.states[graph.tails[edges, 0]]
        values, states = self.feature.advance(before, phrases)
        values = self.feature.checked(values, phrases)
        if states.shape != before.shape or states.is_floating_point():
            cause = f"must give integer states of shape {(*before.shape,)}, like those it gets"
            raise InputError(f"{self.feature.name} {cause}")
        states = states.long().contiguous()
        self.values[edges], self.states[edges] = values, states

        gains = (values * self.weights).sum(1)
        graph.scores[edges] += gains
        slots = owners * batch.ring + stack % batch.ring
        candidates.priorities[slots * candidates.capacity + ranks] += gains
        lanes, numbers = (
            owners * batch.beam + ranks,
            torch.arange(len(ranks) + 1, device=ranks.device),
        )
        cells = Ragged(states.view(-1), numbers * states.shape[1])
        mixed = hash_rows(cells, numbers[:-1], scored.fingerprints[lanes])
        scored.fingerprints[lanes] = mixed.masked_fill_(is_last, 0)
