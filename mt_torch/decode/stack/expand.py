"""Extends a stack's hypotheses, and keeps the most promising candidates for the later stacks.

A candidate's priority is its score without LM context, plus the future cost of its gaps, plus the
distortion that it must still pay to visit them (Moore and Quirk, 2007). The last term stops
hypotheses that merely postpone their jumps from filling the beam.
"""

import math

from mt_torch.decode.selection import find_cut
from mt_torch.decode.stack.spans import distance, future
from mt_torch.decode.stack.state import (
    MATCH,
    OPTION,
    PARENT,
    Batch,
    Candidates,
    Hypotheses,
    Problem,
    orientation_of,
    slot_of,
)
from mt_torch.kernels.launch import device_function, kernel


@kernel(grain=8)
def expand_stack(
    sentence: int,
    problem: Problem,
    batch: Batch,
    hypotheses: Hypotheses,
    candidates: Candidates,
    stack: int,
) -> None:
    slot = slot_of(batch, sentence, stack)
    candidates.counts[slot], candidates.cuts[slot] = 0, -math.inf
    first = slot * batch.stack_size
    for parent in range(first, first + hypotheses.counts[sentence]):
        _expand_hypothesis(problem, batch, hypotheses, candidates, sentence, stack, parent)
    next_slot = slot_of(batch, sentence, stack + 1)
    if candidates.counts[next_slot] > batch.beam:
        _prune(candidates, next_slot, batch.beam - batch.beam // 16, batch.beam)


@device_function
def _expand_hypothesis(
    problem: Problem,
    batch: Batch,
    hypotheses: Hypotheses,
    candidates: Candidates,
    sentence: int,
    stack: int,
    parent: int,
) -> None:
    """Try every phrase that Moses' jump and return rules, the IBM window and tags allow."""
    spans, matches, gaps = problem.spans, problem.matches, hypotheses.gaps[parent]
    first_gap, final_node = gaps[0, 0], batch.first_nodes[sentence] + batch.lengths[sentence]
    outlook = hypotheses.scores[parent] + _estimate_rest(problem, hypotheses, parent)
    window, last_end = problem.ibm_window, hypotheses.last_spans[parent, 1]
    zones, has_zones = problem.zones, len(problem.zones.firsts) > 0
    due = _first_gap_of_zone(problem, hypotheses, parent) if has_zones else first_gap
    for gap in range(hypotheses.gap_counts[parent]):
        gap_start, gap_end = gaps[gap, 0], gaps[gap, 1]
        stop = min(gap_end, max(spans.horizons[first_gap], first_gap + 1), gap_start + window)
        window -= gap_end - gap_start
        for start in range(gap_start, stop):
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
                    way_over = distance(spans, start, end) if end != final_node else 0
                    base -= problem.owed_weight * (way_back + way_over)
                orientation = orientation_of(hypotheses, parent, start, end)
                base += future(spans, end, gap_end) + hypotheses.forward[parent, orientation]
                slot = slot_of(batch, sentence, stack + end - start)
                _offer_options(problem, batch, candidates, slot, parent, match, orientation, base)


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
    batch: Batch,
    candidates: Candidates,
    slot: int,
    parent: int,
    match: int,
    orientation: int,
    base: float,
) -> None:
    """Add a match's options, best first, until one misses the cut.

    A phrase that leaves a gap without a path has a base of -inf, and never makes the cut.
    """
    for option in range(problem.matches.options[match, 0], problem.matches.options[match, 1]):
        priority = base + problem.estimates[option, orientation]
        if not priority > candidates.cuts[slot]:
            break
        entry = slot * candidates.capacity + candidates.counts[slot]
        candidates.priorities[entry] = priority
        step = candidates.steps[entry]
        step[PARENT], step[MATCH], step[OPTION] = parent, match, option
        candidates.counts[slot] += 1
        if candidates.counts[slot] == candidates.capacity:
            _prune(candidates, slot, batch.beam, batch.beam + batch.beam // 8)


@device_function
def _prune(candidates: Candidates, slot: int, least: int, most: int) -> None:
    """Raise a slot's cut until between `least` and `most` candidates are left, in their order."""
    priorities, steps = candidates.priorities, candidates.steps
    first, count = slot * candidates.capacity, candidates.counts[slot]
    cut, above = find_cut(priorities, first, count, least, most)
    ties_left, kept = least - above, first
    for entry in range(first, first + count):
        priority = priorities[entry]
        priorities[kept] = priority
        for column in range(3):
            steps[kept, column] = steps[entry, column]
        kept += priority > cut
        if priority == cut and ties_left > 0:
            kept, ties_left = kept + 1, ties_left - 1
    candidates.counts[slot], candidates.cuts[slot] = kept - first, cut
