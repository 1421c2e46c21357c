"""Tunes weights on fixed lists from any decoder, and reorders lists by them.

The decoder's own opinion is one more feature: its total, or else the order of its lists.
"""

import logging
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from mt_torch.errors import InputError
from mt_torch.kernels.devices import CPU
from mt_torch.nbest.features import Weights, named_weights, weight_vector
from mt_torch.nbest.lists import NBest, log_ranks
from mt_torch.tensors.ragged import expand_ranges, offsets_of
from mt_torch.tune.comparison import AS_GIVEN, Comparison
from mt_torch.tune.expected_bleu import maximize_expected_bleu, typical_gap
from mt_torch.tune.mert import optimize_weights
from mt_torch.tune.pool import Pool
from mt_torch.tune.settings import DEFAULT_RERANKING, RerankingSettings, TuningSettings

logger = logging.getLogger(__name__)

TOTAL, RANK = "ListTotal", "ListRank"
MAX_FEATURE = 1e15  # Its square must fit a float32.


class RerankingResult(NamedTuple):
    weights: Weights
    first_bleu: float  # of the lists as they came
    bleu: float  # of the reranked lists
    held_out_bleu: float | None  # with each fold reranked by weights from the others


def tune_reranker(
    nbest: NBest,
    references: Sequence[Sequence[str]],
    settings: RerankingSettings = DEFAULT_RERANKING,
    comparison: Comparison = AS_GIVEN,
    folds: int | None = None,
) -> RerankingResult:
    """Tune for BLEU against one list of lines per reference set, on the device of the lists."""
    name = TOTAL if nbest.scores.any() else RANK
    nbest = nbest.with_feature(name, decoder_scores(nbest))
    if not (nbest.features.abs() <= MAX_FEATURE).all():
        cause = f"that is not finite, or is beyond ±{MAX_FEATURE:g}; give it a floor"
        raise InputError(f"the lists have a feature value or total {cause}")
    pool = comparison.pool(nbest, references)
    comparison.warn_of_mismatch(nbest.best(), references)
    if len(pool) == pool.sentence_count:
        raise InputError("there is nothing to tune: no list has more than one hypothesis")
    prior = nbest.scores.new_zeros(nbest.features.shape[1])
    prior[-1] = 1
    vector = fit_weights(pool, prior, settings)
    if not vector.any():
        raise InputError("there is nothing to tune: no feature varies within any list")
    if pool.score(vector) <= pool.score(prior):
        logger.warning("Tuning found nothing better than the decoder's ranking, so that is kept.")
        vector = prior
    first_bleu, bleu = pool.score(torch.zeros_like(prior)), pool.score(vector)
    held_out = None if folds is None else _cross_validate(pool, prior, settings, folds)
    return RerankingResult(named_weights(vector, nbest.layout), first_bleu, bleu, held_out)


def rerank(nbest: NBest, weights: Mapping[str, Sequence[float]]) -> NBest:
    """The lists in their new order, with the weighted sums as their totals."""
    if len(nbest.scores) == 0:
        return nbest
    if TOTAL in weights and not nbest.scores.any() and (nbest.sizes > 1).any():
        raise InputError(f"there is a weight for {TOTAL}, but the lists have no totals")
    own = {TOTAL: nbest.scores, RANK: log_ranks(nbest)}
    own = {name: values for name, values in own.items() if name in weights}
    vector = weight_vector(weights, nbest.layout | dict.fromkeys(own, 1), nbest.device)
    columns = torch.column_stack([nbest.features.double(), *own.values()])
    return nbest.ranked_by((columns * vector).sum(1))


def decoder_scores(nbest: NBest) -> Tensor:
    """The totals, or if there are none, minus the log of each rank: float64 [H]."""
    return nbest.scores if nbest.scores.any() else log_ranks(nbest)


def fit_weights(pool: Pool, prior: Tensor, settings: RerankingSettings) -> Tensor:
    """Weights [F] near a multiple of the prior ones. A feature that never varies gets none."""
    if settings.method == "expected-bleu":
        return maximize_expected_bleu(pool, prior, settings)
    mert = TuningSettings(regularization=0, length_margin=settings.length_margin)
    weights, generator = prior, torch.Generator(CPU).manual_seed(mert.seed)
    is_free = torch.ones_like(prior, dtype=torch.bool)
    for _ in range(mert.iterations):
        weights = optimize_weights(pool, weights, prior, is_free, mert, generator)
    scores = pool.features.double() @ weights
    return weights / typical_gap(scores, pool.offsets)


def _cross_validate(pool: Pool, prior: Tensor, settings: RerankingSettings, folds: int) -> float:
    """Folds are runs of sentences, so that a talk or a document seldom lies on both sides."""
    count = pool.sentence_count
    if not 2 <= folds <= count:
        raise InputError(f"cannot cut {count:,} sentences into {folds} folds")
    fold_of = torch.arange(count, device=prior.device) * folds // count
    statistics = []
    for fold in range(folds):
        sizes = pool.offsets.diff()[fold_of != fold]
        rows = expand_ranges(pool.offsets[:-1][fold_of != fold], sizes)[1]
        others = Pool(pool.features[rows], pool.statistics[rows], offsets_of(sizes), pool.metric)
        winners = pool.winners(pool.features @ fit_weights(others, prior, settings).float())
        statistics.append(pool.statistics[winners[fold_of == fold]])
    return float(pool.metric.score(torch.cat(statistics).sum(0)))


_MAX_ROUNDS = 100


class Oracle(NamedTuple):
    lines: list[str]  # the chosen hypothesis of each sentence
    bleu: float
    first_bleu: float  # of the first hypotheses


def find_oracle(
    nbest: NBest, references: Sequence[Sequence[str]], comparison: Comparison = AS_GIVEN
) -> Oracle:
    """Choose for corpus BLEU until no single other choice raises it, which is a local optimum."""
    pool = comparison.pool(nbest, references)
    comparison.warn_of_mismatch(nbest.best(), references)
    firsts = pool.offsets[:-1]
    chosen = _climb(pool, firsts)
    is_chosen = torch.zeros_like(nbest.scores)
    is_chosen[(chosen - firsts + nbest.offsets[:-1])[nbest.sizes > 0]] = 1
    return Oracle(nbest.ranked_by(is_chosen).best(), _bleu(pool, chosen), _bleu(pool, firsts))


def _climb(pool: Pool, chosen: Tensor) -> Tensor:
    """Each sentence proposes its best change, and as many of the best are made as gain most.

    All at once would overshoot the references' length, where the brevity penalty has its kink.
    """
    sentences, statistics = pool.sentence_ids(), pool.statistics
    for _ in range(_MAX_ROUNDS):
        current = statistics[chosen]
        total = current.sum(0)
        if_swapped = pool.metric.score((total - current)[sentences] + statistics)
        proposed = pool.winners(if_swapped)
        order = if_swapped[proposed].argsort(descending=True, stable=True)
        if_made = pool.metric.score(total + (statistics[proposed] - current)[order].cumsum(0))
        if if_made.max() <= pool.metric.score(total) + 1e-9:
            break
        made = order[: int(if_made.argmax()) + 1]
        chosen = chosen.index_put((made,), proposed[made])
    return chosen


def _bleu(pool: Pool, rows: Tensor) -> float:
    return float(pool.metric.score(pool.statistics[rows].sum(0)))
