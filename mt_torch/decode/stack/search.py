"""The stack search: one loop over stacks, each step of which covers a whole batch."""

from dataclasses import dataclass

import torch
from torch import Tensor

from mt_torch.decode.batching import search_in_batches
from mt_torch.decode.derivations import Translations
from mt_torch.decode.inputs import Inputs
from mt_torch.decode.kbest import ITEM_BYTES, NONE, Hypergraph, extract_kbest
from mt_torch.decode.model import DISTORTION, INPUT, REORDERING, LogLinearModel
from mt_torch.decode.options import Options
from mt_torch.decode.ranking import FORWARD, MONOTONE
from mt_torch.decode.recombination import TABLE_CELLS
from mt_torch.decode.settings import SearchSettings
from mt_torch.decode.stack.expand import expand_stack
from mt_torch.decode.stack.features import order_features
from mt_torch.decode.stack.merge import Scratch, merge_stack
from mt_torch.decode.stack.score import hash_forward_scores, score_candidates
from mt_torch.decode.stack.spans import FAR, measure_spans
from mt_torch.decode.stack.state import Batch, Candidates, Hypotheses, Problem, Scored
from mt_torch.tensors.ragged import offsets_of

_EDGE_BYTES, _CANDIDATE_BYTES, _HYPOTHESIS_BYTES = 24, 20, 64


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


class StackSearch:
    """The search for one batch of lattices and their options."""

    def __init__(
        self, model: LogLinearModel, inputs: Inputs, options: Options, settings: SearchSettings
    ) -> None:
        self.lattices, self.options = inputs.lattices, options
        matches, reordering = options.matches, options.reordering
        estimates = reordering[:, :FORWARD] + reordering[:, FORWARD + MONOTONE, None]
        estimates += options.scores[:, None]
        match_scores = estimates[matches.options[:, 0], MONOTONE]
        match_scores += model.weight(INPUT) * matches.input_scores
        forward_hashes = torch.empty_like(options.scores, dtype=torch.int64)
        hash_forward_scores(len(forward_hashes), reordering, forward_hashes)
        limit = settings.distortion_limit
        self.problem = Problem(
            matches,
            measure_spans(self.lattices, matches, match_scores, limit),
            options.scores,
            reordering,
            estimates,
            forward_hashes,
            REORDERING in model.layout,
            model.weight(INPUT),
            model.weight(DISTORTION),
            max(model.weight(DISTORTION), 0.0),
            FAR - 1 if limit is None else min(limit, FAR - 1),
            min(settings.ibm_window or FAR, FAR),
        )
        self.sizes = self._measure(settings.beam)

    def run(self, k: int, distinct: bool) -> Translations:
        """The `k` best translations of each lattice, in the lattices' order."""
        lengths, sizes = self.lattices.lengths, self.sizes
        distinct_lengths, rows = lengths.unique(return_inverse=True)
        rings = [sizes.within(length).ring_bytes for length in distinct_lengths.tolist()]
        costs = lengths.new_tensor(rings)[rows] + lengths * sizes.beam * _EDGE_BYTES
        costs += self._room(lengths, k) * ITEM_BYTES
        return search_in_batches(lengths, costs, lambda some: self._search(some, k, distinct))

    def order_features(self, translations: Translations) -> dict[str, Tensor]:
        """The values of the features that depend on the order of the phrases."""
        return order_features(self.lattices, self.options, self.problem.spans, translations)

    def _measure(self, beam: int) -> _Sizes:
        matches, horizons = self.problem.matches, self.problem.spans.horizons
        widest = int((matches.ends - matches.starts).max()) if len(matches.ends) else 1
        band = int((horizons - torch.arange(len(horizons), device=horizons.device)).max())
        return _Sizes(beam, 1 << widest.bit_length(), min(band // 2, self.problem.ibm_window) + 1)

    def _room(self, lengths: Tensor, k: int) -> Tensor:
        """A guess at how many items k-best extraction needs."""
        return self.sizes.beam + (lengths + 1) * (8 + 4 * k)

    def _search(self, sentences: Tensor, k: int, distinct: bool) -> Translations:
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
        candidates, scored, scratch = self._allocate(batch, sizes, int(edge_offsets[-1]))
        problem, targets = self.problem, self.options.targets
        expand = expand_stack.bind(problem, batch, hypotheses, candidates)
        score = score_candidates.bind(problem, targets, batch, hypotheses, candidates, scored)
        merge = merge_stack.bind(problem, batch, hypotheses, candidates, scored, scratch)

        unfinished = lengths.tolist()
        for stack in range(1, unfinished[0] + 1):
            while unfinished[-1] < stack:
                unfinished.pop()
            expand(len(unfinished), stack - 1)
            score(len(unfinished) * sizes.beam, stack)
            merge(len(unfinished), stack)

        graph, words = scored.graph, self.options.text.ids
        best = extract_kbest(graph, words, k, distinct, self._room(lengths, k))
        steps = torch.stack(
            [scored.edge_matches[best.edges.values], graph.options[best.edges.values]], 1
        )
        return Translations(best.offsets, best.edges.with_values(steps), best.scores)

    def _start_hypotheses(self, batch: Batch, sizes: _Sizes) -> Hypotheses:
        """Stack 0 holds one hypothesis, whose one gap is the whole lattice."""
        automata, lengths = self.options.targets.automata, batch.lengths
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
            lm_states=empty(sentences * beam, len(self.options.targets.automata)),
            fingerprints=empty(sentences * beam, dtype=torch.int64),
        )
        scratch = Scratch(
            tables=empty(sentences, TABLE_CELLS * beam),
            winners=empty(sentences, beam),
            priorities=empty(sentences, beam, dtype=torch.float64),
        )
        return candidates, scored, scratch
