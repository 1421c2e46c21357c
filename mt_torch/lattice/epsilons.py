"""Folds epsilon arcs into word arcs, on the same nodes, so that no search meets them.

Epsilons join the word that follows them, and those at the end of a path join its last word. So a
path still has just one set of derivations, and epsilons can stand inside a phrase.
"""

from typing import NamedTuple

import torch

from mt_torch.kernels.launch import Array, device_function, kernel
from mt_torch.lattice.batch import Lattices
from mt_torch.lattice.graphs import EPSILON, Arcs
from mt_torch.lattice.paths import PathBeam
from mt_torch.tensors.ragged import Ragged, expand_ranges

MAX_SKIPS = 64  # the most nodes that epsilons may lead to from one node


class _Skips(NamedTuple):
    """Where runs of epsilons (or none) lead from each of N nodes: to a word or to the end."""

    counts: Array  # [N] int64
    targets: Array  # [N, MAX_SKIPS] int64
    scores: Array  # [N, MAX_SKIPS] float64: of the best run, times the beam's sign
    exits: Array  # [N] float64: a node's outlook without an epsilon first, or -inf


def fold_epsilons(lattices: Lattices, beam: PathBeam) -> Lattices:
    """The only epsilons left span a whole lattice. Nodes that lead to no word lose their arcs."""
    is_word = lattices.words != EPSILON
    if is_word.all():
        return lattices
    words = lattices.arcs().select(is_word)
    runs = _find_runs(lattices, words, beam)
    is_final = lattices.arc_offsets.diff() == 0
    closing = runs.select(is_final[runs.ends] & (runs.starts != runs.ends))
    opening = runs.select(~is_final[runs.ends])
    is_alive = is_final.index_fill(0, opening.starts, True)

    before, after = _pair(words, closing)
    last_words = before._replace(ends=after.ends, scores=before.scores + after.scores)
    direct = Arcs.concatenate([words.select(is_alive[words.ends]), last_words])
    direct = direct.select(direct.starts.argsort(stable=True))
    before, after = _pair(opening.select(opening.starts != opening.ends), direct)
    delayed = after._replace(starts=before.starts, scores=before.scores + after.scores)
    wordless = closing.select(torch.isin(closing.starts, lattices.node_offsets))
    arcs = Arcs.concatenate([direct, delayed.select(beam.keep(*delayed)), wordless])
    return Lattices.connect(lattices.vocabulary, lattices.node_offsets, arcs)


def _pair(first: Arcs, second: Arcs) -> tuple[Arcs, Arcs]:
    """Every arc of `first` with every arc of `second`, sorted by start, that follows on from it."""
    starts = torch.searchsorted(second.starts, first.ends)
    stops = torch.searchsorted(second.starts, first.ends, right=True)
    before, after = expand_ranges(starts, stops - starts)
    return first.select(before), second.select(after)


def _find_runs(lattices: Lattices, words: Arcs, beam: PathBeam) -> Arcs:
    """One arc for each skip, sorted by start."""
    shape = lattices.node_count, MAX_SKIPS
    exits = torch.full_like(beam.outlooks, -torch.inf)
    exits[lattices.node_offsets[1:] - 1] = 0
    outlooks = beam.sign * words.scores + beam.outlooks[words.ends]
    exits.scatter_reduce_(0, words.starts, outlooks, "amax")
    skips = _Skips(
        exits.isfinite().long(), lattices.ends.new_empty(shape), exits.new_empty(shape), exits
    )
    arcs, scores = Ragged(lattices.ends, lattices.arc_offsets), beam.sign * lattices.scores
    _follow_epsilons(len(lattices), lattices.node_offsets, arcs, lattices.words, scores, skips)
    nodes, cells = expand_ranges(torch.zeros_like(skips.counts), skips.counts)
    no_words = torch.full_like(nodes, EPSILON, dtype=torch.int32)
    scores = beam.sign * skips.scores[nodes, cells].float()
    return Arcs(nodes, skips.targets[nodes, cells], no_words, scores)


@kernel(grain=16)
def _follow_epsilons(
    lattice: int, node_offsets: Array, arcs: Ragged, words: Array, scores: Array, skips: _Skips
) -> None:
    for node in range(node_offsets[lattice + 1] - 1, node_offsets[lattice] - 1, -1):
        skips.targets[node, 0], skips.scores[node, 0] = node, 0.0  # Counted if it has an exit.
        for arc in range(arcs.offsets[node], arcs.offsets[node + 1]):
            if words[arc] == EPSILON:
                end = arcs.values[arc]
                for cell in range(skips.counts[end]):
                    score = scores[arc] + skips.scores[end, cell]
                    _offer_skip(skips, node, skips.targets[end, cell], score)


@device_function
def _offer_skip(skips: _Skips, node: int, target: int, score: float) -> None:
    """Keep the best run to each target, and the targets with the best outlook."""
    targets, scores, count = skips.targets[node], skips.scores[node], skips.counts[node]
    worst, worst_outlook = count, score + skips.exits[target]
    for cell in range(count):
        if targets[cell] == target:
            scores[cell] = max(scores[cell], score)
            return
        outlook = scores[cell] + skips.exits[targets[cell]]
        if count == MAX_SKIPS and outlook < worst_outlook:
            worst, worst_outlook = cell, outlook
    if worst < MAX_SKIPS:
        targets[worst], scores[worst] = target, score
        skips.counts[node] = max(count, worst + 1)
