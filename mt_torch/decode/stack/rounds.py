"""The loop over stacks, as the rounds of a team for each sentence."""

from mt_torch.decode.stack.beam import Tally, find_shares
from mt_torch.decode.stack.expand import expand_stack
from mt_torch.decode.stack.merge import fill_stack, recombine_candidates
from mt_torch.decode.stack.score import score_candidates
from mt_torch.decode.stack.state import Arrivals, Batch, Candidates, Hypotheses, Problem
from mt_torch.decode.targets import Targets
from mt_torch.kernels.intrinsics import wait_for_team
from mt_torch.kernels.launch import kernel
from mt_torch.kernels.teams import Teams, member_of

# Three rounds pick a stack's extensions, and the last three the next stack's hypotheses.
_COUNT_CANDIDATES, _SHARE_CANDIDATES, _LIST_CANDIDATES = range(3)
_SCORE, RECOMBINE = 3, 4
_COUNT_HYPOTHESES, _SHARE_HYPOTHESES, _LIST_HYPOTHESES = range(5, 8)
ROUNDS = 8  # for each stack


@kernel(grain=1)
def search_stacks(
    lane: int,
    teams: Teams,
    problem: Problem,
    targets: Targets,
    batch: Batch,
    hypotheses: Hypotheses,
    candidates: Candidates,
    arrivals: Arrivals,
    tally: Tally,
    first_round: int,
    stop_round: int,
) -> None:
    member = member_of(teams, lane)
    last_round = ROUNDS * (batch.lengths[member.team] - 1) + RECOMBINE
    for turn in range(first_round, min(stop_round, last_round + 1)):
        stack, task = turn // ROUNDS, turn % ROUNDS
        state = member, problem, batch, hypotheses, candidates, arrivals, tally
        if task in (_COUNT_CANDIDATES, _LIST_CANDIDATES):
            expand_stack(*state, stack, task == _COUNT_CANDIDATES)
        elif task == _SHARE_CANDIDATES:
            find_shares(tally, batch.candidate_allowances, member)
        elif task == _SCORE:
            score_candidates(member, problem, targets, batch, hypotheses, candidates, stack)
        elif task == RECOMBINE:
            recombine_candidates(member, batch, candidates, arrivals, stack)
        elif task == _SHARE_HYPOTHESES:
            find_shares(tally, batch.hypothesis_allowances, member)
        else:
            fill_stack(*state, stack + 1, task == _COUNT_HYPOTHESES)
        wait_for_team()
