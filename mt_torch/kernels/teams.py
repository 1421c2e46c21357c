"""Lanes that share one piece of work, in rounds.

A kernel that takes `Teams` first runs a range of rounds, which its last two numbers give:

    @kernel(grain=1)
    def _search(lane: int, teams: Teams, state: State, first: int, stop: int) -> None:
        member = member_of(teams, lane)
        for turn in range(first, stop):
            ...
            wait_for_team()

Within a round the rules for lanes hold, and a member sees all that its team wrote in earlier ones.
So one launch does what a launch for each round would. A team is one block of threads on a GPU and
one lane on a CPU, and its size must not change any result.
"""

from typing import NamedTuple

import torch

from mt_torch.kernels.launch import device_function

TEAM_SIZES = {"cpu": 1, "cuda": 128}


class Teams(NamedTuple):
    team_size: int

    @staticmethod
    def on(device: torch.device) -> "Teams":
        return Teams(TEAM_SIZES[device.type])


class Member(NamedTuple):
    team: int
    number: int  # within its team
    team_size: int


@device_function
def member_of(teams: Teams, lane: int) -> Member:
    return Member(lane // teams.team_size, lane % teams.team_size, teams.team_size)


@device_function
def share_of(member: Member, first: int, stop: int) -> tuple[int, int]:
    """A member's part of a range. The parts follow each other in the members' order."""
    size = stop - first
    return (
        first + size * member.number // member.team_size,
        first + size * (member.number + 1) // member.team_size,
    )
