"""The tensors that a CKY search works on.

A cell is a span of at most W words (the swapping window), or a longer span that starts a sentence.
An item is a translation of a cell. Of its words it keeps only what later merges look at.
"""

from typing import NamedTuple

from mt_torch.decode.kbest import Hypergraph
from mt_torch.decode.targets import Targets, Walks
from mt_torch.features.phrases import Matches
from mt_torch.kernels.launch import Array, device_function
from mt_torch.maxent.reordering import Boundaries

LEXICAL, STRAIGHT, INVERTED = -1, 0, 1
# A block's columns in the boundary tables, and the planes of the span scores.
LEFT_FIRST, LEFT_LAST, RIGHT_FIRST, RIGHT_LAST = range(4)
AS_LEFT, AS_RIGHT, AS_PARENT, BRACKET = range(4)
# A candidate is a rule and two parts: a match and an option, or the left and the right item.
RULE, LEFT, RIGHT, SPLIT = range(4)


class Grammar(NamedTuple):
    """The rules and their scores, for N lattice nodes and V target words."""

    matches: Matches
    targets: Targets
    option_words: Array  # int32, laid out by `targets.offsets`
    option_scores: Array  # [O] float64, weighted
    marks: Array  # [N + 1] int64: how many punctuation marks come before each node
    zones: Array  # [N] int64, or empty: see `Zones.firsts`
    # What words and spans add to the logit of inversion; and the log probability of a bracket.
    source: Boundaries  # by node, for the word that leaves it
    target: Boundaries
    span_scores: Array  # [4, N, W] float32, by start node and width - 1
    bias: float
    order_weights: tuple[float, float]  # of log p(straight) and log p(inverted)
    inversion_weight: float
    bracket_weight: float


class Cells(NamedTuple):
    """A batch's C cells, in order of width. Cell c owns the `beam` edges from `c * beam`."""

    starts: Array  # [C] int64 nodes
    ends: Array  # [C] int64
    sentences: Array  # [C] int64
    first_nodes: Array  # [B] int64
    final_nodes: Array  # [B] int64
    first_rows: Array  # [B] int64: each sentence's first node's row of `by_span`
    by_span: Array  # [rows, W + 1] int64, by end node and width - 1; longer spans share a column
    window: int
    beam: int
    size: int  # K, the room for items per cell


class Items(NamedTuple):
    """Each cell's items, best first: I = C * K in all."""

    counts: Array  # [C] int64
    nodes: Array  # [I] int32, in the hypergraph
    scores: Array  # [I] float64, with the first words scored without context
    edge_words: Array  # [I, 2] int32: the first and the last word, or V
    lm_states: Array  # [I, LMs] int32, after the last word
    lead_lengths: Array  # [I] int32: how many of the first L words it has
    leads: Walks  # [LMs, I * L]: those words, which are all that a left context can affect
    lead_size: int  # L


class Edges(NamedTuple):
    """The hypergraph, and what else n-best lists need of its E edges."""

    graph: Hypergraph
    rules: Array  # [E] int8
    matches: Array  # [E] int32, of lexical rules
    order_scores: Array  # [E] float64, of merges: the log probability of their order


class Agenda(NamedTuple):
    """Working space for each of the R cells of one width, with room for A candidates."""

    candidates: Array  # [R, A, 4] int32
    lm_states: Array  # [R, A, LMs] int32
    order_scores: Array  # [R, A] float64
    heap_keys: Array  # [R, A] float64: negated scores
    heap_entries: Array  # [R, A] int32
    taken: Array  # [R, beam] int32: the candidate behind each edge
    fingerprints: Array  # [R, beam] int64
    tables: Array  # [R, 4 * beam] int32
    winners: Array  # [R, beam] int32


@device_function
def cell_of(cells: Cells, sentence: int, start: int, end: int) -> int:
    row = cells.first_rows[sentence] + end - cells.first_nodes[sentence]
    return cells.by_span[row, min(end - start - 1, cells.window)]


@device_function
def is_whole(cells: Cells, cell: int) -> bool:
    sentence = cells.sentences[cell]
    return (
        cells.ends[cell] - cells.starts[cell]
        == cells.final_nodes[sentence] - cells.first_nodes[sentence]
    )


@device_function
def is_anchored(cells: Cells, cell: int) -> bool:
    """Whether a cell's translations must begin the sentence, and so are scored after `<s>`."""
    return cells.ends[cell] - cells.starts[cell] > cells.window or is_whole(cells, cell)


@device_function
def in_target_order(candidate: Array) -> tuple[int, int]:
    """The two items of a merge."""
    if candidate[RULE] == INVERTED:
        return candidate[RIGHT], candidate[LEFT]
    return candidate[LEFT], candidate[RIGHT]
