"""Turns the statistics of each pair into translation and reordering scores.

Kneser-Ney smoothing (Foster, Kuhn and Johnson 2006) takes a discount from each pair. What the given
phrase loses goes to every predicted phrase in proportion to its number of distinct partners.

In the `msd-bidirectional-fe` reordering model, a pair's orientation counts are smoothed towards a
prior, and each prior towards the one before it: uniform, the whole corpus, then the mean of the
pair's source phrase and its target phrase.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

from mt_torch.jobs.parts import Task, Tensors
from mt_torch.kernels.launch import Array, device_function, kernel
from mt_torch.lm.estimation import FALLBACK_DISCOUNTS, estimate_discounts
from mt_torch.phrases.marginals import Columns, Marginals, exchange_sums
from mt_torch.phrases.pairs import (
    REORDERING_SCORES,
    Index,
    IndexedPairs,
    PhrasePairs,
    join_columns,
    join_indices,
)
from mt_torch.phrases.quantizing import LOG_FLOOR, quantize
from mt_torch.phrases.settings import PhraseSettings, Smoothing
from mt_torch.phrases.statistics import PairPart, PairStatistics, number_links
from mt_torch.tensors.ragged import Ragged, offsets_of
from mt_torch.tensors.slices import Slices

_USUAL_SCORES = 4
_MONOTONE, _SWAP, _DISCONTINUOUS, _ORIENTATIONS = range(4)
_COLUMNS: Columns = {
    "count": lambda part: part.counts,
    "backward monotone": lambda part: part.orientations[0, _MONOTONE],
    "backward swap": lambda part: part.orientations[0, _SWAP],
    "forward monotone": lambda part: part.orientations[1, _MONOTONE],
    "forward swap": lambda part: part.orientations[1, _SWAP],
}
_NAMES = [("count", f"{way} monotone", f"{way} swap") for way in ("backward", "forward")]


def score_pairs(
    statistics: PairStatistics, settings: PhraseSettings, with_counts: bool = False
) -> tuple[IndexedPairs, Tensor | None]:
    """Also, if asked, Moses' counts of the target, the source and the pair: int32 [P, 3]."""
    task = statistics.task.given(settings, statistics.alignment_count, with_counts)
    translation = TranslationScorer(statistics, settings)
    reordering = ReorderingScorer(statistics, settings)
    marginals_of = exchange_sums(statistics, {**translation.columns, **reordering.columns}, task)

    def score(number: int) -> Tensors:
        marginals = marginals_of(number)
        result = {"scores": translation(marginals), "reordering": reordering(marginals)}
        if settings.quantize:
            result = {name: quantize(values) for name, values in result.items()}
        # The last node is a leaf, so it has pairs.
        result["pair_offsets"] = offsets_of(torch.bincount(marginals.part.sources))
        return result | ({"counts": _moses_counts(marginals)} if with_counts else {})

    results = list(task.map("phrase scores", score, range(len(statistics.parts))))
    task.dismiss_others()
    parts, task = statistics.parts, statistics.task
    indices = [Index(p.trie_keys, r["pair_offsets"]) for p, r in zip(parts, results, strict=True)]

    def join(name: str) -> Tensor:
        columns = [(p._asdict() | r)[name] for p, r in zip(parts, results, strict=True)]
        return join_columns(indices, columns, task)

    starts = join("target_starts")
    targets = Slices(statistics.target_words.to(starts.device), starts, join("target_sizes"))
    links = _join_links(parts, indices, task)
    pairs = PhrasePairs(targets, join("scores"), join("reordering"), links).compacted(task)
    counts = join("counts") if with_counts else None
    return IndexedPairs(*join_indices(indices, task), pairs), counts


def _join_links(parts: Sequence[PairPart], indices: Sequence[Index], task: Task) -> Slices:
    """All pairs with the same links share them, however the table was cut into parts."""
    own = [Ragged(part.link_points, part.link_offsets) for part in parts]
    numbers, distinct = number_links(Ragged.concatenate(own))
    renumberings = numbers.split([rows.row_count for rows in own])
    columns = [
        task.rowwise(partial(new.index_select, 0), part.links)
        for new, part in zip(renumberings, parts, strict=True)
    ]
    rows, (points, *fields) = join_columns(indices, columns, task), Slices.of(distinct)
    return Slices(points, *(task.rowwise(partial(f.index_select, 0), rows) for f in fields))


def _moses_counts(marginals: Marginals) -> Tensor:
    part = marginals.part
    targets = marginals.by_target("count").index_select(0, part.targets)
    sources = marginals.by_source("count").index_select(0, part.sources)
    return torch.stack([targets, sources, part.counts], 1)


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


class _Orientations(NamedTuple):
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
        pairs = source = target = _Orientations(*(_COLUMNS[name](part) for name in names))
        if self.columns:
            source = _Orientations(*map(marginals.by_source, names))
            target = _Orientations(*map(marginals.by_target, names))
        phrases = (bool(self.columns), (part.sources, part.targets), (source, target))
        prior = (self.priors[direction], self.strength)
        _score_orientations(len(scores), pairs, *phrases, *prior, direction, scores)


@device_function
def _smoothed(
    counts: _Orientations, row: int, orientation: int, prior: float, strength: float
) -> float:
    total, monotone, swap = counts.total[row], counts.monotone[row], counts.swap[row]
    seen = total - monotone - swap
    if orientation != _DISCONTINUOUS:
        seen = monotone if orientation == _MONOTONE else swap
    return (seen + strength * prior) / (total + strength)


@kernel(grain=4096)
def _score_orientations(
    pair: int,
    pairs: _Orientations,
    use_phrases: bool,
    numbers: tuple[Array, Array],
    by_phrase: tuple[_Orientations, _Orientations],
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
