"""Builds a phrase table: the statistics of each pair, turned into scores."""

from collections.abc import Sequence

import torch

from mt_torch.core.ragged import Ragged, offsets_of
from mt_torch.core.text import Text
from mt_torch.phrases.reordering_scores import reordering_scores
from mt_torch.phrases.settings import PhraseSettings
from mt_torch.phrases.statistics import PairStatistics, count_phrase_pairs
from mt_torch.phrases.table import PhrasePairs, PhraseTable
from mt_torch.phrases.translation_scores import translation_scores

_DEFAULTS = PhraseSettings()


def build_phrase_table(
    source: Text, target: Text, alignments: Sequence[Ragged], settings: PhraseSettings = _DEFAULTS
) -> PhraseTable:
    """Extract and score the phrase pairs of a corpus, on its device.

    Each alignment has one row per sentence pair of sorted int32 [n, 2] (source, target) links.
    With several, a pair's count is its mean over them. The scores are p(f|e), lex(f|e), p(e|f),
    lex(e|f), and then any count features.
    """
    statistics = count_phrase_pairs(source, target, alignments, settings.max_length)
    return score_phrase_pairs(statistics, settings)


def score_phrase_pairs(statistics: PairStatistics, settings: PhraseSettings) -> PhraseTable:
    """The second half of `build_phrase_table`, for trying several settings on one extraction."""
    scores = translation_scores(statistics, settings)
    reordering = reordering_scores(statistics, settings)
    pairs = PhrasePairs(statistics.target_words, scores, reordering, statistics.links)
    # The last node is a leaf, so it has pairs.
    pair_offsets = offsets_of(torch.bincount(statistics.sources))
    vocabularies = statistics.source_vocabulary, statistics.target_vocabulary
    return PhraseTable(*vocabularies, statistics.trie_keys, pair_offsets, pairs)
