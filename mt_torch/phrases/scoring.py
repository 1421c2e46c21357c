"""Turns the statistics of phrase pairs into a table's scores.

With several alignments, a pair's count is its mean over them, so it may be fractional.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from mt_torch.core.ragged import Ragged, offsets_of
from mt_torch.core.text import Text
from mt_torch.lm.kneser_ney import FALLBACK_DISCOUNTS, estimate_discounts
from mt_torch.phrases.settings import PhraseSettings, Smoothing
from mt_torch.phrases.statistics import PairStatistics, count_phrase_pairs, total_by
from mt_torch.phrases.table import LOG_FLOOR, REORDERING_SCORES, PhrasePairs, PhraseTable

_ORIENTATIONS = 3
_DEFAULTS = PhraseSettings()


def build_phrase_table(
    source: Text, target: Text, alignments: Sequence[Ragged], settings: PhraseSettings = _DEFAULTS
) -> PhraseTable:
    """Extract and score the phrase pairs of a corpus, on its device.

    Each alignment has one row per sentence pair of sorted int32 [n, 2] (source, target) links.
    The scores are p(f|e), lex(f|e), p(e|f), lex(e|f), and then any count features.
    """
    statistics = count_phrase_pairs(source, target, alignments, settings.max_length)
    return score_phrase_pairs(statistics, settings)


def score_phrase_pairs(statistics: PairStatistics, settings: PhraseSettings) -> PhraseTable:
    """The second half of `build_phrase_table`, for trying several settings on one extraction."""
    node_count = len(statistics.trie_keys) + 1
    pair_offsets = offsets_of(torch.bincount(statistics.sources, minlength=node_count))
    pairs = PhrasePairs(
        statistics.target_words,
        _translation_scores(statistics, settings),
        _reordering_scores(statistics, settings),
        statistics.links,
    )
    vocabularies = statistics.source_vocabulary, statistics.target_vocabulary
    return PhraseTable(*vocabularies, statistics.trie_keys, pair_offsets, pairs)


def _translation_scores(statistics: PairStatistics, settings: PhraseSettings) -> Tensor:
    counts, copies = statistics.counts, statistics.alignment_count
    scores = statistics.lexical_weights.new_empty((len(counts), 4 + settings.count_features))
    scores[:, 1], scores[:, 3] = statistics.lexical_weights
    times_seen = (counts + (copies - 1)) // copies  # The mean count, rounded up.
    for times in range(1, settings.count_features + 1):
        scores[:, 3 + times] = -(times_seen == times).char()
    sides = statistics.targets, statistics.sources
    if settings.smoothing == "none":
        for column, given in zip((0, 2), sides, strict=True):
            scores[:, column] = (counts / total_by(given, counts)).log_()
        return scores.clamp_(min=LOG_FLOOR)
    # Kneser-Ney (Foster, Kuhn and Johnson 2006): what is taken from the pairs of the given phrase
    # goes to each predicted phrase in proportion to its number of distinct partners.
    discounts = _discounts(times_seen, settings.smoothing)
    taken = discounts.index_select(0, times_seen.clamp(max=3) - 1).mul_(counts).div_(times_seen)
    presence = counts.clamp(max=copies)
    for column, given, predicted in zip((0, 2), sides, reversed(sides), strict=True):
        returned = total_by(given, taken).mul_(total_by(predicted, presence)).div_(presence.sum())
        scores[:, column] = returned.add_(counts).sub_(taken).div_(total_by(given, counts)).log_()
    return scores.clamp_(min=LOG_FLOOR)


def _discounts(times_seen: Tensor, smoothing: Smoothing) -> Tensor:
    """For pairs seen once, twice and more often: float64 [3]."""
    discounts = estimate_discounts(times_seen) or FALLBACK_DISCOUNTS
    if smoothing == "kneser-ney":  # Its one discount, n1 / (n1 + 2 n2), equals the first of three.
        discounts = discounts[:1] * 3
    return torch.tensor(discounts, dtype=torch.float64, device=times_seen.device)


def _reordering_scores(statistics: PairStatistics, settings: PhraseSettings) -> Tensor:
    """`msd-bidirectional-fe`, one column at a time to save memory.

    Each prior is itself smoothed towards the one before: uniform, corpus, phrases.
    """
    counts = statistics.counts
    strength = settings.reordering_smoothing * statistics.alignment_count
    scores = statistics.lexical_weights.new_empty((len(counts), REORDERING_SCORES))
    totals, sides = counts + strength, (statistics.sources, statistics.targets)
    if settings.reordering_prior == "phrases":
        side_totals = [total_by(side, counts) + strength for side in sides]
    for direction, (monotone, swap) in enumerate(statistics.orientations):
        for orientation, seen in enumerate([monotone, swap, counts - monotone - swap]):
            prior: Tensor | float = 1 / _ORIENTATIONS
            if settings.reordering_prior != "uniform":
                prior = (int(seen.sum()) + strength * prior) / (int(counts.sum()) + strength)
            if settings.reordering_prior == "phrases":
                by_source, by_target = (
                    (total_by(side, seen) + strength * prior).div_(side_total)
                    for side, side_total in zip(sides, side_totals, strict=True)
                )
                prior = by_source.add_(by_target).div_(2)
            column = direction * _ORIENTATIONS + orientation
            scores[:, column] = (seen + strength * prior).div_(totals).log_()
    return scores.clamp_(min=LOG_FLOOR)
