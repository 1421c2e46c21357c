"""A back-off n-gram model as an automaton, and the one walk over it.

The automaton is one int32 tensor [rows, 3]. A state is the number of a header row, and its arcs
follow directly as a small hash table of their own, so that most states lie in one cache line:

    header  (word filter | log2 of the table's size,  back-off,  suffix state)
    arc     (word or EMPTY,                           score,     next state)

Scores and back-offs are the bits of float32 log10 values. ROOT, the empty context, has a header
and then one arc for every word, in order. A next state is the longest suffix that can be extended
or has a back-off, so that as many hypotheses as possible share a state.
"""

from typing import NamedTuple

import numpy as np

from mt_torch.kernels.launch import Array, device_function

ROOT = 0
EMPTY = -1
SIZE_BITS = 5
_FILTER_BITS = 26


class Automaton(NamedTuple):
    """What kernels need of a language model."""

    rows: Array  # [rows, 3] int32
    start_state: int  # the state after <s>
    end_word: int  # </s>


@device_function
def word_hash(word: int) -> int:
    """31 bits. The low ones pick a word's place among a state's arcs."""
    return ((word * 0x4F1BBCDCBFA53E0B) >> 32) & 0x7FFFFFFF


@device_function
def filter_bit(hashed: int) -> int:
    """The header bit that is set if a state may have an arc for the word with this hash."""
    return 1 << (SIZE_BITS + ((hashed * _FILTER_BITS) >> 31))


@device_function
def as_float(bits: int) -> float:
    return np.int32(bits).view(np.float32)  # type: ignore[return-value]


@device_function
def table_mask(header: int) -> int:
    """One less than the size of a state's table of arcs."""
    return (1 << (header & ((1 << SIZE_BITS) - 1))) - 1


@device_function
def find_arc(rows: Array, state: int, word: int) -> int:
    """The row of a word's arc, or else `state`, which must not be ROOT."""
    header, hashed = rows[state, 0], word_hash(word)
    if header & filter_bit(hashed):
        mask = table_mask(header)
        for probe in range(hashed, hashed + mask + 1):
            arc = state + 1 + (probe & mask)
            if rows[arc, 0] == word:
                return arc
            if rows[arc, 0] == EMPTY:
                break
    return state


@device_function
def walk(lm: Automaton, state: int, word: int) -> tuple[float, int]:
    """The log10 probability of a word of the model's vocabulary, and the state after it."""
    rows = lm.rows
    backoff = 0.0
    while state != ROOT:
        arc = find_arc(rows, state, word)
        if arc != state:
            return backoff + as_float(rows[arc, 1]), rows[arc, 2]
        backoff += as_float(rows[state, 1])
        state = rows[state, 2]
    return backoff + as_float(rows[1 + word, 1]), rows[1 + word, 2]
