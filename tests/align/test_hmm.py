from itertools import pairwise, product
from math import prod

import pytest
import torch

from mt_torch.align.training import hmm_posteriors


def enumerate_paths(emissions, jumps):
    """Link posteriors and expected jumps of one sentence pair, summed over all its alignments."""
    steps, height = emissions.shape
    reach = len(jumps) // 2
    links, taken, total = torch.zeros(steps, height).double(), torch.zeros(len(jumps)).double(), 0
    weights, jump_weights = emissions.tolist(), jumps.tolist()
    for path in product([None, *range(height)], repeat=steps):
        linked = [(j, i) for j, i in enumerate(path) if i is not None]
        visited = [-1, *(i for _, i in linked), height]
        moves = [max(-reach, min(reach, b - a)) + reach for a, b in pairwise(visited)]
        weight = prod(weights[j][i] for j, i in linked) * prod(jump_weights[m] for m in moves)
        total += weight
        for link in linked:
            links[link] += weight
        for move in moves:
            taken[move] += weight
    return links / total, taken / total


@pytest.mark.parametrize("reach", [1, 6])
def test_a_padded_batch_equals_the_sum_over_all_paths(device, reach):
    generator = torch.Generator().manual_seed(reach)
    shapes = [(4, 3), (7, 1), (1, 4), (6, 2), (1, 1)]
    jumps = torch.rand(2 * reach + 1, generator=generator)
    emissions = torch.zeros(7, 4, len(shapes))
    expected, expected_jumps = torch.zeros_like(emissions), []
    for row, (steps, height) in enumerate(shapes):
        pair = (3 * torch.randn(steps, height, generator=generator)).exp()
        emissions[:steps, :height, row] = pair
        expected[:steps, :height, row], taken = enumerate_paths(pair, jumps)
        expected_jumps.append(taken.float())
    lengths = torch.tensor([height for _, height in shapes], device=device)
    links, counts = hmm_posteriors(emissions.to(device), lengths, jumps.to(device), counted=4)
    torch.testing.assert_close(links.cpu(), expected)
    torch.testing.assert_close(counts.cpu(), sum(expected_jumps[:4]))


def test_long_sentences_of_extreme_weights_stay_within_float32():
    length = 300
    emissions = torch.full((length, length, 2), 1e-8)
    emissions[:, :, 0].fill_diagonal_(1e10)
    jumps = torch.full((2 * length + 1,), 1e-9)
    jumps[length + 1] = 0.9
    links, counts = hmm_posteriors(emissions, torch.tensor([length] * 2), jumps, counted=2)
    torch.testing.assert_close(links[:, :, 0], torch.eye(length), atol=1e-4, rtol=0)
    assert links[:, :, 1].max() < 1e-4
    assert counts.isfinite().all()
