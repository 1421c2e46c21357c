"""The k best derivations of a hypergraph, with or without repeated strings.

This is the lazy algorithm of Huang and Chiang (2005, Algorithm 3), with an explicit stack. For
distinct lists every node drops the strings that it has already derived, which is exact: a worse
derivation of the same string can never be part of a best one.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from mt_torch.kernels.launch import Array, device_function, kernel
from mt_torch.tensors.hashing import mix
from mt_torch.tensors.ragged import Ragged, expand_ranges, offsets_of

NONE = -1
_PENDING = -2  # not yet worked out
_OUT_OF_ROOM = -3
_STRING_BASE = 0x2545F4914F6CDD1D

# An item is a row of integers. It is either a node that has been opened, or a derivation.
_EDGE = 0  # of a node, its best edge
_NEXT = 1  # the next-best derivation of the same node; of a node, its best one
_HEAP = 2  # two columns: a waiting derivation's children in its node's skew heap
_OWNER = 4  # a derivation's node item, or NONE for a node
_CHILD = 5  # two columns: the derivations of the tails
_SIZE, _HASH, _POWER = 7, 8, 9  # edges in all (or _PENDING), and the string's polynomial hash
_COLUMNS = 10
ITEM_BYTES = 8 * (_COLUMNS + 3)  # with its score and its share of the hash table
# A node reuses the other columns: the top of its heap, its worst derivation so far, the last one
# taken from the heap (whose successors are still to be pushed), and the node that asked for more.
_WAITING, _LAST, _TAKEN, _CALLER = _HEAP, _HEAP + 1, _CHILD, _CHILD + 1


class Hypergraph(NamedTuple):
    """E edges. A node is named by its best edge, from which `siblings` leads to the others.

    An edge derives the strings of its tails, in order, followed by the words of its option.
    """

    tails: Array  # [E, 1 or 2] int32 nodes, or NONE
    options: Array  # [E] int32, or NONE
    scores: Array  # [E] float64: of the best derivation through the edge
    siblings: Array  # [E] int32, or NONE
    roots: Array  # [B] int32: each sentence's final node, or NONE for an empty sentence

    @staticmethod
    def allocate(edges: int, arity: int, sentences: int, device: torch.device) -> "Hypergraph":
        return Hypergraph(
            tails=torch.empty((edges, arity), dtype=torch.int32, device=device),
            options=torch.empty(edges, dtype=torch.int32, device=device),
            scores=torch.empty(edges, dtype=torch.float64, device=device),
            siblings=torch.empty(edges, dtype=torch.int32, device=device),
            roots=torch.full((sentences,), NONE, dtype=torch.int32, device=device),
        )


class KBest(NamedTuple):
    """H derivations of B sentences, best first. An empty sentence has one, without edges."""

    offsets: Tensor  # [B + 1] int64
    edges: Ragged  # H rows of int64 edges, each after those of its tails
    scores: Tensor  # [H] float64


class _Pool(NamedTuple):
    """Each sentence's share of the items, and of an open hash table over them."""

    offsets: Array  # [B + 1]
    used: Array  # [B]: the next free item
    items: Array  # [I, _COLUMNS] int64
    scores: Array  # [I] float64
    table: Array  # [2 I] int64: opened nodes, and derivations by node and string


def extract_kbest(
    graph: Hypergraph, option_words: Ragged, k: int, distinct: bool, room: Tensor
) -> KBest:
    """`room` [B] guesses how many items each sentence needs; it grows if that is too few."""
    best = torch.empty((len(room), k), dtype=torch.int64, device=room.device)
    counts = torch.empty_like(room)
    while True:
        offsets = offsets_of(room)
        size = int(offsets[-1])
        items, scores = room.new_empty(size, _COLUMNS), graph.scores.new_empty(size)
        pool = _Pool(offsets, offsets[:-1].clone(), items, scores, room.new_full((2 * size,), NONE))
        _find_best(len(room), graph, option_words, pool, distinct, best, counts)
        if not (counts == _OUT_OF_ROOM).any():
            break
        room = torch.where(counts == _OUT_OF_ROOM, 4 * room, room)
    found = best.view(-1)[expand_ranges(torch.arange(len(room), device=room.device) * k, counts)[1]]
    edge_offsets = offsets_of(items[found, _SIZE])
    edges = Ragged(room.new_empty(int(edge_offsets[-1])), edge_offsets)
    _list_edges(len(found), items, found, edges)
    return KBest(offsets_of(counts), edges, scores[found])


@kernel(grain=8)
def _find_best(
    sentence: int,
    graph: Hypergraph,
    words: Ragged,
    pool: _Pool,
    distinct: bool,
    best: Array,
    counts: Array,
) -> None:
    counts[sentence] = _OUT_OF_ROOM
    if graph.roots[sentence] == NONE:
        empty = pool.offsets[sentence]
        pool.items[empty, _SIZE], pool.scores[empty] = 0, 0.0
        best[sentence, 0], counts[sentence] = empty, 1
        return
    root = _open_node(graph, pool, sentence, graph.roots[sentence])
    derivation, count = root, 0
    while root != _OUT_OF_ROOM and count < best.shape[1]:
        node = root
        pool.items[root, _CALLER] = NONE
        while node >= 0:
            node = _advance(graph, words, pool, sentence, node, distinct)
        if node == _OUT_OF_ROOM:
            return
        derivation = pool.items[derivation, _NEXT]
        if derivation == NONE:
            break
        best[sentence, count] = derivation
        count += 1
    if count > 0:
        counts[sentence] = count


@device_function
def _advance(
    graph: Hypergraph, words: Ragged, pool: _Pool, sentence: int, node: int, distinct: bool
) -> int:
    """Take one step towards a node's next derivation, and return the node to work on next."""
    items = pool.items
    taken = items[node, _TAKEN]
    if taken == NONE:
        taken = items[node, _WAITING]
        if taken == NONE:
            items[items[node, _LAST], _NEXT] = NONE
            return items[node, _CALLER]
        items[node, _WAITING] = _meld(pool, items[taken, _HEAP], items[taken, _HEAP + 1])
        items[node, _TAKEN] = taken

    # A new derivation needs its tails' best derivations; a finished one, their next ones.
    is_new = items[taken, _SIZE] == _PENDING
    for side in range(graph.tails.shape[1]):
        child = items[taken, _CHILD + side]
        if child == _PENDING:
            tail = _open_node(graph, pool, sentence, graph.tails[items[taken, _EDGE], side])
            if tail == _OUT_OF_ROOM:
                return _OUT_OF_ROOM
            if items[tail, _NEXT] == _PENDING:
                items[tail, _CALLER] = node
                return tail
            items[taken, _CHILD + side] = items[tail, _NEXT]
        elif not is_new and _may_vary(items, taken, side) and items[child, _NEXT] == _PENDING:
            items[items[child, _OWNER], _CALLER] = node
            return items[child, _OWNER]

    if not is_new:
        items[node, _TAKEN] = NONE
        return node if _push_successors(pool, sentence, taken) else _OUT_OF_ROOM
    _describe(graph, words, items, taken)
    if distinct:
        slot = _find_slot(pool, sentence, node, _HASH, items[taken, _HASH])
        if pool.table[slot] != NONE:
            return node
        pool.table[slot] = taken
    items[items[node, _LAST], _NEXT] = taken
    items[node, _LAST] = taken
    return items[node, _CALLER]


@device_function
def _open_node(graph: Hypergraph, pool: _Pool, sentence: int, best_edge: int) -> int:
    """A node's item. When first opened, the best derivation through each of its edges waits."""
    slot = _find_slot(pool, sentence, NONE, _EDGE, best_edge)
    if pool.table[slot] != NONE:
        return pool.table[slot]
    items = pool.items
    node = _new_item(pool, sentence, best_edge, NONE)
    if node == _OUT_OF_ROOM:
        return _OUT_OF_ROOM
    pool.table[slot], items[node, _LAST] = node, node
    edge = best_edge
    while edge != NONE:
        item = _new_item(pool, sentence, edge, node)
        if item == _OUT_OF_ROOM:
            return _OUT_OF_ROOM
        for side in range(graph.tails.shape[1]):
            items[item, _CHILD + side] = NONE if graph.tails[edge, side] == NONE else _PENDING
        pool.scores[item] = graph.scores[edge]
        items[node, _WAITING] = _meld(pool, items[node, _WAITING], item)
        edge = graph.siblings[edge]
    return node


@device_function
def _push_successors(pool: _Pool, sentence: int, taken: int) -> bool:
    """Queue the derivations that differ by one next-best child. False if there is no room."""
    items = pool.items
    node = items[taken, _OWNER]
    for side in range(2):
        child = items[taken, _CHILD + side]
        if _may_vary(items, taken, side) and items[child, _NEXT] != NONE:
            item = _new_item(pool, sentence, items[taken, _EDGE], node)
            if item == _OUT_OF_ROOM:
                return False
            items[item, _CHILD + side] = items[child, _NEXT]
            items[item, _CHILD + 1 - side] = items[taken, _CHILD + 1 - side]
            loss = pool.scores[child] - pool.scores[items[child, _NEXT]]
            pool.scores[item] = pool.scores[taken] - loss
            items[node, _WAITING] = _meld(pool, items[node, _WAITING], item)
    return True


@device_function
def _may_vary(items: Array, derivation: int, side: int) -> bool:
    """The first child varies only beside the best second child, so no pair comes up twice."""
    if items[derivation, _CHILD + side] == NONE:
        return False
    second = items[derivation, _CHILD + 1]
    return side == 1 or second == NONE or items[items[second, _OWNER], _NEXT] == second


@device_function
def _describe(graph: Hypergraph, words: Ragged, items: Array, derivation: int) -> None:
    """Work out a derivation's size and string hash from its children's."""
    size, digest, power = 1, 0, 1
    for side in range(2):
        child = items[derivation, _CHILD + side]
        if child != NONE:
            size += items[child, _SIZE]
            digest = digest * items[child, _POWER] + items[child, _HASH]
            power *= items[child, _POWER]
    option = graph.options[items[derivation, _EDGE]]
    if option != NONE:
        for position in range(words.offsets[option], words.offsets[option + 1]):
            digest = digest * _STRING_BASE + mix(_STRING_BASE, words.values[position])
            power *= _STRING_BASE
    items[derivation, _SIZE], items[derivation, _HASH] = size, digest
    items[derivation, _POWER] = power


@device_function
def _new_item(pool: _Pool, sentence: int, edge: int, owner: int) -> int:
    item = pool.used[sentence]
    if item == pool.offsets[sentence + 1]:
        return _OUT_OF_ROOM
    pool.used[sentence] = item + 1
    row = pool.items[item]
    row[_EDGE], row[_OWNER], row[_NEXT], row[_SIZE] = edge, owner, _PENDING, _PENDING
    row[_HEAP] = row[_HEAP + 1] = row[_CHILD] = row[_CHILD + 1] = NONE
    return item


@device_function
def _find_slot(pool: _Pool, sentence: int, owner: int, column: int, key: int) -> int:
    """The table slot of the item with this owner and this key in `column`, or a free slot."""
    first, stop = 2 * pool.offsets[sentence], 2 * pool.offsets[sentence + 1]
    slot = first + (((mix(mix(0, owner), key) & 0x7FFFFFFF) * (stop - first)) >> 31)
    while pool.table[slot] != NONE:
        item = pool.table[slot]
        if pool.items[item, _OWNER] == owner and pool.items[item, column] == key:
            break
        slot = slot + 1 if slot + 1 < stop else first
    return slot


@device_function
def _meld(pool: _Pool, first: int, second: int) -> int:
    """Merge two skew heaps. Of equal scores, the older item comes first."""
    top, parent = NONE, NONE
    while first != NONE or second != NONE:
        if first == NONE or (
            second != NONE and (pool.scores[second], -second) > (pool.scores[first], -first)
        ):
            first, second = second, first
        if parent == NONE:
            top = first
        else:
            pool.items[parent, _HEAP] = first
        if second == NONE:
            break
        parent, first = first, pool.items[first, _HEAP + 1]
        pool.items[parent, _HEAP + 1] = pool.items[parent, _HEAP]
    return top


@kernel(grain=1024)
def _list_edges(row: int, items: Array, derivations: Array, edges: Ragged) -> None:
    """Fill a row from its end. A cell holds a derivation until its turn, and then its edge."""
    first, stop = edges.offsets[row], edges.offsets[row + 1]
    if stop > first:
        edges.values[stop - 1] = derivations[row]
    for cell in range(stop - 1, first - 1, -1):
        derivation, child_cell = edges.values[cell], cell - 1
        edges.values[cell] = items[derivation, _EDGE]
        for side in (1, 0):
            child = items[derivation, _CHILD + side]
            if child != NONE:
                edges.values[child_cell] = child
                child_cell -= items[child, _SIZE]
