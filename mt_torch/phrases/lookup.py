"""Finds every phrase of a table in a batch of lattices."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from mt_torch.kernels.threads import map_batches
from mt_torch.lattice.batch import Lattices
from mt_torch.lattice.paths import PathBeam
from mt_torch.phrases.table import PhraseTable
from mt_torch.phrases.trie import TRIE_ROOT, trie_phrases
from mt_torch.tensors.ragged import expand_ranges
from mt_torch.tensors.text import Text
from mt_torch.tensors.vocabulary import Vocabulary

_MAX_EXTENSIONS = 1 << 18  # tried at once


class Paths(NamedTuple):
    """K lattice paths, each of which spells a source phrase."""

    starts: Tensor  # [K] int64 lattice nodes
    ends: Tensor  # [K] int64
    phrases: Tensor  # [K] int64 trie nodes
    scores: Tensor  # [K] float64: the sum of the arcs' scores

    @staticmethod
    def concatenate(parts: Sequence["Paths"]) -> "Paths":
        return Paths(*map(torch.cat, zip(*parts, strict=True)))

    def select(self, kept: Tensor) -> "Paths":
        return Paths(*(field.index_select(0, kept) for field in self))


class SourcePhrases(NamedTuple):
    """The source side of a table, in the layout of `PhraseTable`."""

    vocabulary: Vocabulary
    trie_keys: Tensor
    pair_offsets: Tensor

    def of_pairs(self, pairs: Tensor) -> Text:
        """The source phrase of each pair [K]."""
        nodes = torch.searchsorted(self.pair_offsets, pairs, right=True) - 1
        return Text(self.vocabulary, trie_phrases(self.trie_keys, nodes))


def find_phrases(
    table: PhraseTable, lattices: Lattices, max_length: int, beam: PathBeam | None = None
) -> Paths:
    """The paths of up to `max_length` arcs that have translations. All grow an arc at a time.

    The beam prunes the paths of each length. Single words are all found, so every path is covered.
    """
    words = lattices.words_in(table.source_vocabulary)
    nodes = torch.arange(lattices.node_count, device=lattices.device)
    paths = Paths(nodes, nodes, torch.full_like(nodes, TRIE_ROOT), torch.zeros_like(nodes).double())
    found = [_extend(paths, table, lattices, words)]

    def prune(paths: Paths) -> Paths:
        return paths if beam is None else paths.select(beam.keep(*paths))

    def grow(paths: Paths) -> Paths:
        return prune(_extend(paths, table, lattices, words))

    paths = prune(found[0])
    while len(paths.starts) and len(found) < max_length:
        parts = [paths] if beam is None else _split(paths, lattices)
        paths = Paths.concatenate(map_batches(grow, parts, lattices.device))
        found.append(paths)
    paths = Paths.concatenate(found)
    translated = table.pair_offsets[paths.phrases + 1] > table.pair_offsets[paths.phrases]
    return paths.select(translated.nonzero().squeeze(1))


def _extend(paths: Paths, table: PhraseTable, lattices: Lattices, words: Tensor) -> Paths:
    """Follow each arc whose word [A] continues a phrase."""
    first_arcs = lattices.arc_offsets[paths.ends]
    parents, arcs = expand_ranges(first_arcs, lattices.arc_offsets[paths.ends + 1] - first_arcs)
    phrases = table.follow(paths.phrases[parents], words[arcs])
    kept = (phrases >= 0).nonzero().squeeze(1)
    parents, arcs = parents[kept], arcs[kept]
    scores = paths.scores[parents] + lattices.scores[arcs]
    return Paths(paths.starts[parents], lattices.ends[arcs], phrases[kept], scores)


def _split(paths: Paths, lattices: Lattices) -> list[Paths]:
    """Cut paths that are sorted by start into parts with few extensions, between start nodes."""
    counts = lattices.arc_offsets[paths.ends + 1] - lattices.arc_offsets[paths.ends]
    parts = counts.cumsum(0)[torch.searchsorted(paths.starts, paths.starts)] // _MAX_EXTENSIONS
    sizes = parts.unique_consecutive(return_counts=True)[1].tolist()
    return [Paths(*part) for part in zip(*(field.split(sizes) for field in paths), strict=True)]
