"""Recombines a stack's scored candidates, and makes hypotheses of the best."""

from typing import NamedTuple

from mt_torch.decode.ranking import FORWARD
from mt_torch.decode.recombination import recombine
from mt_torch.decode.selection import sort_best
from mt_torch.decode.stack.score import cover
from mt_torch.decode.stack.state import (
    MATCH,
    OPTION,
    PARENT,
    Batch,
    Candidates,
    Hypotheses,
    Problem,
    Scored,
    slot_of,
)
from mt_torch.kernels.launch import Array, device_function, kernel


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
