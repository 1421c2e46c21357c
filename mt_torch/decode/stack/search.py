"""The stack search: its buffers, its widths, and its results."""

from dataclasses import dataclass

import torch
from torch import Tensor

from mt_torch.decode.kbest import ITEM_BYTES, NONE, Hypergraph, extract_kbest
from mt_torch.decode.search import Found, Inputs, Search
from mt_torch.decode.settings import SearchSettings
from mt_torch.decode.stack.beam import BINS, Tally, make_allowances
from mt_torch.decode.stack.rounds import RECOMBINE, ROUNDS, search_stacks
from mt_torch.decode.stack.score import hash_forward_scores
from mt_torch.decode.stack.spans import FAR, measure_spans
from mt_torch.decode.stack.state import NO_ARRIVAL, Arrivals, Batch, Candidates, Hypotheses, Problem
from mt_torch.decode.stack.stateful import StatefulScorer
from mt_torch.features.model import LogLinearModel
from mt_torch.features.standard import (
    FORWARD,
    MONOTONE,
    Distortion,
    InputFeature,
    LexicalReordering,
)
from mt_torch.kernels.teams import Teams
from mt_torch.tensors.ragged import offsets_of

_EDGE_BYTES, _HYPOTHESIS_BYTES = 61, 72
# How many units behind the leader the beam begins to narrow.
_CANDIDATE_MARGIN, _HYPOTHESIS_MARGIN = 2.35, 1.8


@dataclass(frozen=True)
class _Sizes:
    """The dimensions of a batch's buffers."""

    beam: int
    ring: int
    gaps: int

    @property
    def stack_size(self) -> int:
        return -(-self.beam // 4)

    @property
    def buckets(self) -> int:
        return 2 << (self.beam - 1).bit_length()

    def within(self, length: int) -> "_Sizes":
        """What is enough for inputs of up to this length."""
        ring, gaps = min(self.ring, 1 << length.bit_length()), min(self.gaps, length // 2 + 1)
        return _Sizes(self.beam, ring, gaps)

    @property
    def ring_bytes(self) -> int:
        hypotheses = self.stack_size * (_HYPOTHESIS_BYTES + 8 * self.gaps)
        return self.ring * (4 * self.buckets + hypotheses)


class StackSearch(Search):
    def __init__(self, model: LogLinearModel, inputs: Inputs, settings: SearchSettings) -> None:
        super().__init__(model, inputs, settings)
        self.stateful = [
            (feature, model.weight_tensor(feature.name, feature.width))
            for feature in model.features
            if feature.has_state
        ]
        options = self.options
        matches, reordering = options.matches, options.reordering
        estimates = reordering[:, :FORWARD] + reordering[:, FORWARD + MONOTONE, None]
        estimates += options.scores[:, None]
        match_scores = estimates[matches.options[:, 0], MONOTONE]
        match_scores += model.weight(InputFeature.name) * matches.input_scores
        forward_hashes = torch.empty_like(options.scores, dtype=torch.int64)
        hash_forward_scores(len(forward_hashes), reordering, forward_hashes)
        limit = settings.distortion_limit
        self.problem = Problem(
            matches,
            measure_spans(self.lattices, matches, match_scores, limit),
            self.zones,
            options.scores,
            reordering,
            estimates,
            forward_hashes,
            LexicalReordering.name in model.layout,
            model.weight(InputFeature.name),
            model.weight(Distortion.name),
            max(model.weight(Distortion.name), 0.0),
            FAR - 1 if limit is None else min(limit, FAR - 1),
            min(settings.ibm_window or FAR, FAR),
        )
        self.sizes, self.teams = self._measure(settings.beam), Teams.on(estimates.device)
        self.unit = _unit_of_context(model)
        self.allowances = (
            make_allowances(settings.beam, _CANDIDATE_MARGIN, estimates.device),
            make_allowances(self.sizes.stack_size, _HYPOTHESIS_MARGIN, estimates.device),
        )

    def count_bytes(self, k: int) -> Tensor:
        lengths, sizes = self.lattices.lengths, self.sizes
        distinct_lengths, rows = lengths.unique(return_inverse=True)
        rings = [sizes.within(length).ring_bytes for length in distinct_lengths.tolist()]
        edge = _EDGE_BYTES + 4 * len(self.targets.automata)
        edge += sum(8 * (f.width + len(f.initial_state)) for f, _ in self.stateful)
        costs = lengths.new_tensor(rings)[rows] + lengths * sizes.beam * edge
        costs += self.teams.team_size * (4 * BINS + 12 * sizes.ring)
        return costs + self._room(lengths, k) * ITEM_BYTES

    def _measure(self, beam: int) -> _Sizes:
        matches, horizons = self.problem.matches, self.problem.spans.horizons
        widest = int((matches.ends - matches.starts).max()) if len(matches.ends) else 1
        band = int((horizons - torch.arange(len(horizons), device=horizons.device)).max())
        return _Sizes(beam, 1 << widest.bit_length(), min(band // 2, self.problem.ibm_window) + 1)

    def _room(self, lengths: Tensor, k: int) -> Tensor:
        """A guess at how many items k-best extraction needs."""
        return 4 * self.sizes.beam + (lengths + 1) * (8 + 4 * k)

    def search(self, sentences: Tensor, k: int, distinct: bool) -> Found:
        lengths = self.lattices.lengths[sentences]
        sizes = self.sizes.within(int(lengths[0]))
        edge_offsets = offsets_of(lengths * sizes.beam)
        first_nodes = self.lattices.node_offsets[sentences]
        batch = Batch(first_nodes, lengths, *self.allowances, sizes.stack_size, sizes.ring)
        edge_count, teams = int(edge_offsets[-1]), self.teams
        hypotheses, arrivals = self._start_hypotheses(batch, sizes), self._await(batch, sizes)
        candidates = self._allocate(edge_offsets, edge_count)
        tally = Tally.allocate(len(lengths), teams.team_size, self.unit, lengths.device)
        scorers = [
            StatefulScorer(feature, weights, self.options, self.prepared[feature.name], edge_count)
            for feature, weights in self.stateful
        ]
        state = batch, hypotheses, candidates, arrivals, tally
        run = search_stacks.bind(teams, self.problem, self.targets, *state)

        # Only the features that the kernel does not know interrupt it.
        unfinished, done = lengths.tolist(), 0
        longest, lanes = unfinished[0], len(unfinished) * teams.team_size
        for stack in range(longest if scorers else 0):
            run(lanes, done, done := ROUNDS * stack + RECOMBINE)
            while unfinished[-1] <= stack:
                unfinished.pop()
            for scorer in scorers:
                scorer.score(batch, candidates, len(unfinished), stack)
        run(lanes, done, ROUNDS * longest)

        graph, words = candidates.graph, self.options.output.ids
        best = extract_kbest(graph, words, k, distinct, self._room(lengths, k))
        edges = best.edges.values
        steps = torch.stack([candidates.matches[edges], graph.options[edges]], 1)
        noted = {
            Distortion.name: -candidates.jumps[edges].double(),
            LexicalReordering.name: candidates.orientations[edges],
            **{scorer.feature.name: scorer.values[edges] for scorer in scorers},
        }
        recorded = {name: best.edges.with_values(values) for name, values in noted.items()}
        return Found(best.offsets, best.edges.with_values(steps), best.scores, recorded)

    def _start_hypotheses(self, batch: Batch, sizes: _Sizes) -> Hypotheses:
        """Stack 0 holds one hypothesis, whose one gap is the whole lattice."""
        automata, lengths = self.targets.automata, batch.lengths
        per_sentence = sizes.ring * sizes.stack_size
        size = len(lengths) * per_sentence
        hypotheses = Hypotheses(
            counts=torch.ones_like(lengths),
            nodes=lengths.new_empty(size, dtype=torch.int32),
            scores=lengths.new_empty(size, dtype=torch.float64),
            lm_states=lengths.new_empty(size, len(automata), dtype=torch.int32),
            last_spans=lengths.new_empty(size, 2, dtype=torch.int32),
            forward=lengths.new_empty(size, 3, dtype=torch.float64),
            coverage=lengths.new_empty(size),
            promising=lengths.new_empty(size),
            gap_counts=lengths.new_empty(size, dtype=torch.int32),
            gaps=lengths.new_empty(size, sizes.gaps, 2, dtype=torch.int32),
        )
        starts = slice(None, None, per_sentence)
        hypotheses.nodes[starts] = NONE
        hypotheses.scores[starts] = hypotheses.forward[starts] = hypotheses.coverage[starts] = 0
        for lm, automaton in enumerate(automata):
            hypotheses.lm_states[starts, lm] = automaton.start_state
        hypotheses.last_spans[starts] = batch.first_nodes[:, None]
        hypotheses.gap_counts[starts] = 1
        hypotheses.gaps[starts, 0, 0] = batch.first_nodes
        hypotheses.gaps[starts, 0, 1] = batch.first_nodes + lengths
        return hypotheses

    def _await(self, batch: Batch, sizes: _Sizes) -> Arrivals:
        """The first hypothesis leads stack 0, with the future cost of the whole lattice."""
        lengths, spans = batch.lengths, self.problem.spans
        shape = len(lengths) * sizes.ring, self.teams.team_size
        leaders = lengths.new_full(shape, -torch.inf, dtype=torch.float64)
        whole = spans.offsets[batch.first_nodes + lengths] + lengths
        leaders[:: sizes.ring, 0] = spans.futures[whole]
        buckets = lengths.new_full((shape[0], sizes.buckets), NONE, dtype=torch.int32)
        return Arrivals(buckets, lengths.new_full(shape, NO_ARRIVAL, dtype=torch.int32), leaders)

    def _allocate(self, offsets: Tensor, edges: int) -> Candidates:
        def empty(*shape: int, dtype: torch.dtype = torch.int32) -> Tensor:
            return offsets.new_empty((edges, *shape), dtype=dtype)

        return Candidates(
            Hypergraph.allocate(edges, 1, len(offsets) - 1, offsets.device),
            bounds=offsets[:-1, None].repeat(1, 2),
            parents=empty(),
            matches=empty(),
            stacks=empty(),
            priorities=empty(dtype=torch.float64),
            jumps=empty(),
            orientations=empty(dtype=torch.int8),
            lm_states=empty(len(self.targets.automata)),
            fingerprints=empty(dtype=torch.int64),
            groups=empty(2),
        )


def _unit_of_context(model: LogLinearModel) -> float:
    """About what context adds to a phrase's score. Scaling the weights scales it too."""

    def total(*names: str) -> float:
        return sum(abs(weight) for name in names for weight in model.weights.get(name, ()))

    stateful = total(*(feature.name for feature in model.features if feature.has_state))
    reordering = total(LexicalReordering.name, Distortion.name)
    return sum(map(abs, model.lm_weights)) + stateful + 0.3 * reordering or 1.0
