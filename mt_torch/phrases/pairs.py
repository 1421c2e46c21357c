"""The phrase pairs of a table, and how to select and join them."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

from mt_torch.jobs.parts import IN_MEMORY, Task
from mt_torch.phrases.quantizing import dequantize
from mt_torch.phrases.trie import WORD_BITS, trie_levels
from mt_torch.tensors.ragged import Ragged
from mt_torch.tensors.slices import Slices

REORDERING_SCORES = 6
MAX_LINK_POSITION = 255
BUFFERS = (
    *("target_words", "target_starts", "target_sizes"),
    *("stored_scores", "stored_reordering"),
    *("link_points", "link_starts", "link_sizes"),
)
_SHARED = "target_words", "link_points"  # The others have a row for each pair.


class PhrasePairs(NamedTuple):
    """What a table holds for each of its P pairs. Scores are float32, or else quantized."""

    targets: Slices  # P rows of int32 word ids
    stored_scores: Tensor  # [P, K] natural logs, at least LOG_FLOOR
    # [P, 6] natural logs: backward, then forward, monotone, swap and discontinuous.
    # A pair without an entry has zeros. A table without the model has shape [P, 0].
    stored_reordering: Tensor
    links: Slices  # P rows of uint8 [n, 2]: source and target position within the pair

    @staticmethod
    def of(targets: Ragged, scores: Tensor, reordering: Tensor, links: Ragged) -> "PhrasePairs":
        return PhrasePairs(Slices.of(targets), scores, reordering, Slices.of(links))

    @staticmethod
    def from_buffers(buffers: Mapping[str, Tensor]) -> "PhrasePairs":
        tensors = [buffers[name] for name in BUFFERS]
        return PhrasePairs(Slices(*tensors[:3]), tensors[3], tensors[4], Slices(*tensors[5:]))

    def buffers(self) -> dict[str, Tensor]:
        """The tensors, under the names that they have in a table."""
        tensors = *self.targets, self.stored_scores, self.stored_reordering, *self.links
        return dict(zip(BUFFERS, tensors, strict=True))

    @property
    def score_count(self) -> int:
        return self.stored_scores.shape[1]

    @property
    def has_reordering(self) -> bool:
        return self.stored_reordering.shape[1] > 0

    def scores_of(self, rows: Tensor | slice) -> Tensor:
        return dequantize(self.stored_scores[rows])

    def reordering_of(self, rows: Tensor | slice) -> Tensor:
        return dequantize(self.stored_reordering[rows])

    def select(self, rows: Tensor, task: Task = IN_MEMORY) -> "PhrasePairs":
        """The pairs `rows` [K], which still share all words and links."""
        return _by_column([self], lambda own: task.rowwise(partial(own[0].index_select, 0), rows))

    def compacted(self, task: Task = IN_MEMORY) -> "PhrasePairs":
        """The same pairs, without the words and links that none of them has."""

        def compact(rows: Slices) -> Slices:
            values, moved = rows.used_values()
            starts = task.rowwise(partial(moved.index_select, 0), rows.starts)
            return Slices(values, starts, rows.sizes)

        return self._replace(targets=compact(self.targets), links=compact(self.links))


def concatenate_pairs(parts: Sequence[PhrasePairs]) -> PhrasePairs:
    """For parts that share their words and links."""
    return _by_column(parts, IN_MEMORY.concatenate)


def _by_column(parts: Sequence[PhrasePairs], make: Callable[[list[Tensor]], Tensor]) -> PhrasePairs:
    buffers = [part.buffers() for part in parts]
    columns = {n: make([own[n] for own in buffers]) for n in BUFFERS if n not in _SHARED}
    return PhrasePairs.from_buffers(buffers[0] | columns)


class IndexedPairs(NamedTuple):
    """A table without its vocabularies. `PhraseTable` describes the layout."""

    trie_keys: Tensor
    pair_offsets: Tensor
    pairs: PhrasePairs


class Index(NamedTuple):
    """The source side of a table."""

    trie_keys: Tensor
    pair_offsets: Tensor


class _Piece(NamedTuple):
    """The source phrases of one length in one table. They stay together in the joined table."""

    table: int
    nodes: slice
    pairs: slice
    parent_shift: int  # how far their parents move


def join_indices(tables: Sequence[Index], task: Task) -> Index:
    """Join tables whose sources begin with successive ranges of words."""
    if len(tables) == 1:
        return tables[0]
    pieces = list(_pieces(tables))
    keys = [tables[p.table].trie_keys[p.nodes.start - 1 : p.nodes.stop - 1] for p in pieces]
    trie_keys = task.concatenate(keys)
    for moved, piece in zip(trie_keys.split([*map(len, keys)]), pieces, strict=True):
        moved += piece.parent_shift << WORD_BITS
    offsets = [tables[p.table].pair_offsets[p.nodes.start : p.nodes.stop + 1] for p in pieces]
    root = offsets[0].new_zeros(2)  # It has no pairs.
    return Index(trie_keys, join_offsets([root, *offsets], task))


def join_columns(tables: Sequence[Index], columns: Sequence[Tensor], task: Task) -> Tensor:
    """Values [P, ...] of each table's pairs, in the order of the joined table."""
    if len(tables) == 1:
        return columns[0]
    return task.concatenate([columns[piece.table][piece.pairs] for piece in _pieces(tables)])


def _pieces(tables: Sequence[Index]) -> Iterator[_Piece]:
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
