"""Weighted voting: of the voters' best translations, the one whose voters weigh most wins."""

from collections.abc import Sequence
from dataclasses import replace

import torch

from mt_torch.combine.merging import first_hypotheses, merge_lists
from mt_torch.nbest.lists import NBest

VOTES = "Votes"


def count_votes(voters: Sequence[NBest]) -> NBest:
    """The distinct first hypotheses, with one binary column per voter. An empty list abstains."""
    ballots = [first_hypotheses(voter) for voter in voters]
    merged = merge_lists(ballots)
    votes = merged.add_up([torch.ones_like(ballot.scores) for ballot in ballots])
    return replace(merged.nbest, features=votes.float(), layout={VOTES: len(voters)})
