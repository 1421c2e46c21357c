from itertools import combinations, pairwise

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from mt_torch.metrics.scoring import Bleu
from mt_torch.tensors.ragged import offsets_of
from mt_torch.tune.line_search import Intervals, SearchLines, best_steps, sweep_lines

BOUNDS = [(-1000.0, 1000.0), (-0.5, 1.0), (0.0, 0.3)]


def brute_force(intercepts, slopes, bounds, offsets, statistics):
    """Try a step between every two neighbouring crossings of any two hypotheses."""
    crossings = {
        (intercepts[a] - intercepts[b]) / (slopes[b] - slopes[a])
        for a, b in combinations(range(len(slopes)), 2)
        if slopes[a] != slopes[b]
    }
    points = sorted({*bounds, *(x for x in crossings if bounds[0] < x < bounds[1])})
    for low, high in pairwise(points):
        step = (low + high) / 2
        scores = [a + step * b for a, b in zip(intercepts, slopes, strict=True)]
        winners = [max(range(*span), key=scores.__getitem__) for span in pairwise(offsets)]
        yield step, statistics[winners].sum(0)


@given(st.lists(st.integers(1, 7), min_size=1, max_size=4), st.integers(0, 999), st.booleans())
def test_the_sweep_equals_brute_force(device, sizes, seed, with_ties):
    generator = torch.Generator().manual_seed(seed)
    intercepts, slopes = torch.randn((2, len(BOUNDS), sum(sizes)), generator=generator)
    if with_ties:  # Parallel lines, identical lines, and three through one point
        intercepts, slopes = intercepts.round(), slopes.round()
    statistics = torch.randint(1, 20, (sum(sizes), 10), generator=generator, dtype=torch.int32)
    offsets = offsets_of(torch.tensor(sizes))
    bounds = torch.tensor(BOUNDS, dtype=torch.float64)
    lines = SearchLines(intercepts.to(device), slopes.to(device), bounds.to(device))
    edges, totals = intervals = sweep_lines(lines, offsets.to(device), statistics.to(device))
    steps, values = best_steps(intervals, Bleu([["a"]]).score(totals), 1e-9)

    def found_at(line, step):
        return totals[line, int((edges[line] <= step).sum()) - 1].cpu()

    for line, span in enumerate(BOUNDS):
        problem = intercepts[line].tolist(), slopes[line].tolist(), span, offsets.tolist()
        expected = list(brute_force(*problem, statistics))
        for step, total in expected:
            assert found_at(line, step).tolist() == total.tolist()
        highest = max(float(Bleu([["a"]]).score(total)) for _, total in expected)
        assert float(values[line]) == pytest.approx(highest)
        assert float(Bleu([["a"]]).score(found_at(line, steps[line]))) == pytest.approx(highest)


def test_slivers_lose_and_the_nearest_of_equals_wins():
    edges = torch.tensor([[-9.0, -5, 0, 1e-9, 2, 4]], dtype=torch.float64)
    steps, values = best_steps(Intervals(edges, None), torch.tensor([[3.0, 1, 8, 2, 3]]), 1e-6)
    assert (steps.tolist(), values.tolist()) == ([3], [3])
