"""Ranks the translations of source phrases under the current weights, and keeps the best."""

from typing import NamedTuple

import torch
from torch import Tensor

from mt_torch.decode.selection import sort_best
from mt_torch.features.model import LogLinearModel
from mt_torch.features.standard import (
    FORWARD,
    MONOTONE,
    LexicalReordering,
    PhrasePenalty,
    WordPenalty,
)
from mt_torch.kernels.launch import Array, device_function, kernel
from mt_torch.lm.automaton import ROOT, Automaton, walk
from mt_torch.phrases.pairs import PhrasePairs
from mt_torch.phrases.quantizing import levels_for, score_of
from mt_torch.tensors.ragged import Ragged, expand_ranges, offsets_of
from mt_torch.tensors.slices import Slices


class Ranking(NamedTuple):
    """The O translations kept for G source phrases."""

    pairs: Ragged  # G rows of int64 pair numbers, the most promising first
    scores: Tensor  # [O] float64: weighted, in isolation (Moses' ranking score)
    reordering: Tensor  # [O, 6] float64, weighted


class _Weights(NamedTuple):
    table: Array  # [K]
    reordering: Array  # [6]
    language_models: tuple[float, ...]
    word: float
    phrase: float


class _Stored(NamedTuple):
    """Columns of a table, which may be quantized."""

    cells: Array  # [P, K]
    levels: Array

    @staticmethod
    def of(cells: Tensor) -> "_Stored":
        return _Stored(cells, levels_for(cells))


@device_function
def _read(stored: _Stored, pair: int, column: int) -> float:
    return score_of(stored.levels, stored.cells[pair, column])


def rank_translations(
    model: LogLinearModel, name: str, pairs: PhrasePairs, lm_words: Tensor, ranges: Tensor
) -> Ranking:
    """Rank the pairs in each of the int64 `ranges` [2, G] (first, stop) of the table `name`."""
    counts = ranges[1] - ranges[0]
    candidates = Ragged(expand_ranges(ranges[0], counts)[1], offsets_of(counts))
    weights = _Weights(
        model.weight_tensor(name, pairs.score_count),
        model.weight_tensor(LexicalReordering.name, 6),
        model.lm_weights,
        model.weight(WordPenalty.name),
        model.weight(PhrasePenalty.name),
    )
    scores = torch.empty_like(candidates.values, dtype=torch.float64)
    table = pairs.targets, _Stored.of(pairs.stored_scores)
    _score_in_isolation(
        len(scores), candidates.values, *table, weights, model.automata, lm_words, scores
    )
    offsets = offsets_of(counts.clamp(max=model.table_limits.get(name) or len(scores)))
    kept = int(offsets[-1])
    best = Ragged(offsets.new_empty(kept), offsets)
    ranking = Ranking(best, scores.new_empty(kept), scores.new_empty(kept, 6))
    reordering = _Stored.of(pairs.stored_reordering)
    _keep_best(len(counts), candidates, scores, reordering, weights.reordering, ranking)
    return ranking


@kernel(grain=2048)
def _score_in_isolation(
    lane: int,
    candidates: Array,
    targets: Slices,
    stored: _Stored,
    weights: _Weights,
    automata: tuple[Automaton, ...],
    lm_words: Array,
    scores: Array,
) -> None:
    pair = candidates[lane]
    first, stop = targets.starts[pair], targets.starts[pair] + targets.sizes[pair]
    score = weights.phrase - weights.word * (stop - first)
    for column in range(len(weights.table)):
        score += weights.table[column] * _read(stored, pair, column)
    for lm in range(len(automata)):
        state = ROOT
        for position in range(first, stop):
            word = lm_words[lm, targets.values[position]]
            word_score, state = walk(automata[lm], state, word)
            score += weights.language_models[lm] * word_score
    scores[lane] = score


@kernel(grain=256)
def _keep_best(
    phrase: int,
    candidates: Ragged,
    scores: Array,
    reordering: _Stored,
    reordering_weights: Array,
    ranking: Ranking,
) -> None:
    """Apply the table limit, then order the survivors as if they were used monotonically."""
    first = candidates.offsets[phrase]
    first_kept = ranking.pairs.offsets[phrase]
    keep = ranking.pairs.offsets[phrase + 1] - first_kept
    sort_best(scores, candidates.values, first, candidates.offsets[phrase + 1] - first, keep)
    has_reordering = reordering.cells.shape[1] > 0
    if has_reordering:
        for entry in range(first, first + keep):
            for column in (MONOTONE, FORWARD + MONOTONE):
                pair = candidates.values[entry]
                scores[entry] += reordering_weights[column] * _read(reordering, pair, column)
        sort_best(scores, candidates.values, first, keep, keep)
    for rank in range(keep):
        option, pair = first_kept + rank, candidates.values[first + rank]
        weighted = ranking.reordering[option]
        for column in range(6):
            score = _read(reordering, pair, column) if has_reordering else 0.0
            weighted[column] = reordering_weights[column] * score
        ranking.pairs.values[option] = pair
        monotone = weighted[MONOTONE] + weighted[FORWARD + MONOTONE]
        ranking.scores[option] = scores[first + rank] - monotone
