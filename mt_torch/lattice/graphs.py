"""The tensors of a batch of lattices, which is all that searches and file formats need."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import torch
from torch import Tensor

from mt_torch.errors import InputError
from mt_torch.kernels.devices import Device
from mt_torch.tensors.ragged import Ragged
from mt_torch.tensors.text import Text
from mt_torch.tensors.vocabulary import Vocabulary

EPSILON = -1  # the word of an arc that has none


class Arcs(NamedTuple):
    """K arcs, in any order."""

    starts: Tensor  # [K] int64 nodes
    ends: Tensor  # [K] int64
    words: Tensor  # [K] int32
    scores: Tensor  # [K] float32

    def select(self, kept: Tensor) -> "Arcs":
        return Arcs(*(field[kept] for field in self))

    @staticmethod
    def concatenate(parts: Sequence["Arcs"]) -> "Arcs":
        return Arcs(*map(torch.cat, zip(*parts, strict=True)))


@dataclass(frozen=True)
class Graphs:
    """B lattices with N nodes and A arcs in all.

    Nodes are numbered through the batch, in topological order within each lattice. A lattice's
    last node is its final one, so a sentence of n words has n + 1 nodes.
    """

    vocabulary: Vocabulary
    node_offsets: Tensor  # [B + 1] int64: the first node of each lattice
    arc_offsets: Tensor  # [N + 1] int64: the first arc that leaves each node
    words: Tensor  # [A] int32, or EPSILON
    ends: Tensor  # [A] int64: the node that each arc enters
    scores: Tensor  # [A] float32, natural log

    def __len__(self) -> int:
        return len(self.node_offsets) - 1

    @property
    def device(self) -> torch.device:
        return self.words.device

    def to(self, device: Device) -> Self:
        tensors = (self.node_offsets, self.arc_offsets, self.words, self.ends, self.scores)
        return type(self)(self.vocabulary, *(tensor.to(device) for tensor in tensors))

    @property
    def node_count(self) -> int:
        return len(self.arc_offsets) - 1

    @property
    def lengths(self) -> Tensor:
        """The positions that a translation must cover, one fewer than the nodes: [B]."""
        return self.node_offsets.diff() - 1

    @property
    def is_text(self) -> bool:
        """Whether each lattice is one path with a word at every node."""
        if len(self.words) != self.node_count - len(self):
            return False
        return bool(((self.ends == self.starts() + 1) & (self.words != EPSILON)).all())

    def starts(self) -> Tensor:
        """The node that each arc leaves: int64 [A]."""
        return Ragged(self.ends, self.arc_offsets).row_ids()

    def arcs(self) -> Arcs:
        return Arcs(self.starts(), self.ends, self.words, self.scores)

    def words_in(self, vocabulary: Vocabulary) -> Tensor:
        """Each arc's int32 id in another vocabulary, or -1 if it lacks it or for an epsilon."""
        ids = self.vocabulary.ids_in(vocabulary).to(self.device)
        return torch.cat([ids, ids.new_full((1,), EPSILON)])[self.words]

    def arc_words(self) -> Text:
        """The words on each lattice's arcs, in the order of the nodes."""
        rows = Ragged(self.words, self.arc_offsets[self.node_offsets])
        return Text(self.vocabulary, rows.filter(self.words != EPSILON))


def number_words(words: Iterable[str]) -> tuple[Vocabulary, Tensor]:
    """The vocabulary of some arcs' words, and their int32 ids. An empty word is EPSILON."""
    text = Text.from_lines(words)
    if (text.ids.lengths > 1).any():
        raise InputError("an arc must hold exactly one word, or none")
    ids = text.ids.values.new_full((len(text),), EPSILON)
    return text.vocabulary, ids.masked_scatter_(text.ids.lengths == 1, text.ids.values)
