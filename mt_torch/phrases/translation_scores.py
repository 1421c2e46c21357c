"""The phrase probabilities, with Kneser-Ney smoothing (Foster, Kuhn and Johnson 2006) or without.

Smoothing takes a discount from each pair. What the given phrase loses goes to every predicted
phrase in proportion to its number of distinct partners.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from mt_torch.core.kernels import Array, kernel
from mt_torch.lm.kneser_ney import FALLBACK_DISCOUNTS, estimate_discounts
from mt_torch.phrases.settings import PhraseSettings, Smoothing
from mt_torch.phrases.statistics import PairStatistics, sum_by
from mt_torch.phrases.table import LOG_FLOOR

_USUAL_SCORES = 4


def translation_scores(statistics: PairStatistics, settings: PhraseSettings) -> Tensor:
    """p(f|e), lex(f|e), p(e|f), lex(e|f) and the count features: float32 natural logs [P, K]."""
    counts, copies = statistics.counts, statistics.alignment_count
    discounts = _discounts(counts, copies, settings.smoothing)
    sides = tuple(
        _Phrases.of(numbers, statistics, discounts)
        for numbers in (statistics.sources, statistics.targets)
    )
    all_partners = int(sides[0].partners.sum())
    weights = statistics.lexical_weights
    scores = weights.new_empty((len(counts), _USUAL_SCORES + settings.count_features))
    _score_pairs(len(counts), counts, copies, discounts, sides, all_partners, weights, scores)
    return scores


class _Phrases(NamedTuple):
    """The F source phrases or target phrases. The last two fields are empty without smoothing."""

    numbers: Array  # [P] int32: the phrase of each pair
    counts: Array  # [F] int32
    taken: Array  # [F] float32: the discounts of its pairs
    partners: Array  # [F] int32: its distinct pairs, each counted at most once per alignment

    @staticmethod
    def of(numbers: Tensor, statistics: PairStatistics, discounts: Tensor) -> "_Phrases":
        counts = statistics.counts
        taken, partners = discounts[:0], counts[:0]
        if discounts.any():
            taken = sum_by(numbers, discounts.index_select(0, counts))
            partners = sum_by(numbers, counts.clamp(max=statistics.alignment_count))
        return _Phrases(numbers, sum_by(numbers, counts), taken.float(), partners)


def _discounts(counts: Tensor, copies: int, smoothing: Smoothing) -> Tensor:
    """What a pair loses, for each count from 0 to the highest: float64."""
    possible = torch.arange(int(counts.max()) + 1, dtype=torch.float64, device=counts.device)
    if smoothing == "none":
        return possible.zero_()
    estimated = estimate_discounts((counts + (copies - 1)).floor_divide_(copies))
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
