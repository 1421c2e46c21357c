"""The tensors that a stack search works on.

Stack t of a sentence holds the hypotheses that cover t positions. A phrase reaches only a few
stacks ahead, so each sentence reuses a ring of R stacks. With B sentences there are B * R slots.
"""

from typing import NamedTuple

from mt_torch.decode.constraints import Zones
from mt_torch.decode.kbest import Hypergraph
from mt_torch.decode.stack.spans import SpanCosts
from mt_torch.features.phrases import Matches
from mt_torch.features.standard import DISCONTINUOUS, MONOTONE, SWAP
from mt_torch.kernels.launch import Array, device_function

PARENT, MATCH, OPTION = range(3)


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
    """B sentences, longest first, so that those still searching are always the first ones."""

    first_nodes: Array  # [B] int64
    lengths: Array  # [B] int64
    first_edges: Array  # [B] int64: stack t's candidates are the `beam` edges from (t - 1) * beam
    beam: int
    stack_size: int
    ring: int  # R, a power of two


class Candidates(NamedTuple):
    """Extensions that wait for their stack's turn, in room for C per slot."""

    counts: Array  # [slots] int64
    cuts: Array  # [slots] float64: what a new candidate's priority must exceed
    priorities: Array  # [slots * C] float64: estimated score of the best complete translation
    steps: Array  # [slots * C, 3] int32: PARENT, MATCH, OPTION
    capacity: int  # C


class Scored(NamedTuple):
    """The current stack's candidates, after the language models have seen them."""

    graph: Hypergraph
    edge_matches: Array  # [E] int32
    jumps: Array  # [E] int32: from the phrase before
    orientations: Array  # [E] int8
    lm_states: Array  # [B * beam, LMs] int32
    fingerprints: Array  # [B * beam] int64: a hash of all that affects later scores


class Hypotheses(NamedTuple):
    """The survivors, best first, in room for `stack_size` per slot: H in all."""

    counts: Array  # [B] int64, of the current stack
    nodes: Array  # [H] int32, in the hypergraph
    scores: Array  # [H] float64
    lm_states: Array  # [H, LMs] int32
    last_spans: Array  # [H, 2] int32: the start and end node of the last phrase
    forward: Array  # [H, 3] float64: what the last phrase adds for each orientation of the next
    coverage: Array  # [H] int64: a hash of the gaps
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
