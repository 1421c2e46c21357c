"""Selects and joins pairs, and joins tables whose sources begin with successive word ranges."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from mt_torch.jobs.parts import IN_MEMORY, Task
from mt_torch.phrases.table import WORD_BITS, PhrasePairs, PhraseTable
from mt_torch.phrases.trie import trie_levels
from mt_torch.tensors.ragged import Ragged


class _Piece(NamedTuple):
    """The source phrases of one length in one table. They stay together in the joined table."""

    table: int
    nodes: slice
    pairs: slice
    parent_shift: int  # how far their parents move


def join_tables(tables: Sequence[PhraseTable], task: Task) -> PhraseTable:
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
    vocabularies = tables[0].source_vocabulary, tables[0].target_vocabulary
    return PhraseTable(*vocabularies, trie_keys, pair_offsets, pairs)


def join_columns(tables: Sequence[PhraseTable], columns: Sequence[Tensor], task: Task) -> Tensor:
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


def _pieces(tables: Sequence[PhraseTable]) -> Iterator[_Piece]:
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
