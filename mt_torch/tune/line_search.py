"""Och's exact line search (2003), for many lines at once.

Along a line through weight space, hypothesis h scores `intercepts[h] + step * slopes[h]`. Each
sentence's winner changes only at the corners of the upper envelope of these, so a metric is a step
function, and sorting the corners of all sentences lists every value that it takes.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding

from mt_torch.kernels.launch import Array, device_function, kernel
from mt_torch.tensors.ragged import expand_ranges


class SearchLines(NamedTuple):
    """L lines over the H hypotheses of a pool."""

    intercepts: Array  # [L, H] float32
    slopes: Array  # [L, H] float32
    bounds: Array  # [L, 2] float64: the lowest and the highest step


class Intervals(NamedTuple):
    """The stretches of each line on which no winner changes. Some have no width."""

    edges: Tensor  # [L, I + 1] float64, ascending from bound to bound
    statistics: Tensor  # [L, I, K] the winners' statistics, summed over sentences

    @property
    def middles(self) -> Tensor:
        return (self.edges[:, :-1] + self.edges[:, 1:]) / 2


def sweep_lines(lines: SearchLines, offsets: Tensor, statistics: Tensor) -> Intervals:
    """`offsets` [S + 1] groups the hypotheses by sentence; `statistics` is int32 [H, K]."""
    line_count, hypotheses = lines.slopes.shape
    winners = torch.empty_like(lines.slopes, dtype=torch.int32)
    steps = torch.empty_like(lines.slopes, dtype=torch.float64)
    corner_counts = offsets.new_empty((line_count, len(offsets) - 1))
    _trace_envelopes(corner_counts.numel(), lines, offsets, winners, steps, corner_counts)

    starts = offsets[:-1] + hypotheses * torch.arange(line_count, device=offsets.device)[:, None]
    initial = embedding(winners.view(-1)[starts], statistics).sum(1, dtype=torch.int32)
    _, corners = expand_ranges(starts.view(-1) + 1, corner_counts.view(-1))
    after, before = winners.view(-1)[corners], winners.view(-1)[corners - 1]
    changes = statistics.index_select(0, after) - statistics.index_select(0, before)

    # Lay each line's corners out in one row, padded with its upper bound, and sort the rows.
    per_line = corner_counts.sum(1)
    places = expand_ranges(torch.zeros_like(per_line), per_line)
    edges = lines.bounds[:, 1:].repeat(1, int(per_line.max()))
    sources = torch.full_like(edges, len(corners), dtype=torch.int64)
    edges[places] = steps.view(-1)[corners]
    sources[places] = torch.arange(len(corners), device=offsets.device)
    edges, order = edges.sort(dim=1, stable=True)
    changes = torch.cat([changes, changes.new_zeros((1, changes.shape[1]))])
    changes = embedding(sources.gather(1, order), changes)
    totals = torch.cat([initial[:, None], changes], 1).cumsum(1, dtype=torch.int32)
    return Intervals(torch.cat([lines.bounds[:, :1], edges, lines.bounds[:, 1:]], 1), totals)


def best_steps(intervals: Intervals, values: Tensor, narrowest: float) -> tuple[Tensor, Tensor]:
    """The middle of each line's best interval [L], and its value among `values` [L, I].

    Of equally good intervals, the one nearest to step 0 wins. Slivers up to `narrowest` wide are
    passed over, since rounding decides what happens in them.
    """
    values = values.masked_fill(intervals.edges.diff(dim=1) <= narrowest, -torch.inf)
    middles = intervals.middles
    best = values.amax(1, keepdim=True)
    nearest = middles.abs().masked_fill(values < best, torch.inf).argmin(1, keepdim=True)
    return middles.gather(1, nearest).squeeze(1), best.squeeze(1)


@device_function
def _overtakes_at(lines: SearchLines, line: int, leader: int, rival: int) -> float:
    """The step at which a steeper rival passes the leader."""
    lead = np.float64(lines.intercepts[line, leader]) - lines.intercepts[line, rival]
    return lead / (np.float64(lines.slopes[line, rival]) - lines.slopes[line, leader])


@device_function
def _score(lines: SearchLines, line: int, hypothesis: int, step: float) -> float:
    return lines.intercepts[line, hypothesis] + step * lines.slopes[line, hypothesis]


@kernel(grain=256)
def _trace_envelopes(
    lane: int,
    lines: SearchLines,
    offsets: Array,
    winners: Array,  # [L, H]: from each sentence's offset on, its winners from left to right
    steps: Array,  # [L, H]: where each of them takes over
    corner_counts: Array,  # [L, S]
) -> None:
    line, sentence = lane // corner_counts.shape[1], lane % corner_counts.shape[1]
    first, stop = offsets[sentence], offsets[sentence + 1]
    low, high = lines.bounds[line, 0], lines.bounds[line, 1]
    left = right = first
    left_score, right_score = _score(lines, line, first, low), _score(lines, line, first, high)
    for hypothesis in range(first + 1, stop):
        if _score(lines, line, hypothesis, low) > left_score:
            left, left_score = hypothesis, _score(lines, line, hypothesis, low)
        if _score(lines, line, hypothesis, high) > right_score:
            right, right_score = hypothesis, _score(lines, line, hypothesis, high)

    # Only what rises above the crossing of the two outer winners can win between them.
    winners[line, first], end = left, first + 1
    if lines.slopes[line, right] > lines.slopes[line, left]:
        crossing = _overtakes_at(lines, line, left, right)
        height = _score(lines, line, left, crossing)
        for hypothesis in range(first, stop):
            if _score(lines, line, hypothesis, crossing) > height or hypothesis == right:
                winners[line, end] = hypothesis
                end += 1

    # Among those, move the next to overtake the leader up behind it, until none does.
    place, step = first, low
    while True:
        leader, successor, earliest = winners[line, place], place, high
        for other in range(place + 1, end):
            if lines.slopes[line, winners[line, other]] > lines.slopes[line, leader]:
                crossing = _overtakes_at(lines, line, leader, winners[line, other])
                if crossing < earliest:
                    successor, earliest = other, crossing
        if successor == place:
            break
        place, step = place + 1, max(step, earliest)
        chosen = winners[line, successor]
        for other in range(successor, place, -1):  # In order, so that of equals the first wins.
            winners[line, other] = winners[line, other - 1]
        winners[line, place], steps[line, place] = chosen, step
    corner_counts[line, sentence] = place - first
