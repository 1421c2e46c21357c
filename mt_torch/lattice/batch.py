"""Builds, reads and writes batches of word lattices."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from mt_torch.corpus.lines import Block, read_blocks
from mt_torch.errors import InputError, StrPath
from mt_torch.kernels.devices import CPU
from mt_torch.lattice.formats import parse_confusion, parse_plf, whole_networks, write_lattices
from mt_torch.lattice.graphs import Arcs, Graphs, number_words
from mt_torch.settings import require_choice
from mt_torch.tensors.ragged import Ragged, offsets_of
from mt_torch.tensors.sorting import sort_keys
from mt_torch.tensors.text import Text
from mt_torch.tensors.vocabulary import Vocabulary

logger = logging.getLogger(__name__)

_BLOCK_BYTES = 1 << 20
_ROUNDING = 0.01  # how far the log of a rounded probability may exceed 0


class Arc(NamedTuple):
    word: str  # empty for an epsilon
    score: float = 0.0  # natural log
    distance: int = 1  # how many nodes ahead it ends


class Lattices(Graphs):
    """A batch of word lattices or confusion networks. A sentence is a lattice with one path."""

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
        return Lattices.concatenate(list(read_lattices(path, format, log_scores)))

    @staticmethod
    def parse(text: str, format: str = "plf", log_scores: bool = False) -> "Lattices":
        """Like `read`, from what such a file holds."""
        if not isinstance(text, str):
            raise InputError(
                "expected one string, with the lines that a file of lattices would hold"
            )
        data = text.removeprefix("\ufeff").replace("\r\n", "\n").encode()
        blocks = [Block(data.removesuffix(b"\n") + b"\n", 1)] if data else []
        return Lattices.concatenate(list(_parse_blocks(blocks, None, format, log_scores)))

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
        write_lattices([self], path, format, log_scores)

    def slice(self, first: int, stop: int) -> "Lattices":
        """Consecutive lattices, under the same vocabulary."""
        nodes = self.node_offsets[first : stop + 1]
        arcs = self.arc_offsets[nodes[0] : nodes[-1] + 1]
        words, ends, scores = (v[arcs[0] : arcs[-1]] for v in (self.words, self.ends, self.scores))
        return Lattices(
            self.vocabulary, nodes - nodes[0], arcs - arcs[0], words, ends - nodes[0], scores
        )


def read_lattices(
    path: StrPath, format: str, log_scores: bool = False, block_bytes: int = _BLOCK_BYTES
) -> Iterator[Lattices]:
    """Yield a file's lattices a block at a time. A pipe's come as they arrive."""
    return _parse_blocks(read_blocks(path, block_bytes), path, format, log_scores)


def _parse_blocks(
    blocks: Iterable[Block], path: StrPath | None, format: str, log_scores: bool
) -> Iterator[Lattices]:
    require_choice("lattice format", format, ("plf", "confusion", "text"))
    may_warn = not log_scores
    for block in whole_networks(blocks) if format == "confusion" else blocks:
        if format == "text":
            lattices = Lattices.from_text(Text.from_bytes(block.data))
        else:
            parse = parse_plf if format == "plf" else parse_confusion
            lattices = Lattices(**vars(parse(block, path, log_scores)))
        if may_warn and (lattices.scores > _ROUNDING).any():
            logger.warning("Some arc probabilities exceed 1. They are kept; higher is better.")
            may_warn = False
        yield lattices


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
