"""Picking the best of a run of scores inside a kernel, and merging equivalent candidates.

Ties never depend on the batch.
"""

from mt_torch.decode.kbest import NONE, Hypergraph
from mt_torch.kernels.launch import Array, device_function


@device_function
def sort_best(scores: Array, items: Array, first: int, count: int, keep: int) -> None:
    """Move the `keep <= count` best scores and their ascending items to the front, best first."""
    for root in range(keep // 2 - 1, -1, -1):
        _sift(scores, items, first, keep, root, scores[first + root], items[first + root])
    for entry in range(first + keep, first + count):
        if scores[entry] > scores[first]:
            _sift(scores, items, first, keep, 0, scores[entry], items[entry])
    for size in range(keep - 1, 0, -1):
        score, item = scores[first + size], items[first + size]
        scores[first + size], items[first + size] = scores[first], items[first]
        _sift(scores, items, first, size, 0, score, item)


@device_function
def _sift(
    scores: Array, items: Array, first: int, size: int, hole: int, score: float, item: int
) -> None:
    """Put an entry into a heap that has its worst on top, at or below `hole`."""
    while 2 * hole + 1 < size:
        child = first + 2 * hole + 1
        if child + 1 < first + size:
            child += _is_worse(scores[child + 1], items[child + 1], scores[child], items[child])
        if not _is_worse(scores[child], items[child], score, item):
            break
        scores[first + hole], items[first + hole] = scores[child], items[child]
        hole = child - first
    scores[first + hole], items[first + hole] = score, item


@device_function
def _is_worse(score: float, item: int, other_score: float, other_item: int) -> bool:
    return (score < other_score) | ((score == other_score) & (item > other_item))


@device_function
def push(keys: Array, items: Array, size: int, key: float, item: int) -> None:
    """Add an entry to a heap of `size` entries that has its least key on top."""
    hole = size
    while hole > 0:
        parent = (hole - 1) >> 1
        if not _is_worse(key, item, keys[parent], items[parent]):
            break
        keys[hole], items[hole], hole = keys[parent], items[parent], parent
    keys[hole], items[hole] = key, item


@device_function
def pop_least(keys: Array, items: Array, size: int) -> tuple[float, int]:
    """Take the top entry off such a heap."""
    top = keys[0], items[0]
    _sift(keys, items, 0, size - 1, 0, keys[size - 1], items[size - 1])
    return top


TABLE_CELLS = 4  # per candidate


@device_function
def recombine(
    graph: Hypergraph, first_edge: int, fingerprints: Array, table: Array, winners: Array
) -> int:
    """List the best candidate of each fingerprint in `winners`, and return how many there are.

    Candidate i is edge `first_edge + i`. The others are chained behind their winner's edge.
    """
    siblings = graph.siblings[first_edge:]
    size, winner_count = TABLE_CELLS * len(fingerprints), 0
    for cell in range(size):
        table[cell] = NONE
    for rank in range(len(fingerprints)):
        cell = ((fingerprints[rank] & 0x7FFFFFFF) * size) >> 31
        while table[cell] != NONE and fingerprints[winners[table[cell]]] != fingerprints[rank]:
            cell = cell + 1 if cell + 1 < size else 0
        if table[cell] == NONE:
            table[cell], winners[winner_count], siblings[rank] = winner_count, rank, NONE
            winner_count += 1
            continue
        rival = first_edge + winners[table[cell]]
        winners[table[cell]] = join_rivals(graph, rival, first_edge + rank) - first_edge
    return winner_count


@device_function
def join_rivals(graph: Hypergraph, winner: int, edge: int) -> int:
    """Add an edge to the node that `winner` names, and return the edge that names it now."""
    if graph.scores[edge] > graph.scores[winner]:
        graph.siblings[edge] = winner
        return edge
    graph.siblings[edge], graph.siblings[winner] = graph.siblings[winner], edge
    return winner
