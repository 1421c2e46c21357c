"""The `msd-bidirectional-fe` reordering model.

A pair's orientation counts are smoothed towards a prior, and each prior towards the one before it:
uniform, the whole corpus, then the mean of the pair's source phrase and its target phrase.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from mt_torch.core.kernels import Array, device_function, kernel
from mt_torch.phrases.settings import PhraseSettings
from mt_torch.phrases.statistics import PairStatistics, sum_by
from mt_torch.phrases.table import LOG_FLOOR, REORDERING_SCORES

_MONOTONE, _SWAP, _DISCONTINUOUS, _ORIENTATIONS = range(4)


class _Counts(NamedTuple):
    """Occurrences of pairs or of phrases, all int32. The rest are discontinuous."""

    total: Array
    monotone: Array
    swap: Array


def reordering_scores(statistics: PairStatistics, settings: PhraseSettings) -> Tensor:
    """Float32 natural logs [P, 6], as `PhrasePairs.reordering` orders them."""
    scores = statistics.lexical_weights.new_empty((len(statistics.counts), REORDERING_SCORES))
    for direction in range(2):  # One at a time halves the memory for the phrases' counts.
        _score_direction(statistics, settings, direction, scores)
    return scores


def _score_direction(
    statistics: PairStatistics, settings: PhraseSettings, direction: int, scores: Tensor
) -> None:
    pairs = _Counts(statistics.counts, *statistics.orientations[direction])
    strength = float(settings.reordering_smoothing * statistics.alignment_count)
    prior = torch.full((3,), 1 / _ORIENTATIONS, dtype=torch.float64, device=scores.device)
    if settings.reordering_prior != "uniform":
        total, monotone, swap = (column.sum(dtype=torch.int32) for column in pairs)
        seen = torch.stack([monotone, swap, total - monotone - swap])
        prior = (seen + strength * prior) / (total.double() + strength)
    numbers, by_phrase = (statistics.sources, statistics.targets), (pairs, pairs)
    use_phrases = settings.reordering_prior == "phrases"
    if use_phrases:
        source, target = (_Counts(*(sum_by(side, column) for column in pairs)) for side in numbers)
        by_phrase = source, target
    _score_pairs(
        len(scores), pairs, use_phrases, numbers, by_phrase, prior, strength, direction, scores
    )


@device_function
def _smoothed(counts: _Counts, row: int, orientation: int, prior: float, strength: float) -> float:
    total, monotone, swap = counts.total[row], counts.monotone[row], counts.swap[row]
    seen = total - monotone - swap
    if orientation != _DISCONTINUOUS:
        seen = monotone if orientation == _MONOTONE else swap
    return (seen + strength * prior) / (total + strength)


@kernel(grain=4096)
def _score_pairs(
    pair: int,
    pairs: _Counts,
    use_phrases: bool,
    numbers: tuple[Array, Array],
    by_phrase: tuple[_Counts, _Counts],
    priors: Array,
    strength: float,
    direction: int,
    scores: Array,
) -> None:
    for orientation in range(_ORIENTATIONS):
        prior = priors[orientation]
        if use_phrases:
            by_source = _smoothed(by_phrase[0], numbers[0][pair], orientation, prior, strength)
            by_target = _smoothed(by_phrase[1], numbers[1][pair], orientation, prior, strength)
            prior = (by_source + by_target) / 2
        log = math.log(_smoothed(pairs, pair, orientation, prior, strength))
        scores[pair, direction * _ORIENTATIONS + orientation] = max(log, LOG_FLOOR)
