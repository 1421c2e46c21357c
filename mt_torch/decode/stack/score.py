"""Scores a stack's candidates exactly, recombines them, and makes hypotheses of the best."""

from typing import NamedTuple

import numpy as np

from mt_torch.decode.selection import recombine, sort_best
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
from mt_torch.features.standard import FORWARD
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
    scored.jumps[edge], scored.orientations[edge] = jump, orientation


@kernel(grain=16384)
def hash_forward_scores(option: int, reordering: Array, hashes: Array) -> None:
    digest = 0
    for orientation in range(3):
        score = reordering[option, FORWARD + orientation] + 0.0  # Adding 0 turns -0 into 0.
        digest = mix(digest, np.float64(score).view(np.int64))  # type: ignore[arg-type]
    hashes[option] = digest


class Scratch(NamedTuple):
    """Working space for each of B sentences."""

    tables: Array  # [B, 4 * beam] int32: from a fingerprint to its place among the winners
    winners: Array  # [B, beam] int32: the best candidate of each fingerprint
    priorities: Array  # [B, beam] float64: theirs


@kernel(grain=16)
def merge_stack(
    sentence: int,
    problem: Problem,
    batch: Batch,
    hypotheses: Hypotheses,
    candidates: Candidates,
    scored: Scored,
    scratch: Scratch,
    stack: int,
) -> None:
    slot = slot_of(batch, sentence, stack)
    first_entry = slot * candidates.capacity
    first_edge = batch.first_edges[sentence] + (stack - 1) * batch.beam
    winners, priorities = scratch.winners[sentence], scratch.priorities[sentence]
    fingerprints = scored.fingerprints[sentence * batch.beam :][: candidates.counts[slot]]
    count = recombine(scored.graph, first_edge, fingerprints, scratch.tables[sentence], winners)
    if stack == batch.lengths[sentence]:
        scored.graph.roots[sentence] = first_edge + winners[0]
        return
    for place in range(count):
        priorities[place] = candidates.priorities[first_entry + winners[place]]
    keep = min(count, batch.stack_size)
    sort_best(priorities, winners, 0, count, keep)
    hypotheses.counts[sentence] = keep
    for place in range(keep):
        rank, child = winners[place], slot * batch.stack_size + place
        hypotheses.nodes[child] = first_edge + rank
        hypotheses.scores[child] = scored.graph.scores[first_edge + rank]
        for lm in range(scored.lm_states.shape[1]):
            hypotheses.lm_states[child, lm] = scored.lm_states[sentence * batch.beam + rank, lm]
        _take_step(problem, hypotheses, candidates.steps[first_entry + rank], child)


@device_function
def _take_step(problem: Problem, hypotheses: Hypotheses, step: Array, child: int) -> None:
    """Give a hypothesis its parent's gaps less the new phrase, and that phrase's state."""
    parent, match = step[PARENT], step[MATCH]
    start, end = problem.matches.starts[match], problem.matches.ends[match]
    hypotheses.last_spans[child, 0], hypotheses.last_spans[child, 1] = start, end
    hypotheses.coverage[child] = cover(hypotheses.coverage[parent], start, end)
    for orientation in range(3):
        forward = problem.reordering[step[OPTION], FORWARD + orientation]
        hypotheses.forward[child, orientation] = forward
    old, new, count = hypotheses.gaps[parent], hypotheses.gaps[child], 0
    for gap in range(hypotheses.gap_counts[parent]):
        if old[gap, 0] < start:
            new[count, 0], new[count, 1] = old[gap, 0], min(old[gap, 1], start)
            count += 1
        if old[gap, 1] > end:
            new[count, 0], new[count, 1] = max(old[gap, 0], end), old[gap, 1]
            count += 1
    hypotheses.gap_counts[child] = count
