"""The `msd-bidirectional-fe` reordering model.

A pair's orientation counts are smoothed towards a prior, and each prior towards the one before it:
uniform, the whole corpus, then the mean of the pair's source phrase and its target phrase.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from mt_torch.kernels.launch import Array, device_function, kernel
from mt_torch.phrases.marginals import Columns, Marginals
from mt_torch.phrases.settings import PhraseSettings
from mt_torch.phrases.statistics import PairStatistics
from mt_torch.phrases.table import LOG_FLOOR, REORDERING_SCORES

_MONOTONE, _SWAP, _DISCONTINUOUS, _ORIENTATIONS = range(4)
_COLUMNS: Columns = {
    "count": lambda part: part.counts,
    "backward monotone": lambda part: part.orientations[0, _MONOTONE],
    "backward swap": lambda part: part.orientations[0, _SWAP],
    "forward monotone": lambda part: part.orientations[1, _MONOTONE],
    "forward swap": lambda part: part.orientations[1, _SWAP],
}
_NAMES = [("count", f"{way} monotone", f"{way} swap") for way in ("backward", "forward")]


class _Counts(NamedTuple):
    """Occurrences of pairs or of phrases, all int32. The rest are discontinuous."""

    total: Array
    monotone: Array
    swap: Array


class ReorderingScorer:
    """Holds what the scores need of the whole corpus, and scores one part at a time."""

    def __init__(self, statistics: PairStatistics, settings: PhraseSettings) -> None:
        self.strength = float(settings.reordering_smoothing * statistics.alignment_count)
        device, parts = statistics.device, statistics.parts
        self.priors = torch.full((2, 3), 1 / _ORIENTATIONS, dtype=torch.float64, device=device)
        if settings.reordering_prior != "uniform":
            total = sum(int(part.counts.sum()) for part in parts)
            by_part = [part.orientations.sum(2, dtype=torch.int32) for part in parts]
            seen = torch.stack(by_part).sum(0).to(device)
            seen = torch.cat([seen, total - seen.sum(1, keepdim=True)], 1)
            self.priors = (seen + self.strength * self.priors) / (total + self.strength)
        self.columns: Columns = _COLUMNS if settings.reordering_prior == "phrases" else {}

    def __call__(self, marginals: Marginals) -> Tensor:
        """Float32 natural logs [P, 6], as `PhrasePairs.reordering` orders them."""
        part = marginals.part
        scores = part.lexical_weights.new_empty((len(part.counts), REORDERING_SCORES))
        for direction in range(2):  # One at a time halves the memory for the phrases' counts.
            self._score_direction(marginals, direction, scores)
        return scores

    def _score_direction(self, marginals: Marginals, direction: int, scores: Tensor) -> None:
        part, names = marginals.part, _NAMES[direction]
        pairs = source = target = _Counts(*(_COLUMNS[name](part) for name in names))
        if self.columns:
            source = _Counts(*map(marginals.by_source, names))
            target = _Counts(*map(marginals.by_target, names))
        phrases = (bool(self.columns), (part.sources, part.targets), (source, target))
        prior = (self.priors[direction], self.strength)
        _score_pairs(len(scores), pairs, *phrases, *prior, direction, scores)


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
