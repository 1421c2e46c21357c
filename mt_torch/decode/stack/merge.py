"""Recombines scored candidates, and makes hypotheses of the best when their stack's turn comes."""

import math

from mt_torch.decode.kbest import NONE
from mt_torch.decode.selection import join_rivals
from mt_torch.decode.stack.beam import Tally, add_counts, admits, bin_of, let_in, open_gate
from mt_torch.decode.stack.state import (
    NEXT,
    NO_ARRIVAL,
    WINNER,
    Arrivals,
    Batch,
    Candidates,
    Hypotheses,
    Problem,
    cover,
    edges_of,
    leader_of,
    slot_of,
)
from mt_torch.features.standard import FORWARD
from mt_torch.kernels.launch import device_function
from mt_torch.kernels.teams import Member, share_of


@device_function
def recombine_candidates(
    member: Member, batch: Batch, candidates: Candidates, arrivals: Arrivals, stack: int
) -> None:
    """Each member takes the candidates that fall into its share of the buckets."""
    sentence, bucket_count = member.team, arrivals.buckets.shape[1]
    first_bucket, stop_bucket = share_of(member, 0, bucket_count)
    finished = slot_of(batch, sentence, stack)
    for bucket in range(first_bucket, stop_bucket):
        arrivals.buckets[finished, bucket] = NONE
    arrivals.firsts[finished, member.number] = NO_ARRIVAL
    arrivals.leaders[finished, member.number] = -math.inf
    first, stop = edges_of(candidates, sentence, stack)
    for edge in range(first, stop):
        bucket = candidates.fingerprints[edge] & (bucket_count - 1)
        if first_bucket <= bucket < stop_bucket:
            _arrive(member, batch, candidates, arrivals, bucket, edge)


@device_function
def _arrive(
    member: Member, batch: Batch, candidates: Candidates, arrivals: Arrivals, bucket: int, edge: int
) -> None:
    """Join the group of the candidate's fingerprint, or else found it."""
    groups, fingerprints = candidates.groups, candidates.fingerprints
    stack = candidates.stacks[edge]
    slot = slot_of(batch, member.team, stack)
    group = arrivals.buckets[slot, bucket]
    while group != NONE and fingerprints[group] != fingerprints[edge]:
        group = groups[group, NEXT]
    if group == NONE:
        groups[edge, NEXT], arrivals.buckets[slot, bucket] = arrivals.buckets[slot, bucket], edge
        group, winner, candidates.graph.siblings[edge] = edge, edge, NONE
    else:
        winner = join_rivals(candidates.graph, groups[group, WINNER], edge)
        candidates.stacks[edge] = NONE
    groups[group, WINNER] = winner
    if stack == batch.lengths[member.team]:
        candidates.graph.roots[member.team] = winner
    cell = slot, member.number
    arrivals.firsts[cell] = min(arrivals.firsts[cell], edge)
    arrivals.leaders[cell] = max(arrivals.leaders[cell], candidates.priorities[winner])


@device_function
def fill_stack(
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
    """The first or the third round of picking hypotheses."""
    sentence, allowances = member.team, batch.hypothesis_allowances
    slot = slot_of(batch, sentence, stack)
    first = stop = candidates.bounds[sentence, stack & 1]
    for other in range(member.team_size):
        first = min(first, arrivals.firsts[slot, other])
    first, stop = share_of(member, first, stop)
    leader, gate = leader_of(arrivals, slot), open_gate(tally, allowances, member, is_counting)
    for group in range(first, stop):
        if candidates.stacks[group] != stack:
            continue
        edge = candidates.groups[group, WINNER]
        bin = bin_of(tally, leader - candidates.priorities[edge])
        if admits(gate, bin):
            if not is_counting:
                child = slot * batch.stack_size + gate.place
                _take_step(problem, hypotheses, candidates, edge, child)
            gate = let_in(tally, allowances, member, is_counting, gate, bin)
    if is_counting:
        add_counts(tally, member, gate)
    elif member.number == member.team_size - 1:
        hypotheses.counts[sentence] = gate.place


@device_function
def _take_step(
    problem: Problem, hypotheses: Hypotheses, candidates: Candidates, edge: int, child: int
) -> None:
    """Give a hypothesis its parent's gaps less the new phrase, and that phrase's state."""
    parent, match = candidates.parents[edge], candidates.matches[edge]
    start, end = problem.matches.starts[match], problem.matches.ends[match]
    hypotheses.nodes[child], hypotheses.scores[child] = edge, candidates.graph.scores[edge]
    for lm in range(candidates.lm_states.shape[1]):
        hypotheses.lm_states[child, lm] = candidates.lm_states[edge, lm]
    hypotheses.last_spans[child, 0], hypotheses.last_spans[child, 1] = start, end
    hypotheses.coverage[child] = cover(hypotheses.coverage[parent], start, end)
    for orientation in range(3):
        forward = problem.reordering[candidates.graph.options[edge], FORWARD + orientation]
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
