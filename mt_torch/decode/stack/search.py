"""The stack search: one loop over stacks, each step of which covers a whole batch."""

from dataclasses import dataclass

import torch
from torch import Tensor

from mt_torch.decode.kbest import ITEM_BYTES, NONE, Hypergraph, extract_kbest
from mt_torch.decode.search import Found, Inputs, Search
from mt_torch.decode.selection import TABLE_CELLS
from mt_torch.decode.settings import SearchSettings
from mt_torch.decode.stack.expand import expand_stack
from mt_torch.decode.stack.score import Scratch, hash_forward_scores, merge_stack, score_candidates
from mt_torch.decode.stack.spans import FAR, measure_spans
from mt_torch.decode.stack.state import Batch, Candidates, Hypotheses, Problem, Scored
from mt_torch.decode.stack.stateful import StatefulScorer
from mt_torch.features.model import LogLinearModel
from mt_torch.features.standard import (
    FORWARD,
    MONOTONE,
    Distortion,
    InputFeature,
    LexicalReordering,
)
from mt_torch.tensors.ragged import offsets_of

_EDGE_BYTES, _CANDIDATE_BYTES, _HYPOTHESIS_BYTES = 29, 20, 64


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
    def capacity(self) -> int:
        return 2 * self.beam

    def within(self, length: int) -> "_Sizes":
        """What is enough for inputs of up to this length."""
        ring, gaps = min(self.ring, 1 << length.bit_length()), min(self.gaps, length // 2 + 1)
        return _Sizes(self.beam, ring, gaps)

    @property
    def ring_bytes(self) -> int:
        hypotheses = self.stack_size * (_HYPOTHESIS_BYTES + 8 * self.gaps)
        return self.ring * (self.capacity * _CANDIDATE_BYTES + hypotheses)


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
        self.sizes = self._measure(settings.beam)

    def count_bytes(self, k: int) -> Tensor:
        lengths, sizes = self.lattices.lengths, self.sizes
        distinct_lengths, rows = lengths.unique(return_inverse=True)
        rings = [sizes.within(length).ring_bytes for length in distinct_lengths.tolist()]
        edge = _EDGE_BYTES + sum(8 * (f.width + len(f.initial_state)) for f, _ in self.stateful)
        costs = lengths.new_tensor(rings)[rows] + lengths * sizes.beam * edge
        return costs + self._room(lengths, k) * ITEM_BYTES

    def _measure(self, beam: int) -> _Sizes:
        matches, horizons = self.problem.matches, self.problem.spans.horizons
        widest = int((matches.ends - matches.starts).max()) if len(matches.ends) else 1
        band = int((horizons - torch.arange(len(horizons), device=horizons.device)).max())
        return _Sizes(beam, 1 << widest.bit_length(), min(band // 2, self.problem.ibm_window) + 1)

    def _room(self, lengths: Tensor, k: int) -> Tensor:
        """A guess at how many items k-best extraction needs."""
        return self.sizes.beam + (lengths + 1) * (8 + 4 * k)

    def search(self, sentences: Tensor, k: int, distinct: bool) -> Found:
        lengths = self.lattices.lengths[sentences]
        sizes = self.sizes.within(int(lengths[0]))
        edge_offsets = offsets_of(lengths * sizes.beam)
        batch = Batch(
            self.lattices.node_offsets[sentences],
            lengths,
            edge_offsets,
            sizes.beam,
            sizes.stack_size,
            sizes.ring,
        )
        hypotheses = self._start_hypotheses(batch, sizes)
        edge_count = int(edge_offsets[-1])
        candidates, scored, scratch = self._allocate(batch, sizes, edge_count)
        scorers = [
            StatefulScorer(feature, weights, self.options, self.prepared[feature.name], edge_count)
            for feature, weights in self.stateful
        ]
        problem, targets = self.problem, self.targets
        expand = expand_stack.bind(problem, batch, hypotheses, candidates)
        score = score_candidates.bind(problem, targets, batch, hypotheses, candidates, scored)
        merge = merge_stack.bind(problem, batch, hypotheses, candidates, scored, scratch)

        unfinished = lengths.tolist()
        for stack in range(1, unfinished[0] + 1):
            while unfinished[-1] < stack:
                unfinished.pop()
            expand(len(unfinished), stack - 1)
            score(len(unfinished) * sizes.beam, stack)
            for scorer in scorers:
                scorer.score(batch, candidates, scored, len(unfinished), stack)
            merge(len(unfinished), stack)

        graph, words = scored.graph, self.options.output.ids
        best = extract_kbest(graph, words, k, distinct, self._room(lengths, k))
        edges = best.edges.values
        steps = torch.stack([scored.edge_matches[edges], graph.options[edges]], 1)
        noted = {
            Distortion.name: -scored.jumps[edges].double(),
            LexicalReordering.name: scored.orientations[edges],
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

    def _allocate(
        self, batch: Batch, sizes: _Sizes, edges: int
    ) -> tuple[Candidates, Scored, Scratch]:
        def empty(*shape: int, dtype: torch.dtype = torch.int32) -> Tensor:
            return batch.lengths.new_empty(shape, dtype=dtype)

        sentences, beam, slots = len(batch.lengths), sizes.beam, len(batch.lengths) * sizes.ring
        candidates = Candidates(
            counts=batch.lengths.new_zeros(slots),
            cuts=empty(slots, dtype=torch.float64).fill_(-torch.inf),
            priorities=empty(slots * sizes.capacity, dtype=torch.float64),
            steps=empty(slots * sizes.capacity, 3),
            capacity=sizes.capacity,
        )
        scored = Scored(
            Hypergraph.allocate(edges, 1, sentences, batch.lengths.device),
            edge_matches=empty(edges),
            jumps=empty(edges),
            orientations=empty(edges, dtype=torch.int8),
            lm_states=empty(sentences * beam, len(self.targets.automata)),
            fingerprints=empty(sentences * beam, dtype=torch.int64),
        )
        scratch = Scratch(
            tables=empty(sentences, TABLE_CELLS * beam),
            winners=empty(sentences, beam),
            priorities=empty(sentences, beam, dtype=torch.float64),
        )
        return candidates, scored, scratch
