"""The tensors that a stack search works on.

Stack t of a sentence holds the hypotheses that cover t positions. A phrase reaches only a few
stacks ahead, so each sentence reuses a ring of R stacks. With B sentences there are B * R slots.
"""

import math
from typing import NamedTuple

from mt_torch.decode.constraints import Zones
from mt_torch.decode.kbest import Hypergraph
from mt_torch.decode.stack.spans import SpanCosts
from mt_torch.features.phrases import Matches
from mt_torch.features.standard import DISCONTINUOUS, MONOTONE, SWAP
from mt_torch.kernels.launch import Array, device_function
from mt_torch.tensors.hashing import mix

WINNER, NEXT = range(2)
NO_ARRIVAL = 2**31 - 1


class Problem(NamedTuple):
    """What is fixed during a search. All scores are weighted float64."""

    matches: Matches
    spans: SpanCosts
    zones: Zones
    option_scores: Array  # [O] in isolation
    reordering: Array  # [O, 6]
    estimates: Array  # [O, 3]: by orientation, with a monotone next phrase
    forward_hashes: Array  # [O] int64: equal for options with equal forward scores
    is_lexicalized: bool
    input_weight: float
    distortion_weight: float
    owed_weight: float  # of the jumps that a hypothesis has yet to make
    distortion_limit: int
    ibm_window: int


class Batch(NamedTuple):
    """B sentences, and the widths of their search."""

    first_nodes: Array  # [B] int64
    lengths: Array  # [B] int64
    candidate_allowances: Array  # [BINS] int64: see `beam`
    hypothesis_allowances: Array  # [BINS] int64
    stack_size: int
    ring: int  # R, a power of two


class Candidates(NamedTuple):
    """The E extensions that are scored. A sentence's follow each other, stack by stack."""

    graph: Hypergraph
    bounds: Array  # [B, 2] int64: where the extensions of the latest even and odd stack begin
    parents: Array  # [E] int32 hypotheses
    matches: Array  # [E] int32
    stacks: Array  # [E] int32: the one that each joins, or NONE behind an equivalent candidate
    priorities: Array  # [E] float64: estimated score of the best complete translation
    jumps: Array  # [E] int32: from the phrase before
    orientations: Array  # [E] int8
    lm_states: Array  # [E, LMs] int32
    fingerprints: Array  # [E] int64: a hash of all that affects later scores
    groups: Array  # [E, 2] int32, for the first of a fingerprint: its WINNER, and the bucket's NEXT


class Arrivals(NamedTuple):
    """The candidates that wait for each slot's turn, as each of a team's T members saw them."""

    buckets: Array  # [slots, a power of two] int32: the latest group, by fingerprint
    firsts: Array  # [slots, T] int32: the earliest candidate, or NO_ARRIVAL
    leaders: Array  # [slots, T] float64: the highest priority


class Hypotheses(NamedTuple):
    """The survivors, in room for `stack_size` per slot: H in all."""

    counts: Array  # [B] int64, of the current stack
    nodes: Array  # [H] int32, in the hypergraph
    scores: Array  # [H] float64
    lm_states: Array  # [H, LMs] int32
    last_spans: Array  # [H, 2] int32: the start and end node of the last phrase
    forward: Array  # [H, 3] float64: what the last phrase adds for each orientation of the next
    coverage: Array  # [H] int64: a hash of the gaps
    promising: Array  # [H] int64: from the first gap on, a bit for each start that may be worth it
    gap_counts: Array  # [H] int32
    gaps: Array  # [H, G, 2] int32: start and end node of each uncovered span, left to right


@device_function
def slot_of(batch: Batch, sentence: int, stack: int) -> int:
    return sentence * batch.ring + (stack & (batch.ring - 1))


@device_function
def orientation_of(hypotheses: Hypotheses, parent: int, start: int, end: int) -> int:
    if start == hypotheses.last_spans[parent, 1]:
        return MONOTONE
    return SWAP if end == hypotheses.last_spans[parent, 0] else DISCONTINUOUS


@device_function
def edges_of(candidates: Candidates, sentence: int, stack: int) -> tuple[int, int]:
    """The range of the current stack's extensions."""
    return candidates.bounds[sentence, stack & 1], candidates.bounds[sentence, ~stack & 1]


@device_function
def leader_of(arrivals: Arrivals, slot: int) -> float:
    leader = -math.inf
    for member in range(arrivals.leaders.shape[1]):
        leader = max(leader, arrivals.leaders[slot, member])
    return leader


@device_function
def cover(coverage: int, start: int, end: int) -> int:
    """Add a span to a coverage hash. Adjacent spans add up to the span of both."""
    return coverage + mix(1, end) - mix(1, start)
