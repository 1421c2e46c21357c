"""Searches for a good alignment under IBM model 3, by moves and swaps (Brown et al. 1993, 4.6).

The first sweep places the predicted words greedily. Later ones move each word to its best place,
and then try swaps, until neither helps. All scores are natural logarithms.
"""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from mt_torch.align.word_pairs import Side
from mt_torch.kernels.launch import Array, device_function, kernel
from mt_torch.tensors.ragged import Ragged

NULL = -1
MAX_FERTILITY = 9
EXCESS_FERTILITY = -5.0  # The score of each word beyond that.
_UNPLACED = -2
_MAX_SWEEPS = 50
_LEAST_GAIN = 1e-4  # Above rounding errors, so that the climb ends.


class Scores(NamedTuple):
    """The model's terms for some sentence pairs. All are float32."""

    cells: Array  # [C] t(predicted | given)
    nulls: Array  # by predicted token: t(predicted | null)
    fertility_rows: Array  # by given token, int32
    fertilities: Array  # [rows, MAX_FERTILITY + 1] φ! n(φ | given)
    distortions: Array  # [2R + 1] by distance from the diagonal
    null_rates: Array  # [2] p0 and p1


class _Climb(NamedTuple):
    diagonal: Array  # by given token, int32: the predicted position that lies opposite
    fertility: Array  # by given token, int32
    gains: Array  # by given token, float32: the fertility score of one more word
    links: Array  # by predicted token, int32: a given position, or NULL
    link_scores: Array  # by predicted token, float32


class _Pair(NamedTuple):
    given: int  # the first token
    given_length: int
    predicted: int
    predicted_length: int


def climb(given: Side, predicted: Side, scores: Scores) -> tuple[Ragged, Tensor]:
    """Each predicted token's given position or NULL, and each pair's float32 score [H]."""
    positions, links = given.words.values, predicted.words.values
    state = _Climb(
        torch.empty_like(positions),
        torch.zeros_like(positions),
        scores.cells.new_empty(len(positions)),
        torch.full_like(links, _UNPLACED),
        scores.cells.new_empty(len(links)),
    )
    totals = scores.cells.new_empty(given.words.row_count)
    _climb(len(totals), given, predicted, scores, state, totals)
    return predicted.words.with_values(state.links), totals


@device_function
def _fertility_score(scores: Scores, token: int, fertility: int) -> float:
    listed = min(fertility, MAX_FERTILITY)
    excess = EXCESS_FERTILITY * (fertility - listed)
    return scores.fertilities[scores.fertility_rows[token], listed] + excess


@device_function
def _set_fertility(scores: Scores, state: _Climb, token: int, fertility: int) -> None:
    state.fertility[token] = fertility
    now = _fertility_score(scores, token, fertility)
    state.gains[token] = _fertility_score(scores, token, fertility + 1) - now


@device_function
def _null_gain(scores: Scores, pair: _Pair, nulls: int) -> float:
    """The change of C(J - φ0, φ0) p0^(J - 2 φ0) p1^φ0 with one more null word."""
    free = pair.predicted_length - 2 * nulls
    if pair.given_length == 0:
        return 0.0
    if free < 2:
        return -math.inf
    ways = free * (free - 1) / ((free + nulls) * (nulls + 1))
    return math.log(ways) + scores.null_rates[1] - 2 * scores.null_rates[0]


@device_function
def _word_score(scores: Scores, row: int, place: int, distance: int) -> float:
    reach = len(scores.distortions) >> 1
    return scores.cells[row + place] + scores.distortions[reach + min(max(distance, -reach), reach)]


@device_function
def _link_score(
    given: Side, predicted: Side, scores: Scores, state: _Climb, pair: _Pair, j: int, i: int
) -> float:
    if i == NULL:
        return scores.nulls[pair.predicted + j]
    row, place = predicted.places[pair.predicted + j], given.places[pair.given + i]
    return _word_score(scores, row, place, j - state.diagonal[pair.given + i])


@device_function
def _move(
    given: Side, predicted: Side, scores: Scores, state: _Climb, pair: _Pair, j: int, null: float
) -> float:
    """Put word j in its best place, given the null word's gain. Returns its best link's score."""
    token, old = pair.predicted + j, state.links[pair.predicted + j]
    strongest = scores.nulls[token]
    best, choice = np.float32(strongest + null), NULL
    if old == NULL:
        best += np.float32(_LEAST_GAIN)
    elif old != _UNPLACED:
        _set_fertility(scores, state, pair.given + old, state.fertility[pair.given + old] - 1)
        staying = np.float32(state.link_scores[token] + state.gains[pair.given + old] + _LEAST_GAIN)
        if staying >= best:
            best, choice = staying, old
    row = predicted.places[token]
    for other in range(pair.given, pair.given + pair.given_length):
        score = _word_score(scores, row, given.places[other], j - state.diagonal[other])
        strongest = max(strongest, score)
        if score + state.gains[other] > best:
            best, choice = score + state.gains[other], other - pair.given
    if choice != NULL:
        _set_fertility(scores, state, pair.given + choice, state.fertility[pair.given + choice] + 1)
    state.links[token] = choice
    state.link_scores[token] = _link_score(given, predicted, scores, state, pair, j, choice)
    return strongest


@device_function
def _swap(given: Side, predicted: Side, scores: Scores, state: _Climb, pair: _Pair, j: int) -> bool:
    """Make the first swap that helps, of those that give word j a better link."""
    token = pair.predicted + j
    own, own_score = state.links[token], state.link_scores[token]
    for k in range(pair.predicted_length):
        other = pair.predicted + k
        score = _link_score(given, predicted, scores, state, pair, j, state.links[other])
        if score > own_score:
            other_score = _link_score(given, predicted, scores, state, pair, k, own)
            if score + other_score > own_score + state.link_scores[other] + _LEAST_GAIN:
                state.links[token], state.link_scores[token] = state.links[other], score
                state.links[other], state.link_scores[other] = own, other_score
                return True
    return False


@device_function
def _total(scores: Scores, state: _Climb, pair: _Pair, nulls: int) -> float:
    total = pair.predicted_length * np.float64(scores.null_rates[0]) * (pair.given_length > 0)
    for count in range(nulls):
        total += _null_gain(scores, pair, count)
    for token in range(pair.given, pair.given + pair.given_length):
        total += _fertility_score(scores, token, state.fertility[token])
    for token in range(pair.predicted, pair.predicted + pair.predicted_length):
        total += state.link_scores[token]
    return total


@kernel(grain=16)
def _climb(
    lane: int, given: Side, predicted: Side, scores: Scores, state: _Climb, totals: Array
) -> None:
    starts, firsts = given.words.offsets, predicted.words.offsets
    pair = _Pair(
        starts[lane], starts[lane + 1] - starts[lane], firsts[lane], firsts[lane + 1] - firsts[lane]
    )
    length = pair.predicted_length
    for i in range(pair.given_length):
        state.diagonal[pair.given + i] = (2 * i + 1) * length // (2 * pair.given_length)
        _set_fertility(scores, state, pair.given + i, 0)
    nulls, null_gain, j = 0, _null_gain(scores, pair, 0), 0
    settled = 0  # words in a row that stayed where they were
    for _ in range(_MAX_SWEEPS * length):
        old = state.links[pair.predicted + j]
        gain = _null_gain(scores, pair, nulls - 1) if old == NULL else null_gain
        strongest = _move(given, predicted, scores, state, pair, j, gain)
        new = state.links[pair.predicted + j]
        if (old == NULL) != (new == NULL):
            nulls += 1 if new == NULL else -1
            null_gain = _null_gain(scores, pair, nulls)
        # A swap that helps gives one of its two words a better link.
        may_swap = old != _UNPLACED and strongest > state.link_scores[pair.predicted + j]
        has_swapped = may_swap and _swap(given, predicted, scores, state, pair, j)
        settled = 0 if has_swapped or new != old else settled + 1
        if settled == length:
            break
        j = j + 1 if j + 1 < length else 0
    totals[lane] = _total(scores, state, pair, nulls)
