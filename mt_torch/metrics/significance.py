"""Paired bootstrap resampling (Koehn 2004) for any metric whose statistics add up."""

import torch
from torch import Tensor

from mt_torch.kernels.devices import CPU

_CELLS_AT_ONCE = 1 << 22


def resample_totals(statistics: Tensor, samples: int, seed: int) -> Tensor:
    """Sum float64 statistics [S, K] over test sets drawn with replacement: [samples, K].

    The same seed draws the same sentences, which is what pairs two systems.
    """
    generator = torch.Generator(CPU).manual_seed(seed)
    sentences, totals = len(statistics), []
    batch = max(_CELLS_AT_ONCE // sentences, 1)
    for done in range(0, samples, batch):
        shape = min(batch, samples - done), sentences
        drawn = torch.randint(sentences, shape, generator=generator, device=CPU)
        ones = statistics.new_ones(shape)
        counts = torch.zeros_like(ones).scatter_add_(1, drawn.to(statistics.device), ones)
        totals.append(counts @ statistics)
    return torch.cat(totals)


def confidence_margin(scores: Tensor) -> float:
    """Half the width of the central 95% of resampled scores."""
    return float(scores.quantile(0.975) - scores.quantile(0.025)) / 2


def paired_p_value(observed: float, differences: Tensor) -> float:
    """How often chance alone gives a difference as large as the observed one, in either direction.

    `differences` are those of two systems on the same resampled test sets.
    """
    by_chance = (differences - differences.mean()).abs()
    return (int((by_chance >= abs(observed)).sum()) + 1) / (len(differences) + 1)
