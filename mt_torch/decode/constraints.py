"""What binds a search: words whose translations are given, and the order that tags impose."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

import torch

from mt_torch.kernels.launch import Array
from mt_torch.lattice.batch import Lattices


class Constraint(NamedTuple):
    """A span of the source, which has become one word of the input."""

    source: str  # its words, joined by no-break spaces
    translations: Sequence[str]  # that it may take, as tokens
    tag: str | None = None  # "opening", "closing" or "lone"; no feature sees a tag's words
    name: str = ""  # by which tags pair


class PairRules(Protocol):
    """Which of the tables' pairs may be used at all."""

    def concern(self, words: Sequence[str], is_source: bool) -> list[int]:
        """A number for each word. A pair is judged if the highest of both sides add up to 2."""

    def admits(self, source: str, target: str, is_best_of_word: bool) -> bool:
        """`is_best_of_word` marks the first translation of a single word."""

    def agree(self, source: str, target: str) -> bool:
        """Whether a whole translation that no table made may stand for the source."""

    def copy(self, word: str) -> str:
        """The translation of an unknown word."""


class Zones(NamedTuple):
    """Tags cut each input into nested zones, and a search must finish a zone once it is in it.

    A pair of tags encloses a zone. Any other tag is a wall, after which a new zone starts. Both
    tensors are empty if there are no tags.
    """

    firsts: Array  # [nodes] int64: the first node of the innermost zone that each node is in
    exits: Array  # [nodes] int64: at the node after an opening tag, the one after its closing tag


@dataclass(frozen=True)
class Constraints:
    by_word: Mapping[str, Constraint] = field(default_factory=dict)
    rules: PairRules | None = None

    def zones(self, lattices: Lattices) -> Zones:
        """In a lattice, only the tags that lie on all paths count."""
        tags = [word for word, constraint in self.by_word.items() if constraint.tag]
        if not tags:
            return Zones(*lattices.ends.new_empty(2, 0))
        arcs, ids = lattices.arcs(), lattices.vocabulary.find(tags).to(lattices.device)
        is_alone = lattices.arc_offsets.diff()[arcs.starts] == 1
        reached = torch.cat([arcs.ends[:1] * 0, arcs.ends.cummax(0).values[:-1]])
        arcs = arcs.select(
            torch.isin(arcs.words, ids[ids >= 0]) & is_alone & (reached <= arcs.starts)
        )
        owners = torch.searchsorted(lattices.node_offsets, arcs.starts, right=True) - 1
        by_input: dict[int, list[tuple[int, Constraint]]] = {}
        starts = lattices.node_offsets[owners].tolist()
        for first, end, word in zip(starts, arcs.ends.tolist(), arcs.words.tolist(), strict=True):
            by_input.setdefault(first, []).append(
                (end, self.by_word[lattices.vocabulary.words[word]])
            )
        # Each node is in the zone of the last change at or before it.
        changes = {first: first for first in lattices.node_offsets[:-1].tolist()}
        exits = [0] * lattices.node_count
        for first, own in by_input.items():
            pairs, nest = _pair_tags(own), [first]
            closings = set(pairs.values())
            for end, _ in own:
                if end in pairs:
                    exits[end] = pairs[end]
                    nest.append(end)
                elif end in closings:
                    nest.pop()
                else:
                    nest[-1] = end
                changes[end] = nest[-1]
        places, zones = lattices.ends.new_tensor(sorted(changes.items())).T.contiguous()
        nodes = torch.arange(lattices.node_count, device=lattices.device)
        firsts = zones[torch.searchsorted(places, nodes, right=True) - 1]
        return Zones(firsts, lattices.ends.new_tensor(exits))


def _pair_tags(tags: Sequence[tuple[int, Constraint]]) -> dict[int, int]:
    """From the end of each opening tag to that of its closing tag. Pairs never cross."""
    pairs, opened = {}, []
    for end, tag in tags:
        if tag.tag == "opening":
            opened.append((end, tag.name))
        elif tag.tag == "closing" and any(name == tag.name for _, name in reversed(opened)):
            while (last := opened.pop())[1] != tag.name:
                pass
            pairs[last[0]] = end
    return pairs


UNCONSTRAINED = Constraints()
