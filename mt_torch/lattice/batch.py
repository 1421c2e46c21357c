"""A batch of word lattices. A sentence is a lattice with one path."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from mt_torch.errors import InputError, StrPath
from mt_torch.kernels.devices import CPU, Device
from mt_torch.tensors.ragged import Ragged, offsets_of
from mt_torch.tensors.sorting import sort_keys
from mt_torch.tensors.text import Text
from mt_torch.tensors.vocabulary import Vocabulary

EPSILON = -1  # the word of an arc that has none


class Arc(NamedTuple):
    word: str  # empty for an epsilon
    score: float = 0.0  # natural log
    distance: int = 1  # how many nodes ahead it ends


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
class Lattices:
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
        vocabulary, words = number_words(arc.word for arcs in nodes for arc in arcs)
        scores = Ragged.from_lists([[arc.score for arc in arcs] for arcs in nodes], torch.float32)
        sizes = torch.tensor([len(arcs) + 1 for arcs in lattices], dtype=torch.int64, device=CPU)
        return Lattices(
            vocabulary, offsets_of(sizes), ends.offsets, words, ends.values, scores.values
        )

    @staticmethod
    def connect(vocabulary: Vocabulary, node_offsets: Tensor, arcs: Arcs) -> "Lattices":
        """Build from arcs in any order. Those that leave the same node keep theirs."""
        starts, ends, words, scores = arcs.select(sort_keys(arcs.starts)[1])
        arc_offsets = offsets_of(starts.bincount(minlength=int(node_offsets[-1])))
        return Lattices(vocabulary, node_offsets, arc_offsets, words, ends, scores)

    @staticmethod
    def read(path: StrPath, format: str = "plf", log_scores: bool = False) -> "Lattices":
        """Read `plf`, `confusion` or `text`. Scores are probabilities, or else natural logs."""
        from mt_torch.lattice.files import read_lattices

        return Lattices.concatenate(list(read_lattices(path, format, log_scores)))

    @staticmethod
    def parse(text: str, format: str = "plf", log_scores: bool = False) -> "Lattices":
        """Like `read`, from what such a file holds."""
        from mt_torch.lattice.files import parse_lattices

        return parse_lattices(text, format, log_scores)

    @staticmethod
    def concatenate(parts: Sequence["Lattices"]) -> "Lattices":
        """The lattices of all parts, under one vocabulary."""
        if len(parts) <= 1:
            return parts[0] if parts else Lattices.from_arcs([])
        vocabulary, _ = Vocabulary.union([part.vocabulary for part in parts])
        arc_counts = torch.cat([part.arc_offsets.diff() for part in parts])
        distances = torch.cat([part.ends - part.starts() for part in parts])
        return Lattices(
            vocabulary,
            offsets_of(torch.cat([part.node_offsets.diff() for part in parts])),
            offsets_of(arc_counts),
            torch.cat([part.words_in(vocabulary) for part in parts]),
            torch.repeat_interleave(arc_counts) + distances,
            torch.cat([part.scores for part in parts]),
        )

    def write(self, path: StrPath, format: str = "plf", log_scores: bool = False) -> None:
        from mt_torch.lattice.files import write_lattices

        write_lattices([self], path, format, log_scores)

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

    def slice(self, first: int, stop: int) -> "Lattices":
        """Consecutive lattices, under the same vocabulary."""
        nodes = self.node_offsets[first : stop + 1]
        arcs = self.arc_offsets[nodes[0] : nodes[-1] + 1]
        words, ends, scores = (v[arcs[0] : arcs[-1]] for v in (self.words, self.ends, self.scores))
        return Lattices(
            self.vocabulary, nodes - nodes[0], arcs - arcs[0], words, ends - nodes[0], scores
        )

    def to(self, device: Device) -> "Lattices":
        tensors = (self.node_offsets, self.arc_offsets, self.words, self.ends, self.scores)
        return Lattices(self.vocabulary, *(tensor.to(device) for tensor in tensors))


def number_words(words: Iterable[str]) -> tuple[Vocabulary, Tensor]:
    """The vocabulary of some arcs' words, and their int32 ids. An empty word is EPSILON."""
    text = Text.from_lines(words)
    if (text.ids.lengths > 1).any():
        raise InputError("an arc must hold exactly one word, or none")
    ids = text.ids.values.new_full((len(text),), EPSILON)
    return text.vocabulary, ids.masked_scatter_(text.ids.lengths == 1, text.ids.values)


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
