"""Minimum error rate training on a fixed pool: exact line searches inside a trust region.

Weights are measured in standard units, each times its feature's spread within the lists, so
nothing depends on how a feature is scaled. Restarts climb side by side and their optima are
averaged, since any single optimum owes much to the noise of the dev set.
"""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import normalize

from mt_torch.kernels.devices import CPU
from mt_torch.metrics.scoring import Metric
from mt_torch.tensors.ragged import Ragged, expand_ranges, offsets_of
from mt_torch.tensors.sorting import sort_keys
from mt_torch.tune.line_search import SearchLines, best_steps, sweep_lines
from mt_torch.tune.pool import HypothesisPool
from mt_torch.tune.settings import TuningSettings

_NOISE = 2e-6  # A feature that varies by less, relative to its size, is constant.
_NARROWEST = 1e-5  # in standard units
_WHITENING_FLOOR = 0.05  # Keeps directions in which features hardly vary from taking over.
_DISTANCE_LEVELS = 1 << 16
_SAMPLE_ROWS = 1 << 16  # enough to estimate how features vary


@dataclass(frozen=True)
class _Region:
    """The hypotheses that can win within `radius` of the start, for T tuned weights."""

    features: Tensor  # [T, H] float32 in standard units, less those of the start's winner
    scores: Tensor  # [H] float32 at the start, less the winner's
    statistics: Tensor  # [H, K]
    offsets: Tensor  # [S + 1]
    radius: float


def optimize_weights(
    pool: HypothesisPool,
    weights: Tensor,
    prior: Tensor,
    is_free: Tensor,
    settings: TuningSettings,
    generator: torch.Generator,
    keep_norm: bool = True,
) -> Tensor:
    """Better weights near float64 `weights` [F]. Only those that are free [F] and vary change.

    Straying from the `prior` weights [F] costs `settings.regularization`.
    `keep_norm` keeps the L1 norm of the weights that change. It suits unless frozen weights set
    the scale. `generator` is a CPU generator, so that every device draws the same numbers.
    """
    scores = pool.features @ weights.float()
    winners = pool.winners(scores)
    leaders = winners[pool.sentence_ids()]
    differences = pool.features.index_select(0, leaders).neg_().add_(pool.features)
    spreads = feature_spreads(differences, pool.features[winners], pool.offsets)
    tuned = (is_free & (spreads > 0)).nonzero().squeeze(1)
    if len(tuned) == 0:
        return weights
    start = weights[tuned] * spreads[tuned]
    scores = scores - scores[leaders]
    # Frozen weights may outweigh the tuned ones, which must then be able to catch up.
    size = max(float(start.norm()), 0 if keep_norm else -float(scores.median())) or 1.0
    features = differences[:, tuned].div_(spreads[tuned].float())
    shape = _direction_shape(features)
    # A short step along the weights would only rescale them.
    if keep_norm and settings.radius < 1 and len(tuned) > 1:
        unit = (start / size).float()
        shape -= torch.outer(shape @ unit, unit)
    region = _region(pool, features, scores / size, settings.radius, settings.hypotheses)
    home = prior[tuned] * spreads[tuned]
    home = normalize(home, dim=0) if keep_norm else home / size
    move = _search(region, pool.metric, shape, (home - start / size).float(), settings, generator)
    if move is None:
        return weights
    moved = (start + size * move) / spreads[tuned]
    if keep_norm:
        moved *= (float(weights[tuned].abs().sum()) or 1.0) / moved.abs().sum()
    return weights.index_put((tuned,), moved)


def feature_spreads(differences: Tensor, winning: Tensor, offsets: Tensor) -> Tensor:
    """By how much each feature typically differs from the winner's when it does, or else 0: [F].

    Counting the cases where it does not would let a rare feature's weight run wild.
    """
    squares = differences.square()
    totals = Ragged(squares, offsets).sum().double().cumsum(0)[-1]
    noise = _NOISE * (1 + winning.abs().amax(0))
    counts = squares.gt_(noise.square()).sum(0)
    return torch.where(counts > 0, (totals / counts).sqrt(), 0)


def _direction_shape(features: Tensor) -> Tensor:
    """The matrix [T, T] that turns white noise into directions that reorder lists equally much.

    Features are strongly correlated, so without it most random directions would be alike.
    """
    sample = features[:: 1 + len(features) // _SAMPLE_ROWS].double()
    variances, axes = torch.linalg.eigh(sample.T @ sample / len(sample))
    return ((axes / (variances + _WHITENING_FLOOR).sqrt()) @ axes.T).float()


def _region(
    pool: HypothesisPool, features: Tensor, scores: Tensor, radius: float, limit: int
) -> _Region:
    """Keep up to `limit` hypotheses per sentence: those that pass its winner soonest."""
    distances = (scores.abs() / features.norm(dim=1)).nan_to_num_(0) / radius
    rows = (distances <= 1).nonzero().squeeze(1)
    sentences = pool.sentence_ids()[rows]
    levels = (distances[rows] * (_DISTANCE_LEVELS - 1)).ceil().long()
    rows = rows[sort_keys(sentences * _DISTANCE_LEVELS + levels)[1]]
    sizes = sentences.bincount(minlength=pool.sentence_count)
    rows = rows[expand_ranges(offsets_of(sizes)[:-1], sizes.clamp(max=limit))[1]]
    offsets = offsets_of(sizes.clamp(max=limit))
    columns = features.index_select(0, rows).T.contiguous()
    return _Region(columns, scores[rows], pool.statistics.index_select(0, rows), offsets, radius)


def _search(
    region: _Region,
    metric: Metric,
    shape: Tensor,
    home: Tensor,
    settings: TuningSettings,
    generator: torch.Generator,
) -> Tensor | None:
    """The mean move [T] of the restarts that gain well, or None if none gains.

    `home` [T] is the move that would lead to the prior.
    """
    rounds = settings.directions * len(shape)
    noise = torch.randn(rounds + 1, settings.restarts, len(shape), generator=generator, device=CPU)
    directions = normalize(noise.to(shape.device) @ shape, dim=2)
    moves = directions[0] * (region.radius / 2)
    moves[0] = 0
    for direction in directions[1:]:
        intercepts = torch.addmm(region.scores, moves, region.features)
        bounds = _chords(moves, direction, region.radius)
        lines = SearchLines(intercepts, direction @ region.features, bounds)
        intervals = sweep_lines(lines, region.offsets, region.statistics)
        values = metric.gain(intervals.statistics, settings.length_margin)
        distances = _squared_distances(moves - home, direction, intervals.middles)
        values -= settings.regularization * distances
        steps, reached = best_steps(intervals, values, _NARROWEST)
        moves += steps.float()[:, None] * direction
    at_start = region.statistics[region.offsets[:-1]].sum(0)
    penalty = settings.regularization * home.square().sum()
    gains = reached - (metric.gain(at_start, settings.length_margin) - penalty)
    if gains.max() <= 0:
        return None
    return moves[gains >= gains.max() / 2].double().mean(0)


def _chords(points: Tensor, directions: Tensor, radius: float) -> Tensor:
    """The steps at which lines from points [L, T] in unit directions leave the ball: [L, 2]."""
    along = (points * directions).sum(1).double()
    half = (along**2 + radius**2 - points.square().sum(1)).clamp(min=0).sqrt()
    return torch.stack([-along - half, -along + half], 1)


def _squared_distances(points: Tensor, directions: Tensor, steps: Tensor) -> Tensor:
    """From the origin, after steps [L, I] from points [L, T] in unit directions: [L, I]."""
    along = (points * directions).sum(1, keepdim=True)
    return points.square().sum(1, keepdim=True) + steps * (2 * along + steps)
