"""What a tree says about any source span, be it a constituent or not (Xiong et al. 2008).

A span is tiled by the largest nodes within it, its pieces. It is EXACT if there is one piece,
INSIDE if they are all children of one node, and CROSSING otherwise.
"""

import torch
from torch import Tensor

from mt_torch.kernels.launch import Array, device_function, kernel
from mt_torch.syntax.trees import CROSSING, END, EXACT, INSIDE, LABEL, NONE, PARENT, START, Trees
from mt_torch.tensors.hashing import ABSENT
from mt_torch.tensors.ragged import Ragged

# Apart from the words and the width, these are labels, and NONE where there is none.
ANNOTATIONS = (
    "head_word",
    "head_tag",
    "head_relation",
    "shape",
    "category",  # Of the span itself, or of the lowest phrase around it.
    "first_piece",  # Both are NONE for an exact span.
    "last_piece",
    "previous_tag",
    "first_tag",
    "last_tag",
    "next_tag",
    "width",
    "first_word",
    "last_word",
)


def annotate_spans(trees: Trees, sentences: Tensor, starts: Tensor, ends: Tensor) -> Tensor:
    """Int32 [ANNOTATIONS, N] for int64 spans [N], whose positions count through all of `trees`."""
    table = torch.empty((len(ANNOTATIONS), len(starts)), dtype=torch.int32, device=starts.device)
    spans = sentences.contiguous(), starts.contiguous(), ends.contiguous()
    _annotate(
        len(starts), trees.words.ids, trees.nodes, trees.relations, trees.depths, spans, table
    )
    return table


@device_function
def _piece_at(nodes: Array, word: int, end: int) -> int:
    """The highest node that starts at `word` and stays before `end`."""
    node, parent = word, nodes[word, PARENT]
    while parent != ABSENT and nodes[parent, START] == word and nodes[parent, END] <= end:
        node, parent = parent, nodes[parent, PARENT]
    return node


@device_function
def _place_in_tree(nodes: Array, start: int, end: int) -> tuple[int, int, int, int]:
    """The shape, the category, and the labels of the first and last pieces."""
    first = last = _piece_at(nodes, start, end)
    if nodes[first, END] == end:
        return EXACT, nodes[first, LABEL], NONE, NONE
    while nodes[last, END] < end:
        last = _piece_at(nodes, nodes[last, END], end)
    cover = nodes[first, PARENT]
    shape = INSIDE if nodes[last, PARENT] == cover else CROSSING
    while cover != ABSENT and nodes[cover, END] < end:
        cover = nodes[cover, PARENT]
    category = NONE if cover == ABSENT else nodes[cover, LABEL]
    return shape, category, nodes[first, LABEL], nodes[last, LABEL]


@kernel(grain=2048)
def _annotate(
    span: int,
    words: Ragged,
    trees: Ragged,
    relations: Array,
    depths: Array,
    spans: tuple,
    table: Array,
) -> None:
    sentence, start, end = spans[0][span], spans[1][span], spans[2][span]
    first, stop = words.offsets[sentence], words.offsets[sentence + 1]
    nodes = trees.values[trees.offsets[sentence] : trees.offsets[sentence + 1]]
    head = start
    for word in range(start + 1, end):
        if depths[word] <= depths[head]:
            head = word
    table[0, span] = words.values[head]
    table[1, span] = nodes[head - first, LABEL]
    table[2, span] = relations[head]
    shape, category, first_piece, last_piece = _place_in_tree(nodes, start - first, end - first)
    table[3, span], table[4, span] = shape, category
    table[5, span], table[6, span] = first_piece, last_piece
    table[7, span] = nodes[start - 1 - first, LABEL] if start > first else NONE
    table[8, span] = nodes[start - first, LABEL]
    table[9, span] = nodes[end - 1 - first, LABEL]
    table[10, span] = nodes[end - first, LABEL] if end < stop else NONE
    table[11, span] = end - start
    table[12, span], table[13, span] = words.values[start], words.values[end - 1]
