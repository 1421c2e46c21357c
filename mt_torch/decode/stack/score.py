"""Gives each candidate of a stack its exact score, and records it as a hypergraph edge."""

import numpy as np

from mt_torch.decode.ranking import FORWARD
from mt_torch.decode.stack.spans import distance
from mt_torch.decode.stack.state import (
    MATCH,
    OPTION,
    PARENT,
    Batch,
    Candidates,
    Hypotheses,
    Problem,
    Scored,
    orientation_of,
    slot_of,
)
from mt_torch.decode.targets import Targets, append_option
from mt_torch.kernels.launch import Array, device_function, kernel
from mt_torch.lm.automaton import walk
from mt_torch.tensors.hashing import mix


@device_function
def cover(coverage: int, start: int, end: int) -> int:
    """Add a span to a coverage hash. Adjacent spans add up to the span of both."""
    return coverage + mix(1, end) - mix(1, start)


@kernel(grain=4096)
def score_candidates(
    lane: int,
    problem: Problem,
    targets: Targets,
    batch: Batch,
    hypotheses: Hypotheses,
    candidates: Candidates,
    scored: Scored,
    stack: int,
) -> None:
    sentence, rank = divmod(lane, batch.beam)
    slot = slot_of(batch, sentence, stack)
    if rank >= candidates.counts[slot]:
        return
    entry = slot * candidates.capacity + rank
    step = candidates.steps[entry]
    parent, match, option = step[PARENT], step[MATCH], step[OPTION]
    start, end = problem.matches.starts[match], problem.matches.ends[match]
    is_complete = stack == batch.lengths[sentence]

    context_gain, fingerprint = 0.0, cover(hypotheses.coverage[parent], start, end)
    for lm in range(len(targets.automata)):
        gain, state = append_option(targets, lm, hypotheses.lm_states[parent, lm], option)
        if is_complete:
            gain += walk(targets.automata[lm], state, targets.automata[lm].end_word)[0]
        context_gain += targets.weights[lm] * gain
        scored.lm_states[lane, lm] = state
        fingerprint = mix(fingerprint, state)
    candidates.priorities[entry] += context_gain

    # The start matters only to a swap, which needs a gap on its left.
    may_swap = problem.is_lexicalized and start != hypotheses.gaps[parent, 0, 0]
    fingerprint = mix(fingerprint, end << 32 | (start if may_swap else 0))
    scored.fingerprints[lane] = 0 if is_complete else fingerprint ^ problem.forward_hashes[option]

    orientation = orientation_of(hypotheses, parent, start, end)
    jump = distance(problem.spans, hypotheses.last_spans[parent, 1], start)
    score = hypotheses.scores[parent] + hypotheses.forward[parent, orientation] + context_gain
    score += problem.option_scores[option] + problem.reordering[option, orientation]
    score += problem.input_weight * problem.matches.input_scores[match]
    edge = batch.first_edges[sentence] + (stack - 1) * batch.beam + rank
    graph = scored.graph
    graph.scores[edge] = score - problem.distortion_weight * jump
    graph.tails[edge, 0], graph.options[edge] = hypotheses.nodes[parent], option
    scored.edge_matches[edge] = match


@kernel(grain=16384)
def hash_forward_scores(option: int, reordering: Array, hashes: Array) -> None:
    digest = 0
    for orientation in range(3):
        score = reordering[option, FORWARD + orientation] + 0.0  # Adding 0 turns -0 into 0.
        digest = mix(digest, np.float64(score).view(np.int64))  # type: ignore[arg-type]
    hashes[option] = digest
