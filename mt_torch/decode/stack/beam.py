"""A team picks the best of its items, without storing or sorting them.

Items fall into bins by how far their priority lies behind a leader's. Each bin has an allowance:
the most items that may be kept up to and including it. So a beam is wide where many items are
close, and narrow where few are. It takes three rounds:

1. Each member counts its items, and stops at the first bin that it could fill alone.
2. The team's totals give the last bin. Each member notes its items before and in that bin.
3. Each member visits its items again, and gets places for those that are kept.

Places follow the order of the visit, which also decides within the last bin.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from mt_torch.kernels.devices import CPU
from mt_torch.kernels.intrinsics import atomic_add
from mt_torch.kernels.launch import Array, device_function
from mt_torch.kernels.teams import Member, share_of

BINS = 128
_HEADROOM = 2.0  # units by which an item may be ahead of the leader
_HALFWAY = 8.0  # units from the first bin to the middle one. Later bins grow without end.
_NARROWING = 0.55  # units over which the allowance falls by a factor of e
_LEAST_SHARE = 0.25
_BEFORE, _TIED, _CUT, _ROOM = range(4)


class Tally(NamedTuple):
    """The counts of B teams of T members."""

    own: Array  # [B, T, BINS] int32
    totals: Array  # [B * BINS] int64, which are 0 between selections
    shares: Array  # [B, 4, T] int64
    per_unit: float  # from scores to units

    @staticmethod
    def allocate(teams: int, size: int, unit: float, device: torch.device) -> "Tally":
        return Tally(
            torch.empty((teams, size, BINS), dtype=torch.int32, device=device),
            torch.zeros(teams * BINS, dtype=torch.int64, device=device),
            torch.empty((teams, 4, size), dtype=torch.int64, device=device),
            1 / unit,
        )


def make_allowances(width: int, margin: float, device: torch.device) -> Tensor:
    """Int64 [BINS]: `width` up to `margin` units behind the leader, and then down to a quarter."""
    bins = torch.arange(BINS, dtype=torch.float64, device=CPU)
    deficits = _HALFWAY * bins / (BINS - bins) - _HEADROOM
    shares = ((margin - deficits) / _NARROWING).exp_().clamp_(_LEAST_SHARE, 1)
    return (width * shares).ceil_().long().to(device)


class Gate(NamedTuple):
    """What a member still lets through: the bins before `cut`, and `room` items of that bin."""

    cut: int
    room: int
    place: int  # of the next item that it admits


@device_function
def bin_of(tally: Tally, deficit: float) -> int:
    units = max(deficit * tally.per_unit + _HEADROOM, 0.0)
    return min(int(BINS * units / (units + _HALFWAY)), BINS - 1)


@device_function
def admits(gate: Gate, bin: int) -> bool:
    return bin < gate.cut + (gate.room > 0)


@device_function
def open_gate(tally: Tally, allowances: Array, member: Member, is_counting: bool) -> Gate:
    """Begin the first or the third round."""
    if is_counting:
        for bin in range(BINS):
            tally.own[member.team, member.number, bin] = 0
        return Gate(BINS - 1, allowances[BINS - 1], 0)
    first, stop = share_of(member, 0, BINS)
    for bin in range(first, stop):
        tally.totals[member.team * BINS + bin] = 0
    shares, before, tied = tally.shares[member.team], 0, 0
    for other in range(member.number):
        before, tied = before + shares[_BEFORE, other], tied + shares[_TIED, other]
    room = shares[_ROOM, member.number]
    return Gate(shares[_CUT, member.number], room - tied, before + min(tied, room))


@device_function
def let_in(
    tally: Tally, allowances: Array, member: Member, is_counting: bool, gate: Gate, bin: int
) -> Gate:
    """The gate after an item that it admits."""
    if not is_counting:
        return Gate(gate.cut, gate.room - (bin == gate.cut), gate.place + 1)
    counts, cut, room = tally.own[member.team, member.number], gate.cut, gate.room - 1
    counts[bin] += 1
    while room + counts[cut] <= 0:
        cut, room = cut - 1, room + counts[cut] + allowances[cut - 1] - allowances[cut]
    return Gate(cut, room, gate.place + 1)


@device_function
def add_counts(tally: Tally, member: Member, gate: Gate) -> None:
    """End the first round."""
    for bin in range(gate.cut + 1):
        count = tally.own[member.team, member.number, bin]
        if count:
            atomic_add(tally.totals, member.team * BINS + bin, count)


@device_function
def find_shares(tally: Tally, allowances: Array, member: Member) -> None:
    """The second round."""
    counts, totals = tally.own[member.team, member.number], tally.totals[member.team * BINS :]
    cut, kept, own = 0, 0, 0
    while cut < BINS - 1 and kept + totals[cut] < allowances[cut]:
        cut, kept, own = cut + 1, kept + totals[cut], own + counts[cut]
    shares = tally.shares[member.team]
    shares[_BEFORE, member.number], shares[_TIED, member.number] = own, counts[cut]
    shares[_CUT, member.number], shares[_ROOM, member.number] = cut, max(allowances[cut] - kept, 0)
