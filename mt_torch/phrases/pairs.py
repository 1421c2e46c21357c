"""The phrase pairs of a table, and how to select and join them."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from mt_torch.jobs.parts import IN_MEMORY, Task
from mt_torch.phrases.trie import WORD_BITS, trie_levels
from mt_torch.tensors.ragged import Ragged

LOG_FLOOR = -100.0
REORDERING_SCORES = 6
MAX_LINK_POSITION = 255


class PhrasePairs(NamedTuple):
    """What a table holds for each of its P pairs."""

    targets: Ragged  # P rows of int32 word ids
    scores: Tensor  # [P, K] float32 natural logs, at least LOG_FLOOR
    # [P, 6] float32 natural logs: backward, then forward, monotone, swap and discontinuous.
    # A pair without an entry has zeros. A table without the model has shape [P, 0].
    reordering: Tensor
    links: Ragged  # P rows of uint8 [n, 2]: source and target position within the pair

    @staticmethod
    def from_buffers(buffers: Mapping[str, Tensor]) -> "PhrasePairs":
        targets = Ragged(buffers["target_words"], buffers["target_offsets"])
        links = Ragged(buffers["link_points"], buffers["link_offsets"])
        return PhrasePairs(targets, buffers["scores"], buffers["reordering"], links)

    def buffers(self) -> dict[str, Tensor]:
        """The tensors, under the names that they have in a table."""
        return {
            "target_words": self.targets.values,
            "target_offsets": self.targets.offsets,
            "scores": self.scores,
            "reordering": self.reordering,
            "link_points": self.links.values,
            "link_offsets": self.links.offsets,
        }


class IndexedPairs(NamedTuple):
    """A table without its vocabularies. `PhraseTable` describes the layout."""

    trie_keys: Tensor
    pair_offsets: Tensor
    pairs: PhrasePairs


class _Piece(NamedTuple):
    """The source phrases of one length in one table. They stay together in the joined table."""

    table: int
    nodes: slice
    pairs: slice
    parent_shift: int  # how far their parents move


def join_tables(tables: Sequence[IndexedPairs], task: Task) -> IndexedPairs:
    """Join tables whose sources begin with successive ranges of words."""
    if len(tables) == 1:
        return tables[0]
    pieces = list(_pieces(tables))
    keys = [tables[p.table].trie_keys[p.nodes.start - 1 : p.nodes.stop - 1] for p in pieces]
    trie_keys = task.concatenate(keys)
    for moved, piece in zip(trie_keys.split([*map(len, keys)]), pieces, strict=True):
        moved += piece.parent_shift << WORD_BITS
    offsets = [tables[p.table].pair_offsets[p.nodes.start : p.nodes.stop + 1] for p in pieces]
    pair_offsets = join_offsets([offsets[0].new_zeros(2), *offsets], task)  # The root has none.
    pairs = join_pairs([(tables[piece.table].pairs, piece.pairs) for piece in pieces], task)
    return IndexedPairs(trie_keys, pair_offsets, pairs)


def join_columns(tables: Sequence[IndexedPairs], columns: Sequence[Tensor], task: Task) -> Tensor:
    """Further values [P, ...] of each table's pairs, in the order of the joined table."""
    return task.concatenate([columns[piece.table][piece.pairs] for piece in _pieces(tables)])


def join_pairs(ranges: Sequence[tuple[PhrasePairs, slice]], task: Task) -> PhrasePairs:
    """These ranges of pairs, one after the other."""

    def join(fields: Sequence[Tensor | Ragged]) -> Tensor | Ragged:
        offsets, values = [], []
        for field, (_, rows) in zip(fields, ranges, strict=True):
            if isinstance(field, Ragged):
                offsets.append(field.offsets[rows.start : rows.stop + 1])
                values.append(field.values[offsets[-1][0] : offsets[-1][-1]])
            else:
                values.append(field[rows])
        joined = task.concatenate(values)
        return Ragged(joined, join_offsets(offsets, task)) if offsets else joined

    return PhrasePairs._make(map(join, zip(*(pairs for pairs, _ in ranges), strict=True)))


def concatenate_pairs(parts: Sequence[PhrasePairs], task: Task = IN_MEMORY) -> PhrasePairs:
    return join_pairs([(part, slice(0, len(part.scores))) for part in parts], task)


def select_pairs(pairs: PhrasePairs, rows: Tensor) -> PhrasePairs:
    targets, scores, reordering, links = pairs
    scores, reordering = scores.index_select(0, rows), reordering.index_select(0, rows)
    return PhrasePairs(targets.select(rows), scores, reordering, links.select(rows))


def _pieces(tables: Sequence[IndexedPairs]) -> Iterator[_Piece]:
    """Breadth first, as a trie's nodes are numbered."""
    levels = [trie_levels(table.trie_keys) for table in tables]
    shifts, node_count = [0] * len(tables), 1
    for depth in range(max(map(len, levels))):
        for number, table in enumerate(tables):
            if depth < len(levels[number]):
                first, stop = levels[number][depth]
                pairs = slice(int(table.pair_offsets[first]), int(table.pair_offsets[stop]))
                yield _Piece(number, slice(first, stop), pairs, shifts[number])
                shifts[number] = node_count - first
                node_count += stop - first


def join_offsets(pieces: Sequence[Tensor], task: Task) -> Tensor:
    """Offsets [R + 1] that may start anywhere, to the offsets of all their rows."""
    sizes = [len(piece) - 1 for piece in pieces]
    joined = task.empty(pieces[0], 1 + sum(sizes))
    joined[0] = total = 0
    for ends, piece in zip(joined[1:].split(sizes), pieces, strict=True):
        torch.add(piece[1:], total - int(piece[0]), out=ends)
        total += int(piece[-1] - piece[0])
    return joined
