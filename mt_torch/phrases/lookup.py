"""Finds every phrase of a table in a batch of lattices."""

from typing import NamedTuple

import torch
from torch import Tensor

from mt_torch.core.ragged import expand_ranges
from mt_torch.lattice.batch import Lattices
from mt_torch.phrases.table import TRIE_ROOT, PhraseTable


class Paths(NamedTuple):
    """K lattice paths, each of which spells a source phrase."""

    starts: Tensor  # [K] int64 lattice nodes
    ends: Tensor  # [K] int64
    phrases: Tensor  # [K] int64 trie nodes
    scores: Tensor  # [K] float64: the sum of the arcs' scores

    def select(self, kept: Tensor) -> "Paths":
        return Paths(*(field.index_select(0, kept) for field in self))


def find_phrases(table: PhraseTable, lattices: Lattices, max_length: int) -> Paths:
    """The paths of up to `max_length` arcs that have translations. All grow an arc at a time."""
    known_words = lattices.vocabulary.ids_in(table.source_vocabulary).to(lattices.device)
    arc_words = known_words[lattices.words]
    arc_counts = lattices.arc_offsets.diff()
    nodes = torch.arange(lattices.node_count, device=lattices.device)
    paths = Paths(nodes, nodes, torch.full_like(nodes, TRIE_ROOT), torch.zeros_like(nodes).double())
    found = []
    for _ in range(max_length):
        parents, arcs = expand_ranges(lattices.arc_offsets[paths.ends], arc_counts[paths.ends])
        phrases = table.follow(paths.phrases[parents], arc_words[arcs])
        scores = paths.scores[parents] + lattices.scores[arcs]
        paths = Paths(paths.starts[parents], lattices.ends[arcs], phrases, scores)
        paths = paths.select((phrases >= 0).nonzero().squeeze(1))
        found.append(paths)
        if len(paths.starts) == 0:
            break
    paths = Paths(*map(torch.cat, zip(*found, strict=True)))
    translated = table.pair_offsets[paths.phrases + 1] > table.pair_offsets[paths.phrases]
    return paths.select(translated.nonzero().squeeze(1))
