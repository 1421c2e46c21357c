"""IBM model 3 (Brown et al. 1993): translation, fertility, distortion and null insertion.

Two departures: distortion depends only on a word's distance from the diagonal, and training
counts the hill-climbed alignment alone, with the HMM aligner's expected counts as a prior.

Hill climbing (section 4.6) first places the predicted words greedily. Later sweeps move each word
to its best place, and then try swaps, until neither helps. All scores are natural logarithms.
"""

import math
from collections.abc import Mapping
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from mt_torch.align.aligner import Aligner
from mt_torch.align.grids import ONE_COUNT, sum_by
from mt_torch.align.table import TranslationTable, pair_keys
from mt_torch.align.word_pairs import CellSide, WordPairs
from mt_torch.kernels.devices import BatchSize
from mt_torch.kernels.launch import Array, device_function, kernel
from mt_torch.tensors.batching import map_runs
from mt_torch.tensors.ragged import Ragged
from mt_torch.tensors.sorting import group_keys
from mt_torch.tensors.text import Text
from mt_torch.tensors.vocabulary import Vocabulary

REACH = 50  # Longer distances from the diagonal count as this one.
_WORD_PRIOR = 2.0  # So many made-up links of each word follow the unigram distribution,
_FERTILITY_PRIOR = 4.0  # and so many made-up occurrences have the fertility of any word.
_NULL_PRIOR = 100.0
_BATCH_CELLS = BatchSize(1 << 19, 1 << 26, item_bytes=64)
NULL = -1
MAX_FERTILITY = 9
EXCESS_FERTILITY = -5.0  # The score of each word beyond that.
_UNPLACED = -2
_MAX_SWEEPS = 50
_LEAST_GAIN = 1e-4  # Above rounding errors, so that the climb ends.


class Model3(nn.Module):
    """P(predicted, alignment | given). Tables by word have a last row for unknown words."""

    reserves: Tensor  # [given + 1]: t(f | e) is table(e, f) + reserves[e] * unigrams[f]
    unigrams: Tensor  # [predicted + 1]
    nulls: Tensor  # [predicted + 1] t(f | null)
    fertilities: Tensor  # [given + 1, MAX_FERTILITY + 1] n(φ | e)
    distortions: Tensor  # [2 REACH + 1]
    null_rates: Tensor  # [2] p0 and p1

    def __init__(
        self, given: Vocabulary, predicted: Vocabulary, tensors: Mapping[str, Tensor]
    ) -> None:
        super().__init__()
        self.table = TranslationTable(
            given, predicted, tensors["table.pair_words"], tensors["table.probabilities"]
        )
        for name in ("reserves", "unigrams", "nulls", "fertilities", "distortions", "null_rates"):
            self.register_buffer(name, tensors[name])

    def forward(self, given: CellSide, predicted: CellSide) -> tuple[Ragged, Tensor]:
        """Each predicted token's given position or NULL, and each pair's log probability."""
        unseen = self.reserves[given.cell_words] * self.unigrams[predicted.cell_words]
        words = given.words.values
        factorials = torch.arange(1, MAX_FERTILITY + 2, device=words.device).float().lgamma()
        scores = Scores(
            self.table(given.cell_words, predicted.cell_words).add_(unseen).log_(),
            self.nulls[predicted.words.values].log_(),
            words.where(words >= 0, len(self.fertilities) - 1),
            self.fertilities.log().add_(factorials),
            self.distortions.log(),
            self.null_rates.log(),
        )
        return climb(given, predicted, scores)

    def align(self, given: Ragged, predicted: Ragged) -> Ragged:
        """The alignments of a whole corpus, in the model's ids."""

        def align_batch(first: int, stop: int) -> Ragged:
            sides = given.slice(first, stop), predicted.slice(first, stop)
            pairs = WordPairs.build(*sides, torch.arange(sides[0].row_count, device=given.device))
            return self(pairs.source, pairs.target)[0]

        cells = given.lengths * predicted.lengths
        return Ragged.concatenate(map_runs(align_batch, cells, _BATCH_CELLS.on(given.device)))


def train_ibm3(
    source: Text, target: Text, aligner: Aligner, links: Ragged, inverse: bool, iterations: int = 2
) -> Model3:
    """Model the target given the source, or the inverse. No sentence may be empty.

    Training starts from an aligner of these pairs, and from its `links` in this direction.
    """
    given, predicted = (target, source) if inverse else (source, target)
    own, other = links.values.unbind(1)[:: 1 if inverse else -1]
    positions = torch.full_like(predicted.ids.values, NULL)
    positions[predicted.ids.offsets[links.row_ids()] + own] = other
    prior_pairs = aligner.pair_words.flip(0) if inverse else aligner.pair_words
    estimate = partial(_estimate, given, predicted, prior_pairs, aligner.pair_counts[-inverse])
    model = estimate(positions)
    for _ in range(iterations):
        model = estimate(model.align(given.ids, predicted.ids).values)
    return model


def _estimate(
    given: Text, predicted: Text, prior_pairs: Tensor, prior_counts: Tensor, positions: Tensor
) -> Model3:
    """The model in which each predicted token comes from the given position, or from NULL."""
    is_linked = positions != NULL
    pairs = predicted.ids.row_ids()[is_linked]
    tokens = given.ids.offsets[pairs] + positions[is_linked]
    words = predicted.ids.values
    pair_words = torch.stack([given.ids.values[tokens], words[is_linked]])
    size = len(predicted.vocabulary) + 1
    unigrams = _normalized(words.bincount(minlength=size) + 0.5)
    nulls = words[~is_linked].bincount(minlength=size)

    lengths, given_lengths = predicted.ids.lengths[pairs], given.ids.lengths[pairs]
    diagonal = (2 * positions[is_linked] + 1) * lengths // (2 * given_lengths)
    distances = (predicted.ids.positions()[is_linked] - diagonal).clamp_(-REACH, REACH)
    insertion = ((nulls.sum() + 1) / (len(tokens) + 2)).clamp_(max=0.5)
    tensors = {
        **_translations(pair_words, prior_pairs, prior_counts, len(given.vocabulary)),
        "unigrams": unigrams,
        "nulls": _normalized(nulls + _NULL_PRIOR * unigrams),
        "fertilities": _fertilities(given, tokens),
        "distortions": _normalized((distances + REACH).bincount(minlength=2 * REACH + 1) + 0.5),
        "null_rates": torch.stack([1 - insertion, insertion]),
    }
    return Model3(given.vocabulary, predicted.vocabulary, tensors)


def _translations(
    linked: Tensor, prior_pairs: Tensor, prior_counts: Tensor, word_count: int
) -> dict[str, Tensor]:
    """The links [2, L] and the prior each count half."""
    pair_words = torch.cat([linked, prior_pairs], 1)
    counts = torch.cat([prior_counts.new_full(linked.shape[1:], ONE_COUNT), prior_counts]) // 2
    distinct = group_keys(pair_keys(*pair_words))
    totals = sum_by(pair_words[0], counts, word_count + 1) / ONE_COUNT + _WORD_PRIOR
    counts = sum_by(distinct.inverse().int(), counts, len(distinct.keys)) / ONE_COUNT
    pair_words = pair_words[:, distinct.first]
    return {
        "table.pair_words": pair_words,
        "table.probabilities": counts / totals[pair_words[0]],
        "reserves": _WORD_PRIOR / totals,
    }


def _fertilities(given: Text, linked_tokens: Tensor) -> Tensor:
    width, words = MAX_FERTILITY + 1, given.ids.values
    fertility = linked_tokens.bincount(minlength=len(words)).clamp_(max=MAX_FERTILITY)
    cells = (len(given.vocabulary) + 1) * width
    counts = (words.long() * width + fertility).bincount(minlength=cells).view(-1, width)
    made_up = 0.25 ** torch.arange(width, device=words.device)
    return _normalized(counts + _FERTILITY_PRIOR * _normalized(counts.sum(0) + made_up))


def _normalized(counts: Tensor) -> Tensor:
    return (counts.double() / counts.double().sum(-1, keepdim=True)).float()


class Scores(NamedTuple):
    """The model's terms for some sentence pairs. All are float32."""

    cells: Array  # [C] t(predicted | given)
    nulls: Array  # by predicted token: t(predicted | null)
    fertility_rows: Array  # by given token, int32
    fertilities: Array  # [rows, MAX_FERTILITY + 1] φ! n(φ | given)
    distortions: Array  # [2R + 1] by distance from the diagonal
    null_rates: Array  # [2] p0 and p1


class _Climb(NamedTuple):
    diagonal: Array  # by given token, int32: the predicted position that lies opposite
    fertility: Array  # by given token, int32
    gains: Array  # by given token, float32: the fertility score of one more word
    links: Array  # by predicted token, int32: a given position, or NULL
    link_scores: Array  # by predicted token, float32


class _Extent(NamedTuple):
    given: int  # the first token
    given_length: int
    predicted: int
    predicted_length: int


def climb(given: CellSide, predicted: CellSide, scores: Scores) -> tuple[Ragged, Tensor]:
    """Each predicted token's given position or NULL, and each pair's float32 score [H]."""
    positions, links = given.words.values, predicted.words.values
    state = _Climb(
        torch.empty_like(positions),
        torch.zeros_like(positions),
        scores.cells.new_empty(len(positions)),
        torch.full_like(links, _UNPLACED),
        scores.cells.new_empty(len(links)),
    )
    totals = scores.cells.new_empty(given.words.row_count)
    _climb(len(totals), given, predicted, scores, state, totals)
    return predicted.words.with_values(state.links), totals


@device_function
def _fertility_score(scores: Scores, token: int, fertility: int) -> float:
    listed = min(fertility, MAX_FERTILITY)
    excess = EXCESS_FERTILITY * (fertility - listed)
    return scores.fertilities[scores.fertility_rows[token], listed] + excess


@device_function
def _set_fertility(scores: Scores, state: _Climb, token: int, fertility: int) -> None:
    state.fertility[token] = fertility
    now = _fertility_score(scores, token, fertility)
    state.gains[token] = _fertility_score(scores, token, fertility + 1) - now


@device_function
def _null_gain(scores: Scores, pair: _Extent, nulls: int) -> float:
    """The change of C(J - φ0, φ0) p0^(J - 2 φ0) p1^φ0 with one more null word."""
    free = pair.predicted_length - 2 * nulls
    if pair.given_length == 0:
        return 0.0
    if free < 2:
        return -math.inf
    ways = free * (free - 1) / ((free + nulls) * (nulls + 1))
    return math.log(ways) + scores.null_rates[1] - 2 * scores.null_rates[0]


@device_function
def _word_score(scores: Scores, row: int, place: int, distance: int) -> float:
    reach = len(scores.distortions) >> 1
    return scores.cells[row + place] + scores.distortions[reach + min(max(distance, -reach), reach)]


@device_function
def _link_score(
    given: CellSide,
    predicted: CellSide,
    scores: Scores,
    state: _Climb,
    pair: _Extent,
    j: int,
    i: int,
) -> float:
    if i == NULL:
        return scores.nulls[pair.predicted + j]
    row, place = predicted.places[pair.predicted + j], given.places[pair.given + i]
    return _word_score(scores, row, place, j - state.diagonal[pair.given + i])


@device_function
def _move(
    given: CellSide,
    predicted: CellSide,
    scores: Scores,
    state: _Climb,
    pair: _Extent,
    j: int,
    null: float,
) -> float:
    """Put word j in its best place, given the null word's gain. Returns its best link's score."""
    token, old = pair.predicted + j, state.links[pair.predicted + j]
    strongest = scores.nulls[token]
    best, choice = np.float32(strongest + null), NULL
    if old == NULL:
        best += np.float32(_LEAST_GAIN)
    elif old != _UNPLACED:
        _set_fertility(scores, state, pair.given + old, state.fertility[pair.given + old] - 1)
        staying = np.float32(state.link_scores[token] + state.gains[pair.given + old] + _LEAST_GAIN)
        if staying >= best:
            best, choice = staying, old
    row = predicted.places[token]
    for other in range(pair.given, pair.given + pair.given_length):
        score = _word_score(scores, row, given.places[other], j - state.diagonal[other])
        strongest = max(strongest, score)
        if score + state.gains[other] > best:
            best, choice = score + state.gains[other], other - pair.given
    if choice != NULL:
        _set_fertility(scores, state, pair.given + choice, state.fertility[pair.given + choice] + 1)
    state.links[token] = choice
    state.link_scores[token] = _link_score(given, predicted, scores, state, pair, j, choice)
    return strongest


@device_function
def _swap(
    given: CellSide, predicted: CellSide, scores: Scores, state: _Climb, pair: _Extent, j: int
) -> bool:
    """Make the first swap that helps, of those that give word j a better link."""
    token = pair.predicted + j
    own, own_score = state.links[token], state.link_scores[token]
    for k in range(pair.predicted_length):
        other = pair.predicted + k
        score = _link_score(given, predicted, scores, state, pair, j, state.links[other])
        if score > own_score:
            other_score = _link_score(given, predicted, scores, state, pair, k, own)
            if score + other_score > own_score + state.link_scores[other] + _LEAST_GAIN:
                state.links[token], state.link_scores[token] = state.links[other], score
                state.links[other], state.link_scores[other] = own, other_score
                return True
    return False


@device_function
def _total(scores: Scores, state: _Climb, pair: _Extent, nulls: int) -> float:
    total = pair.predicted_length * np.float64(scores.null_rates[0]) * (pair.given_length > 0)
    for count in range(nulls):
        total += _null_gain(scores, pair, count)
    for token in range(pair.given, pair.given + pair.given_length):
        total += _fertility_score(scores, token, state.fertility[token])
    for token in range(pair.predicted, pair.predicted + pair.predicted_length):
        total += state.link_scores[token]
    return total


@kernel(grain=16)
def _climb(
    lane: int, given: CellSide, predicted: CellSide, scores: Scores, state: _Climb, totals: Array
) -> None:
    starts, firsts = given.words.offsets, predicted.words.offsets
    pair = _Extent(
        starts[lane], starts[lane + 1] - starts[lane], firsts[lane], firsts[lane + 1] - firsts[lane]
    )
    length = pair.predicted_length
    for i in range(pair.given_length):
        state.diagonal[pair.given + i] = (2 * i + 1) * length // (2 * pair.given_length)
        _set_fertility(scores, state, pair.given + i, 0)
    nulls, null_gain, j = 0, _null_gain(scores, pair, 0), 0
    settled = 0  # words in a row that stayed where they were
    for _ in range(_MAX_SWEEPS * length):
        old = state.links[pair.predicted + j]
        gain = _null_gain(scores, pair, nulls - 1) if old == NULL else null_gain
        strongest = _move(given, predicted, scores, state, pair, j, gain)
        new = state.links[pair.predicted + j]
        if (old == NULL) != (new == NULL):
            nulls += 1 if new == NULL else -1
            null_gain = _null_gain(scores, pair, nulls)
        # A swap that helps gives one of its two words a better link.
        may_swap = old != _UNPLACED and strongest > state.link_scores[pair.predicted + j]
        has_swapped = may_swap and _swap(given, predicted, scores, state, pair, j)
        settled = 0 if has_swapped or new != old else settled + 1
        if settled == length:
            break
        j = j + 1 if j + 1 < length else 0
    totals[lane] = _total(scores, state, pair, nulls)
