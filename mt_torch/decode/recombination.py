"""Merges the candidates that no later step can tell apart into one hypergraph node."""

from mt_torch.decode.kbest import NONE, Hypergraph
from mt_torch.kernels.launch import Array, device_function

TABLE_CELLS = 4  # per candidate


@device_function
def recombine(
    graph: Hypergraph, first_edge: int, fingerprints: Array, table: Array, winners: Array
) -> int:
    """List the best candidate of each fingerprint in `winners`, and return how many there are.

    Candidate i is edge `first_edge + i`. The others are chained behind their winner's edge.
    """
    scores, siblings = graph.scores[first_edge:], graph.siblings[first_edge:]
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
        rival = winners[table[cell]]
        if scores[rank] > scores[rival]:
            winners[table[cell]], siblings[rank] = rank, first_edge + rival
        else:
            siblings[rank], siblings[rival] = siblings[rival], first_edge + rank
    return winner_count
