import itertools
import random

import pytest
import torch

from mt_torch.decode.kbest import NONE, Hypergraph, extract_kbest
from mt_torch.tensors.ragged import Ragged

WORDS = [[0], [1], [0, 1], []]


def random_hypergraph(rng):
    """Edges as (tails, option, score, sibling), and all (score, words, edges) of the last node."""
    edges, nodes = [], {NONE: [(0.0, (), ())]}
    for _ in range(5):
        small = [node for node in nodes if len(nodes[node]) < 15]
        incoming = []
        for _ in range(rng.randint(1, 3)):
            tails, option = rng.choices(small, k=2), rng.randrange(-1, len(WORDS))
            own, words = rng.random(), () if option == NONE else tuple(WORDS[option])
            pairs = itertools.product(nodes[tails[0]], nodes[tails[1]])
            found = [(a[0] + b[0] + own, a[1] + b[1] + words, a[2] + b[2]) for a, b in pairs]
            incoming.append((max(found)[0], tails, option, found))
        node = len(edges)
        nodes[node] = []
        for place, (score, tails, option, found) in enumerate(sorted(incoming, reverse=True), 1):
            nodes[node] += [(total, words, (*used, len(edges))) for total, words, used in found]
            edges.append((tails, option, score, len(edges) + 1 if place < len(incoming) else NONE))
    return edges, node, sorted(nodes[node], reverse=True)


@pytest.mark.parametrize("distinct", [False, True])
def test_kbest_of_binary_hypergraphs_equals_enumeration(device, distinct):
    for seed in range(25):
        edges, root, expected = random_hypergraph(random.Random(seed))
        columns = [*zip(*edges, strict=True), [root]]
        kinds = [torch.int32, torch.int32, torch.float64, torch.int32, torch.int32]
        fields = zip(columns, kinds, strict=True)
        graph = Hypergraph(*(torch.tensor(c, dtype=kind, device=device) for c, kind in fields))
        words, room = Ragged.from_lists(WORDS, device=device), torch.tensor([2], device=device)
        found = extract_kbest(graph, words, 40, distinct, room)

        by_edges = {used: (score, string) for score, string, used in expected}
        scores = [score for score, _, _ in expected]
        if distinct:
            scores = sorted({words: score for score, words, _ in expected[::-1]}.values())[::-1]
        assert found.scores.tolist() == pytest.approx(scores[:40])
        derivations = [by_edges[tuple(row)] for row in found.edges.tolist()]
        assert [score for score, _ in derivations] == pytest.approx(scores[:40])
        assert not distinct or len({string for _, string in derivations}) == len(derivations)
