"""IBM model 1 (Brown et al. 1993): every given word is as likely a source as any other."""

from functools import partial

import torch
from torch import Tensor

from mt_torch.align.grids import Counts, Grid, Grids, emissions_of, sum_by
from mt_torch.align.settings import AlignerSettings
from mt_torch.align.table import TranslationTable
from mt_torch.errors import InputError
from mt_torch.tensors.text import Text

_SMALLEST = 1e-20  # Keeps a word that nothing explains from dividing by zero.


def ibm1_posteriors(emissions: Tensor, null: Tensor) -> tuple[Tensor, Tensor]:
    """The posterior of each link [J, I, B] and of the null word [J, B], from their weights.

    `null` broadcasts to [J, B]. The posteriors overwrite `emissions`.
    """
    totals = emissions.sum(1).add_(null)
    return emissions.div_(totals[:, None]), null / totals


def train_ibm1(
    source: Text,
    target: Text,
    iterations: int = 5,
    min_probability: float = 1e-4,
    max_length: int = AlignerSettings.max_length,
) -> tuple[TranslationTable, TranslationTable]:
    """Maximum-likelihood tables t(target | source) and t(source | target), with null words."""
    if iterations < 1:
        raise InputError("IBM model 1 needs at least one iteration")
    grids = Grids.build(source, target, max_length)
    grids.require_pairs()
    sizes = [len(vocabulary) for vocabulary in grids.vocabularies]
    weights = torch.ones((grids.pair_count + 1, 2), device=grids.device)
    weights[-1] = 0
    nulls = [torch.ones(size + 1, device=grids.device) for size in reversed(sizes)]
    for _ in range(iterations):
        pair_counts = [Counts(grids.pair_count, grids.device) for _ in sizes]
        null_counts = [Counts(size, grids.device) for size in reversed(sizes)]
        grids.map(partial(_count, weights, nulls, pair_counts, null_counts))
        for direction, given in enumerate(grids.pair_words):
            pairs, unaligned = pair_counts[direction].values, null_counts[direction].values
            totals = sum_by(given, pairs, sizes[direction]).clamp_(min=1)
            weights[:-1, direction] = pairs / totals.index_select(0, given)
            nulls[direction][:-1] = (unaligned / unaligned.sum()).clamp_(min=_SMALLEST)
    source_words, target_words = grids.vocabularies
    forward = _with_null(grids.pair_words, weights[:-1, 0], nulls[0][:-1], sizes[0])
    reverse = _with_null(grids.pair_words.flip(0), weights[:-1, 1], nulls[1][:-1], sizes[1])
    return (
        TranslationTable(source_words, target_words, *_pruned(*forward, min_probability)),
        TranslationTable(target_words, source_words, *_pruned(*reverse, min_probability)),
    )


def _count(
    weights: Tensor,
    nulls: list[Tensor],
    pair_counts: list[Counts],
    null_counts: list[Counts],
    grid: Grid,
) -> None:
    for direction, emissions in enumerate(emissions_of(grid, weights)):
        predicted = grid.words[1 - direction]
        linked, unaligned = ibm1_posteriors(emissions, nulls[direction][predicted])
        pair_counts[direction].add(grid.pairs, linked if direction else linked.transpose(0, 1))
        null_counts[direction].add(predicted, unaligned)


def _with_null(
    pair_words: Tensor, probabilities: Tensor, null: Tensor, null_word: int
) -> tuple[Tensor, Tensor]:
    predicted = torch.arange(len(null), dtype=torch.int32, device=null.device)
    null_pairs = torch.stack([torch.full_like(predicted, null_word), predicted])
    return torch.cat([pair_words, null_pairs], 1), torch.cat([probabilities, null])


def _pruned(pair_words: Tensor, probabilities: Tensor, lowest: float) -> tuple[Tensor, Tensor]:
    kept = probabilities >= lowest
    return pair_words[:, kept], probabilities[kept]
