"""The phrase probabilities, with Kneser-Ney smoothing (Foster, Kuhn and Johnson 2006) or without.

Smoothing takes a discount from each pair. What the given phrase loses goes to every predicted
phrase in proportion to its number of distinct partners.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from mt_torch.kernels.launch import Array, kernel
from mt_torch.lm.kneser_ney import FALLBACK_DISCOUNTS, estimate_discounts
from mt_torch.phrases.marginals import Columns, Marginals
from mt_torch.phrases.settings import PhraseSettings, Smoothing
from mt_torch.phrases.statistics import PairPart, PairStatistics
from mt_torch.phrases.table import LOG_FLOOR

_USUAL_SCORES = 4


class TranslationScorer:
    """Holds what the scores need of the whole corpus, and scores one part at a time."""

    def __init__(self, statistics: PairStatistics, settings: PhraseSettings) -> None:
        self.copies, self.width = (
            statistics.alignment_count,
            _USUAL_SCORES + settings.count_features,
        )
        self.discounts = _discounts(statistics, settings.smoothing)
        self.columns: Columns = {"count": lambda part: part.counts}
        self.all_partners = 0
        if settings.smoothing != "none":
            self.columns = {**self.columns, "taken": self._taken, "partners": self._partners}
            self.all_partners = sum(int(self._partners(part).sum()) for part in statistics.parts)

    def __call__(self, marginals: Marginals) -> Tensor:
        """p(f|e), lex(f|e), p(e|f), lex(e|f) and the count features: float32 logs [P, K]."""
        part = marginals.part
        sides = (
            self._phrases(part.sources, marginals.by_source),
            self._phrases(part.targets, marginals.by_target),
        )
        scores = part.lexical_weights.new_empty((len(part.counts), self.width))
        smoothing = (self.copies, self.discounts, sides, self.all_partners)
        _score_pairs(len(scores), part.counts, *smoothing, part.lexical_weights, scores)
        return scores

    def _taken(self, part: PairPart) -> Tensor:
        return self.discounts.index_select(0, part.counts)

    def _partners(self, part: PairPart) -> Tensor:
        return part.counts.clamp(max=self.copies)

    def _phrases(self, numbers: Tensor, total: Callable[[str], Tensor]) -> "_Phrases":
        if self.all_partners:
            return _Phrases(numbers, total("count"), total("taken").float(), total("partners"))
        return _Phrases(numbers, total("count"), numbers[:0].float(), numbers[:0])


class _Phrases(NamedTuple):
    """The F source phrases or target phrases. The last two fields are empty without smoothing."""

    numbers: Array  # [P] int32: the phrase of each pair
    counts: Array  # [F] int32
    taken: Array  # [F] float32: the discounts of its pairs
    partners: Array  # [F] int32: its distinct pairs, each counted at most once per alignment


def _discounts(statistics: PairStatistics, smoothing: Smoothing) -> Tensor:
    """What a pair loses, for each count from 0 to the highest: float64."""
    counts, copies = [part.counts for part in statistics.parts], statistics.alignment_count
    highest = max(int(each.max()) for each in counts)
    possible = torch.arange(highest + 1, dtype=torch.float64, device=statistics.device)
    if smoothing == "none":
        return possible.zero_()
    estimated = estimate_discounts((each + (copies - 1)).floor_divide_(copies) for each in counts)
    once, twice, more = estimated or FALLBACK_DISCOUNTS
    if smoothing == "kneser-ney":  # Its one discount, n1 / (n1 + 2 n2), is the first of the three.
        twice = more = once
    # A fractional mean count loses the same share as the whole count above it.
    whole = (possible / copies).ceil_().clamp_(min=1)
    discounts = possible.new_tensor([once, twice, more])[whole.clamp(max=3).long() - 1]
    return discounts * possible / whole


@kernel(grain=4096)
def _score_pairs(
    pair: int,
    counts: Array,
    copies: int,
    discounts: Array,
    sides: tuple[_Phrases, _Phrases],
    all_partners: int,
    lexical_weights: Array,
    scores: Array,
) -> None:
    for side in range(2):
        predicted, given = sides[side], sides[1 - side]
        count = counts[pair] - discounts[counts[pair]]
        if all_partners:
            share = predicted.partners[predicted.numbers[pair]] / all_partners
            count += given.taken[given.numbers[pair]] * share
        scores[pair, 2 * side] = math.log(count / given.counts[given.numbers[pair]])
        scores[pair, 2 * side + 1] = max(lexical_weights[side, pair], LOG_FLOOR)
    for feature in range(scores.shape[1] - _USUAL_SCORES):
        is_marked = feature * copies < counts[pair] <= (feature + 1) * copies
        scores[pair, _USUAL_SCORES + feature] = -1 if is_marked else 0
