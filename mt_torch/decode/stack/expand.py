"""Extends a stack's hypotheses, and keeps the most promising candidates.

A candidate's priority is its score without LM context, plus the future cost of its gaps, plus the
distortion that it must still pay to visit them (Moore and Quirk, 2007). The last term stops
hypotheses that merely postpone their jumps from filling the beam.
"""

import math
from typing import NamedTuple

from mt_torch.decode.stack.beam import Gate, Tally, add_counts, admits, bin_of, let_in, open_gate
from mt_torch.decode.stack.spans import distance, future
from mt_torch.decode.stack.state import (
    Arrivals,
    Batch,
    Candidates,
    Hypotheses,
    Problem,
    leader_of,
    orientation_of,
    slot_of,
)
from mt_torch.kernels.launch import Array, device_function
from mt_torch.kernels.teams import Member, share_of


class _Visit(NamedTuple):
    """One member's pass over the extensions of its hypotheses."""

    member: Member
    tally: Tally
    allowances: Array
    is_counting: bool
    leader: float
    stack: int
    first_edge: int
    final_node: int


@device_function
def expand_stack(
    member: Member,
    problem: Problem,
    batch: Batch,
    hypotheses: Hypotheses,
    candidates: Candidates,
    arrivals: Arrivals,
    tally: Tally,
    stack: int,
    is_counting: bool,
) -> None:
    """The first or the third round of picking candidates."""
    sentence, allowances = member.team, batch.candidate_allowances
    slot = slot_of(batch, sentence, stack)
    first_edge = candidates.bounds[sentence, stack & 1]
    final_node = batch.first_nodes[sentence] + batch.lengths[sentence]
    leader = leader_of(arrivals, slot)
    visit = _Visit(member, tally, allowances, is_counting, leader, stack, first_edge, final_node)
    gate = open_gate(tally, allowances, member, is_counting)
    first, stop = share_of(member, 0, hypotheses.counts[sentence])
    for parent in range(slot * batch.stack_size + first, slot * batch.stack_size + stop):
        gate = _expand_hypothesis(problem, hypotheses, candidates, visit, gate, parent)
    if is_counting:
        add_counts(tally, member, gate)
    elif member.number == member.team_size - 1:
        candidates.bounds[sentence, ~stack & 1] = first_edge + gate.place


@device_function
def _expand_hypothesis(
    problem: Problem,
    hypotheses: Hypotheses,
    candidates: Candidates,
    visit: _Visit,
    gate: Gate,
    parent: int,
) -> Gate:
    """Try every phrase that Moses' jump and return rules, the IBM window and tags allow."""
    spans, matches, gaps = problem.spans, problem.matches, hypotheses.gaps[parent]
    first_gap, promising = gaps[0, 0], 0
    tried = -1 if visit.is_counting else hypotheses.promising[parent]
    outlook = hypotheses.scores[parent] + _estimate_rest(problem, hypotheses, parent)
    window, last_end = problem.ibm_window, hypotheses.last_spans[parent, 1]
    zones, has_zones = problem.zones, len(problem.zones.firsts) > 0
    due = _first_gap_of_zone(problem, hypotheses, parent) if has_zones else first_gap
    for gap in range(hypotheses.gap_counts[parent]):
        gap_start, gap_end = gaps[gap, 0], gaps[gap, 1]
        stop = min(gap_end, max(spans.horizons[first_gap], first_gap + 1), gap_start + window)
        window -= gap_end - gap_start
        for start in range(gap_start, stop):
            bit, place = 1 << ((start - first_gap) & 63), gate.place
            if not tried & bit:
                continue
            jump = distance(spans, last_end, start)
            # The first gap of the zone is always in reach, so that every hypothesis can finish.
            if jump > problem.distortion_limit and start != due:
                continue
            if has_zones and zones.firsts[start] != zones.firsts[last_end]:
                continue
            at_start = outlook - future(spans, gap_start, gap_end) + future(spans, gap_start, start)
            at_start -= problem.distortion_weight * jump
            for match in range(matches.offsets[start], matches.offsets[start + 1]):
                end = matches.ends[match]
                if end > gap_end:
                    break
                if has_zones and not _may_cross(problem, first_gap, due, start, end):
                    continue
                base = at_start + problem.input_weight * matches.input_scores[match]
                if start != first_gap:
                    way_back = distance(spans, first_gap, end)
                    if way_back > problem.distortion_limit and start != due:
                        continue
                    way_over = distance(spans, start, end) if end != visit.final_node else 0
                    base -= problem.owed_weight * (way_back + way_over)
                orientation = orientation_of(hypotheses, parent, start, end)
                base += future(spans, end, gap_end) + hypotheses.forward[parent, orientation]
                if base > -math.inf:  # Otherwise it leaves a gap without a path.
                    step = parent, match, orientation, visit.stack + end - start
                    gate = _offer_options(problem, candidates, visit, gate, step, base)
            promising |= bit * (gate.place > place)
    hypotheses.promising[parent] = promising
    return gate


@device_function
def _first_gap_of_zone(problem: Problem, hypotheses: Hypotheses, parent: int) -> int:
    """Where the zone that a hypothesis is in has its first uncovered node."""
    gaps, gap = hypotheses.gaps[parent], 0
    while gaps[gap, 0] < problem.zones.firsts[hypotheses.last_spans[parent, 1]]:
        gap += 1
    return gaps[gap, 0]


@device_function
def _may_cross(problem: Problem, first_gap: int, due: int, start: int, end: int) -> bool:
    """A zone is left once it is finished, and entered early only if the way back stays in reach."""
    zones = problem.zones
    if zones.firsts[start] == zones.firsts[end]:
        return True
    if zones.exits[end] == 0 or start == due:
        return start == due
    return distance(problem.spans, first_gap, zones.exits[end]) <= problem.distortion_limit


@device_function
def _estimate_rest(problem: Problem, hypotheses: Hypotheses, parent: int) -> float:
    """The future cost of the gaps and of the jumps between them."""
    gaps = hypotheses.gaps[parent]
    estimate = future(problem.spans, gaps[0, 0], gaps[0, 1])
    for gap in range(1, hypotheses.gap_counts[parent]):
        estimate += future(problem.spans, gaps[gap, 0], gaps[gap, 1])
        estimate -= problem.owed_weight * distance(problem.spans, gaps[gap - 1, 1], gaps[gap, 0])
    return estimate


@device_function
def _offer_options(
    problem: Problem,
    candidates: Candidates,
    visit: _Visit,
    gate: Gate,
    step: tuple[int, int, int, int],
    base: float,
) -> Gate:
    """Offer a match's options, best first, until one is refused. None overtakes an earlier one."""
    parent, match, orientation, stack = step
    bin = 0
    for option in range(problem.matches.options[match, 0], problem.matches.options[match, 1]):
        priority = base + problem.estimates[option, orientation]
        bin = max(bin, bin_of(visit.tally, visit.leader - priority))
        if not admits(gate, bin):
            break
        if not visit.is_counting:
            edge = visit.first_edge + gate.place
            candidates.parents[edge], candidates.matches[edge] = parent, match
            candidates.graph.options[edge], candidates.orientations[edge] = option, orientation
            candidates.stacks[edge], candidates.priorities[edge] = stack, priority
        gate = let_in(visit.tally, visit.allowances, visit.member, visit.is_counting, gate, bin)
    return gate
