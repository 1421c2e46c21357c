"""Walks many sentences through the automaton at once.

A walk mostly waits for memory. So a lane takes turns among its sentences, one step of `walk` at a
time, and asks for each row a full turn before it reads it.
"""

from typing import NamedTuple

import torch

from mt_torch.kernels.intrinsics import either, prefetch
from mt_torch.kernels.launch import Array, device_function, kernel
from mt_torch.lm.automaton import (
    EMPTY,
    ROOT,
    Automaton,
    as_float,
    filter_bit,
    find_arc,
    table_mask,
    word_hash,
)
from mt_torch.tensors.ragged import Ragged

_CPU_ROWS_PER_LANE = 512


class _Walks(NamedTuple):
    words: Array  # [cells] int32: the sentences, with their ends if those are scored
    scores: Array  # [cells] float32
    offsets: Array  # [R + 1] int64
    # The rest is int64 [R]. A lane keeps its unfinished sentences at the front of its share.
    states: Array
    probes: Array
    cells: Array
    stops: Array


def score_rows(lm: Automaton, ids: Ragged, sentence_markers: bool) -> Ragged:
    """See `NGramModel.score_words`."""
    offsets = ids.offsets
    if sentence_markers:
        offsets = offsets + torch.arange(len(offsets), device=ids.device)
    words = ids.values.new_empty(len(ids.values) + sentence_markers * ids.row_count)
    scores = torch.zeros_like(words, dtype=torch.float32)
    walks = _Walks(words, scores, offsets, *offsets.new_empty((4, ids.row_count)))
    width = _CPU_ROWS_PER_LANE if ids.device.type == "cpu" else 1
    start_state = lm.start_state if sentence_markers else ROOT
    _walk_rows(-(-ids.row_count // width), width, lm, start_state, ids, walks)
    return Ragged(scores, offsets)


@device_function
def _begin(first: int, stop: int, lm: Automaton, state: int, ids: Ragged, walks: _Walks) -> int:
    """Lay out a lane's sentences, and return where the list of its unfinished ones ends."""
    active = first
    for row in range(first, stop):
        start, end = walks.offsets[row], walks.offsets[row + 1]
        if start < end:
            walks.words[end - 1] = lm.end_word
            shift = start - ids.offsets[row]
            for position in range(ids.offsets[row], ids.offsets[row + 1]):
                walks.words[position + shift] = ids.values[position]
            walks.states[active], walks.cells[active], walks.stops[active] = state, start, end
            active += 1
    return active


@device_function
def _first_probe(rows: Array, state: int, word: int) -> int:
    """The row where the search for a word's arc starts, or the state itself if it has none."""
    header, hashed = rows[state, 0], word_hash(word)
    may_have_arc = header & filter_bit(hashed) != 0
    probe = either(may_have_arc, state + 1 + (hashed & table_mask(header)), state)
    return either(state == ROOT, 1 + word, probe)


@device_function
def _row_to_take(rows: Array, state: int, word: int, probe: int) -> int:
    """The word's arc, or else the state's header. Both hold a score to add and where to go."""
    found = either(probe == state, EMPTY, rows[probe, 0])
    if (found - word) * (found - EMPTY):  # Another word's arc is in the way.
        return find_arc(rows, state, word)
    return either(found == word, probe, state)


@kernel(grain=1)
def _walk_rows(
    lane: int, width: int, lm: Automaton, start_state: int, ids: Ragged, walks: _Walks
) -> None:
    rows = lm.rows
    words, scores, _, states, probes, cells, stops = walks
    first = lane * width
    active = _begin(first, min(first + width, len(states)), lm, start_state, ids, walks)
    while active > first:
        for turn in range(first, active):
            word = words[cells[turn]]
            probe = _first_probe(rows, states[turn], word)
            probes[turn] = probe
            prefetch(rows, probe)
            prefetch(rows, probe + 1)  # A row may straddle two cache lines.
        for turn in range(active - 1, first - 1, -1):
            state, cell = states[turn], cells[turn]
            row = _row_to_take(rows, state, words[cell], probes[turn])
            scores[cell] += as_float(rows[row, 1])
            next_state = rows[row, 2]
            prefetch(rows, next_state)
            cell += row != state
            states[turn], cells[turn] = next_state, cell
            if cell == stops[turn]:
                active -= 1
                states[turn], cells[turn], stops[turn] = (
                    states[active],
                    cells[active],
                    stops[active],
                )
