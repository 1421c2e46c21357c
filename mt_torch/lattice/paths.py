"""The best paths through lattices, and the pruning of partial paths against them."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from mt_torch.kernels.launch import Array, kernel
from mt_torch.lattice.graphs import EPSILON, Graphs
from mt_torch.tensors.ragged import Ragged
from mt_torch.tensors.sorting import group_keys, sort_keys
from mt_torch.tensors.text import Text


class BestPaths(NamedTuple):
    outlooks: Array  # [N] float64: the best score from each node to its lattice's end
    is_taken: Array  # [A] bool: whether an arc lies on the best path from the first node


def find_best_paths(lattices: Graphs, scores: Tensor) -> BestPaths:
    """Maximize the sum of arc scores [A]. Of equal arcs, the first is taken."""
    outlooks = scores.new_empty(lattices.node_count, dtype=torch.float64)
    best = BestPaths(outlooks, torch.zeros_like(scores, dtype=torch.bool))
    arcs = Ragged(lattices.ends, lattices.arc_offsets)
    _find_best_path(len(lattices), lattices.node_offsets, arcs, scores.double(), best)
    return best


def best_text(lattices: Graphs) -> Text:
    """The words on each lattice's best path."""
    is_taken = find_best_paths(lattices, lattices.scores).is_taken
    words = Ragged(lattices.words, lattices.arc_offsets[lattices.node_offsets])
    return Text(lattices.vocabulary, words.filter(is_taken & (lattices.words != EPSILON)))


class PathBeam(NamedTuple):
    """Bounds the partial paths that leave a node, by the best whole path through each."""

    width: int
    sign: float  # of the weight of the arc scores
    outlooks: Tensor  # [N] float64, of the scores times that sign

    @staticmethod
    def over(lattices: Graphs, width: int, weight: float) -> "PathBeam":
        sign = -1.0 if weight < 0 else 1.0
        return PathBeam(width, sign, find_best_paths(lattices, sign * lattices.scores).outlooks)

    def keep(self, starts: Tensor, ends: Tensor, labels: Tensor, scores: Tensor) -> Tensor:
        """Which of K paths survive, by start node and then best first. Ties keep their order.

        Paths with the same ends and label (from 0 up) are merged, which loses nothing.
        """
        if len(starts) == 0:
            return starts
        order = (self.sign * scores + self.outlooks[ends]).argsort(descending=True, stable=True)
        spans = group_keys(starts * len(self.outlooks) + ends).inverse()
        keys = spans * (labels.max().long() + 1) + labels
        is_best = torch.zeros_like(order, dtype=torch.bool)
        order = order[is_best.index_fill_(0, group_keys(keys[order]).first, True)]
        starts, by_start = sort_keys(starts[order])
        is_within = torch.ones_like(starts, dtype=torch.bool)
        is_within[self.width :] = starts[self.width :] != starts[: -self.width]
        return order[by_start[is_within]]


@kernel(grain=512)
def _find_best_path(
    lattice: int, node_offsets: Array, arcs: Ragged, scores: Array, best: BestPaths
) -> None:
    first, final = node_offsets[lattice], node_offsets[lattice + 1] - 1
    best.outlooks[final] = 0.0
    for node in range(final - 1, first - 1, -1):
        outlook = -math.inf
        for arc in range(arcs.offsets[node], arcs.offsets[node + 1]):
            outlook = max(outlook, scores[arc] + best.outlooks[arcs.values[arc]])
        best.outlooks[node] = outlook
    node = first
    while node < final:
        arc = arcs.offsets[node]
        while scores[arc] + best.outlooks[arcs.values[arc]] < best.outlooks[node]:
            arc += 1
        best.is_taken[arc] = True
        node = arcs.values[arc]
