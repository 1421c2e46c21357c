"""Builds a phrase table: the statistics of each pair, turned into scores."""

from collections.abc import Sequence

import torch
from torch import Tensor

from mt_torch.jobs.parts import ONE_PROCESS, Job, Tensors
from mt_torch.phrases.joining import join_columns, join_tables
from mt_torch.phrases.marginals import Marginals, exchange_sums
from mt_torch.phrases.reordering_scores import ReorderingScorer
from mt_torch.phrases.settings import PhraseSettings
from mt_torch.phrases.statistics import PairPart, PairStatistics, count_phrase_pairs
from mt_torch.phrases.table import PhrasePairs, PhraseTable
from mt_torch.phrases.translation_scores import TranslationScorer
from mt_torch.tensors.ragged import Ragged, offsets_of
from mt_torch.tensors.text import Text

_DEFAULTS = PhraseSettings()


def build_phrase_table(
    source: Text,
    target: Text,
    alignments: Sequence[Ragged],
    settings: PhraseSettings = _DEFAULTS,
    job: Job = ONE_PROCESS,
) -> PhraseTable:
    """Extract and score the phrase pairs of a corpus, on its device.

    Each alignment has one row per sentence pair of sorted int32 [n, 2] (source, target) links.
    With several, a pair's count is its mean over them. The scores are p(f|e), lex(f|e), p(e|f),
    lex(e|f), and then any count features. A table that `job` makes in parts lies in files.
    """
    statistics = count_phrase_pairs(source, target, alignments, settings.max_length, job)
    return score_phrase_pairs(statistics, settings)


def score_phrase_pairs(statistics: PairStatistics, settings: PhraseSettings) -> PhraseTable:
    """The second half of `build_phrase_table`, for trying several settings on one extraction."""
    return join_tables(_score_parts(statistics, settings, False)[0], statistics.task)


def score_with_counts(
    statistics: PairStatistics, settings: PhraseSettings
) -> tuple[PhraseTable, Tensor]:
    """Also the counts that Moses lists, of the target, the source and the pair: int32 [P, 3]."""
    tables, results = _score_parts(statistics, settings, True)
    counts = join_columns(tables, [result["counts"] for result in results], statistics.task)
    return join_tables(tables, statistics.task), counts


def _score_parts(
    statistics: PairStatistics, settings: PhraseSettings, with_counts: bool
) -> tuple[list[PhraseTable], list[Tensors]]:
    task = statistics.task.given(settings, statistics.alignment_count, with_counts)
    translation = TranslationScorer(statistics, settings)
    reordering = ReorderingScorer(statistics, settings)
    marginals_of = exchange_sums(statistics, {**translation.columns, **reordering.columns}, task)

    def score(number: int) -> Tensors:
        marginals = marginals_of(number)
        result = {"scores": translation(marginals), "reordering": reordering(marginals)}
        # The last node is a leaf, so it has pairs.
        result["pair_offsets"] = offsets_of(torch.bincount(marginals.part.sources))
        return result | ({"counts": _moses_counts(marginals)} if with_counts else {})

    results = list(task.map("phrase scores", score, range(len(statistics.parts))))
    task.dismiss_others()
    scored = zip(statistics.parts, results, strict=True)
    return [_table_of(statistics, part, result) for part, result in scored], results


def _moses_counts(marginals: Marginals) -> Tensor:
    part = marginals.part
    targets = marginals.by_target("count").index_select(0, part.targets)
    sources = marginals.by_source("count").index_select(0, part.sources)
    return torch.stack([targets, sources, part.counts], 1)


def _table_of(statistics: PairStatistics, part: PairPart, scored: Tensors) -> PhraseTable:
    pairs = PhrasePairs.from_buffers(part._asdict() | scored)
    vocabularies = statistics.source_vocabulary, statistics.target_vocabulary
    return PhraseTable(*vocabularies, part.trie_keys, scored["pair_offsets"], pairs)
