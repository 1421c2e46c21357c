"""Scores a stack's extensions exactly."""

import numpy as np

from mt_torch.decode.stack.spans import distance
from mt_torch.decode.stack.state import Batch, Candidates, Hypotheses, Problem, cover, edges_of
from mt_torch.decode.targets import Targets, append_option
from mt_torch.features.standard import FORWARD
from mt_torch.kernels.launch import Array, device_function, kernel
from mt_torch.kernels.teams import Member, share_of
from mt_torch.lm.automaton import walk
from mt_torch.tensors.hashing import mix


@device_function
def score_candidates(
    member: Member,
    problem: Problem,
    targets: Targets,
    batch: Batch,
    hypotheses: Hypotheses,
    candidates: Candidates,
    stack: int,
) -> None:
    first, stop = share_of(member, *edges_of(candidates, member.team, stack))
    for edge in range(first, stop):
        is_complete = candidates.stacks[edge] == batch.lengths[member.team]
        _score_candidate(problem, targets, hypotheses, candidates, edge, is_complete)


@device_function
def _score_candidate(
    problem: Problem,
    targets: Targets,
    hypotheses: Hypotheses,
    candidates: Candidates,
    edge: int,
    is_complete: bool,
) -> None:
    graph, parent, match = candidates.graph, candidates.parents[edge], candidates.matches[edge]
    option, orientation = graph.options[edge], candidates.orientations[edge]
    start, end = problem.matches.starts[match], problem.matches.ends[match]

    context_gain, fingerprint = 0.0, cover(hypotheses.coverage[parent], start, end)
    for lm in range(len(targets.automata)):
        gain, state = append_option(targets, lm, hypotheses.lm_states[parent, lm], option)
        if is_complete:
            gain += walk(targets.automata[lm], state, targets.automata[lm].end_word)[0]
        context_gain += targets.weights[lm] * gain
        candidates.lm_states[edge, lm] = state
        fingerprint = mix(fingerprint, state)
    candidates.priorities[edge] += context_gain

    # The start matters only to a swap, which needs a gap on its left.
    may_swap = problem.is_lexicalized and start != hypotheses.gaps[parent, 0, 0]
    fingerprint = mix(fingerprint, end << 32 | (start if may_swap else 0))
    fingerprint ^= problem.forward_hashes[option]
    candidates.fingerprints[edge] = 0 if is_complete else fingerprint

    jump = distance(problem.spans, hypotheses.last_spans[parent, 1], start)
    score = hypotheses.scores[parent] + hypotheses.forward[parent, orientation] + context_gain
    score += problem.option_scores[option] + problem.reordering[option, orientation]
    score += problem.input_weight * problem.matches.input_scores[match]
    graph.scores[edge] = score - problem.distortion_weight * jump
    graph.tails[edge, 0], candidates.jumps[edge] = hypotheses.nodes[parent], jump


@kernel(grain=16384)
def hash_forward_scores(option: int, reordering: Array, hashes: Array) -> None:
    digest = 0
    for orientation in range(3):
        score = reordering[option, FORWARD + orientation] + 0.0  # Adding 0 turns -0 into 0.
        digest = mix(digest, np.float64(score).view(np.int64))  # type: ignore[arg-type]
    hashes[option] = digest
