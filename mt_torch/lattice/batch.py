"""A batch of word lattices. A sentence is a lattice with one path."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from mt_torch.core.devices import CPU, Device
from mt_torch.core.errors import InputError
from mt_torch.core.ragged import Ragged, offsets_of
from mt_torch.core.text import Text
from mt_torch.core.vocabulary import Vocabulary


class Arc(NamedTuple):
    word: str
    score: float = 0.0  # natural log
    distance: int = 1  # how many nodes ahead it ends


@dataclass(frozen=True)
class Lattices:
    """B lattices with N nodes and A arcs in all.

    Nodes are numbered through the batch, in topological order within each lattice. A lattice's
    last node is its final one, so a sentence of n words has n + 1 nodes.
    """

    vocabulary: Vocabulary
    node_offsets: Tensor  # [B + 1] int64: the first node of each lattice
    arc_offsets: Tensor  # [N + 1] int64: the first arc that leaves each node
    words: Tensor  # [A] int32
    ends: Tensor  # [A] int64: the node that each arc enters
    scores: Tensor  # [A] float32, natural log

    @staticmethod
    def from_text(text: Text) -> "Lattices":
        words = text.ids.values
        node_offsets = offsets_of(text.ids.lengths + 1)
        arc_counts = torch.ones(len(words) + len(text), dtype=torch.int64, device=text.device)
        arc_counts[node_offsets[1:] - 1] = 0
        ends = arc_counts.nonzero().squeeze(1) + 1
        scores = torch.zeros_like(words, dtype=torch.float32)
        return Lattices(text.vocabulary, node_offsets, offsets_of(arc_counts), words, ends, scores)

    @staticmethod
    def from_arcs(lattices: Sequence[Sequence[Sequence[Arc]]]) -> "Lattices":
        """Build from the arcs that leave each node of each lattice; final nodes are implicit."""
        for number, lattice in enumerate(lattices):
            _check_arcs(lattice, number)
        nodes = [arcs for lattice in lattices for arcs in (*lattice, ())]
        ends = Ragged.from_lists(
            [[node + arc.distance for arc in arcs] for node, arcs in enumerate(nodes)], torch.int64
        )
        text = Text.from_lines(arc.word for arcs in nodes for arc in arcs)
        if (text.ids.lengths != 1).any():
            raise InputError("an arc must hold exactly one word")
        scores = Ragged.from_lists([[arc.score for arc in arcs] for arcs in nodes], torch.float32)
        sizes = torch.tensor([len(arcs) + 1 for arcs in lattices], dtype=torch.int64, device=CPU)
        words = text.ids.values
        return Lattices(
            text.vocabulary, offsets_of(sizes), ends.offsets, words, ends.values, scores.values
        )

    def __len__(self) -> int:
        return len(self.node_offsets) - 1

    @property
    def device(self) -> torch.device:
        return self.words.device

    @property
    def node_count(self) -> int:
        return len(self.arc_offsets) - 1

    @property
    def lengths(self) -> Tensor:
        """The positions that a translation must cover, one fewer than the nodes: [B]."""
        return self.node_offsets.diff() - 1

    def starts(self) -> Tensor:
        """The node that each arc leaves: int64 [A]."""
        return Ragged(self.ends, self.arc_offsets).row_ids()

    def to(self, device: Device) -> "Lattices":
        tensors = (self.node_offsets, self.arc_offsets, self.words, self.ends, self.scores)
        return Lattices(self.vocabulary, *(tensor.to(device) for tensor in tensors))


def _check_arcs(lattice: Sequence[Sequence[Arc]], number: int) -> None:
    for node, arcs in enumerate(lattice):
        place = f"lattice {number}, node {node}"
        if not arcs:
            raise InputError(f"{place}: no arc leaves it, so it is a dead end")
        for arc in arcs:
            if not 0 < arc.distance <= len(lattice) - node:
                raise InputError(f"{place}: the arc '{arc.word}' must end at a later node")
            if not abs(arc.score) < float("inf"):
                raise InputError(f"{place}: the arc '{arc.word}' needs a finite log score")
