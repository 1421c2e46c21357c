"""Tunes weights on fixed lists from any decoder, reorders lists by them, and finds their oracle.

The decoder's own opinion is one more feature: its total, or else the order of its lists.
"""

import json
import logging
import re
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor

from mt_torch.corpus.arguments import TextLike, as_references
from mt_torch.corpus.json_files import read_json
from mt_torch.corpus.lines import write_lines
from mt_torch.errors import InputError, StrPath
from mt_torch.kernels.devices import CPU
from mt_torch.metrics.scoring import Metric, make_metric
from mt_torch.nbest.features import Weights, named_weights, weight_vector
from mt_torch.nbest.lists import NBest
from mt_torch.nbest.pooling import log_ranks
from mt_torch.tensors.ragged import expand_ranges, offsets_of
from mt_torch.tune.expected_bleu import maximize_expected_bleu, parts_of, typical_gap
from mt_torch.tune.mert import optimize_weights
from mt_torch.tune.pool import HypothesisPool
from mt_torch.tune.settings import (
    DEFAULT_OBJECTIVE,
    DEFAULT_RERANKING,
    ORACLE_OBJECTIVE,
    Objective,
    RerankingSettings,
    TuningSettings,
)

logger = logging.getLogger(__name__)

Scores = dict[str, float]  # by the metric's name

TOTAL, RANK = "ListTotal", "ListRank"
MAX_FEATURE = 1e15  # Its square must fit a float32.
_MISMATCH = 1.3  # Ignoring case raises BLEU by more only if the sides are cased differently.
_MAX_ROUNDS = 100
_FOLDS, _REGULARIZATIONS = 5, (5.0, 20.0, 100.0, 500.0)


class RerankingResult(NamedTuple):
    weights: Weights
    before: Scores  # of the lists as they came
    after: Scores
    held_out: Scores | None  # with each fold reranked by weights from the others


class Oracle(NamedTuple):
    lines: list[str]  # the chosen hypothesis of each sentence
    before: Scores
    after: Scores


def tune_reranker(
    nbest: NBest,
    references: TextLike | Sequence[TextLike],
    settings: RerankingSettings = DEFAULT_RERANKING,
    objective: Objective = DEFAULT_OBJECTIVE,
    folds: int | None = None,
) -> RerankingResult:
    """Weights for `rerank`, from one set of references or several. It runs where the lists are."""
    sets, nbest = as_references(references), nbest.ranked()
    name, own = (TOTAL, nbest.scores) if nbest.scores.any() else (RANK, log_ranks(nbest))
    nbest = nbest.with_feature(name, own)
    if not (nbest.features.abs() <= MAX_FEATURE).all():
        cause = f"that is not finite, or is beyond ±{MAX_FEATURE:g}; give it a floor"
        raise InputError(f"the lists have a feature value or total {cause}")
    pool = HypothesisPool.from_nbest(nbest, metric_for(objective, sets, nbest))
    if len(pool) == pool.sentence_count:
        raise InputError("there is nothing to tune: no list has more than one hypothesis")
    prior = nbest.scores.new_zeros(nbest.features.shape[1])
    prior[-1] = 1
    fit = partial(fit_weights, prior=prior, settings=settings)
    vector = fit(pool)
    if not vector.any():
        raise InputError("there is nothing to tune: no feature varies within any list")
    if pool.metric.sign * (pool.score(vector) - pool.score(prior)) <= 0:
        logger.warning("Tuning found nothing better than the decoder's ranking, so that is kept.")
        vector = prior

    def scores(rows: Tensor) -> Scores:
        return scores_of(_lines(nbest, pool, rows), sets, objective)

    before, after = scores(pool.offsets[:-1]), scores(pool.winners(pool.features @ vector.float()))
    held_out = None if folds is None else scores(_cross_validate(pool, fit, folds))
    return RerankingResult(named_weights(vector, nbest.layout), before, after, held_out)


def rerank(nbest: NBest, weights: Mapping[str, Sequence[float]]) -> NBest:
    """The lists in their new order, with the weighted sums as their totals."""
    if len(nbest.scores) == 0:
        return nbest
    if TOTAL in weights and not nbest.scores.any() and (nbest.sizes > 1).any():
        raise InputError(f"there is a weight for {TOTAL}, but the lists have no totals")
    nbest = nbest.ranked()
    own = {TOTAL: nbest.scores, RANK: log_ranks(nbest)}
    own = {name: values for name, values in own.items() if name in weights}
    vector = weight_vector(weights, nbest.layout | dict.fromkeys(own, 1), nbest.device)
    columns = torch.column_stack([nbest.features.double(), *own.values()])
    return nbest.ranked_by((columns * vector).sum(1))


def find_oracle(
    nbest: NBest, references: TextLike | Sequence[TextLike], objective: Objective = ORACLE_OBJECTIVE
) -> Oracle:
    """Let the references choose, until no single other choice raises the corpus' score."""
    sets, nbest = as_references(references), nbest.ranked()
    pool = HypothesisPool.from_nbest(nbest, metric_for(objective, sets, nbest))
    lines = _lines(nbest, pool, _climb(pool, pool.offsets[:-1]))
    return Oracle(
        lines, scores_of(nbest.best(), sets, objective), scores_of(lines, sets, objective)
    )


def metric_for(objective: Objective, references: list[list[str]], *systems: NBest) -> Metric:
    """The metric to tune for. Lists that are plainly cased unlike the references draw a warning."""
    tokenizer, device = objective.tokenizer, systems[0].device
    metric = make_metric(objective.metric, references, tokenizer, objective.lowercase, device)
    given = make_metric("bleu", references, tokenizer, objective.lowercase)
    folded = make_metric("bleu", references, lowercase=True)
    for number, lines in enumerate((system.best() for system in systems), 1):
        if (fair := folded.corpus_score(lines)) > _MISMATCH * (found := given.corpus_score(lines)):
            logger.warning(
                "BLEU%s is %.2f, but %.2f in lowercase with punctuation split off. If the lists "
                "are in a system's tokens, name that system; or else ignore case.",
                f" of system {number}" if len(systems) > 1 else "",
                found,
                fair,
            )
    return metric


def scores_of(lines: list[str], references: list[list[str]], objective: Objective) -> Scores:
    """BLEU, chrF and what is tuned for, as `evaluate` gives them."""
    names = dict.fromkeys([*objective.metric.split("+"), "bleu", "chrf"])
    metrics = (make_metric(n, references, objective.tokenizer, objective.lowercase) for n in names)
    return {metric.name: metric.corpus_score(lines) for metric in metrics}


def fit_weights(pool: HypothesisPool, prior: Tensor, settings: RerankingSettings) -> Tensor:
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


def _lines(nbest: NBest, pool: HypothesisPool, rows: Tensor) -> list[str]:
    """The hypothesis at one row [S] of each sentence in the pool, where no list is empty."""
    is_filled = nbest.sizes > 0
    chosen = (rows - pool.offsets[:-1] + nbest.offsets[:-1])[is_filled]
    return nbest.select_rows(chosen, offsets_of(is_filled)).best()


def fit_safely(pool: HypothesisPool, prior: Tensor) -> Tensor:
    """The freest weights [F] that lose to this very `prior` in no metric on held-out sentences."""

    def parts(rows: Tensor) -> Tensor:
        return parts_of(pool.metric, pool.statistics[rows].sum(0).double())

    start = parts(pool.winners(pool.features @ prior.float()))
    for regularization in _REGULARIZATIONS:
        settings = RerankingSettings(regularization=regularization)
        fit = partial(maximize_expected_bleu, prior=prior, settings=settings, rescale=False)
        if (
            pool.sentence_count < _FOLDS
            or (parts(_cross_validate(pool, fit, _FOLDS)) >= start).all()
        ):
            return vector if (vector := fit(pool)).any() else prior
    logger.warning("No tuned weights did better on held-out sentences, so their start is kept.")
    return prior


def _cross_validate(
    pool: HypothesisPool, fit: Callable[[HypothesisPool], Tensor], folds: int
) -> Tensor:
    """The winners [S]. Folds are runs of sentences, so that few documents lie on both sides."""
    count = pool.sentence_count
    if not 2 <= folds <= count:
        raise InputError(f"cannot cut {count:,} sentences into {folds} folds")
    fold_of = torch.arange(count, device=pool.offsets.device) * folds // count
    chosen = []
    for fold in range(folds):
        sizes = pool.offsets.diff()[fold_of != fold]
        rows = expand_ranges(pool.offsets[:-1][fold_of != fold], sizes)[1]
        others = HypothesisPool(
            pool.features[rows], pool.statistics[rows], offsets_of(sizes), pool.metric
        )
        chosen.append(pool.winners(pool.features @ fit(others).float())[fold_of == fold])
    return torch.cat(chosen)


def _climb(pool: HypothesisPool, chosen: Tensor) -> Tensor:
    """Each sentence proposes its best change, and as many of the best are made as gain most.

    All at once would overshoot the references' length, where the brevity penalty has its kink.
    """
    sentences, statistics, gain = pool.sentence_ids(), pool.statistics, pool.metric.gain
    for _ in range(_MAX_ROUNDS):
        current = statistics[chosen]
        total = current.sum(0)
        if_swapped = gain((total - current)[sentences] + statistics)
        proposed = pool.winners(if_swapped)
        order = if_swapped[proposed].argsort(descending=True, stable=True)
        if_made = gain(total + (statistics[proposed] - current)[order].cumsum(0))
        if if_made.max() <= gain(total) + 1e-9:
            break
        made = order[: int(if_made.argmax()) + 1]
        chosen = chosen.index_put((made,), proposed[made])
    return chosen


_NUMBERS = re.compile(r"\[\n[-+.,\de\s]*\]")


def write_weights(path: StrPath, content: Mapping[str, Any]) -> None:
    """Named weights, or an object that holds several such sets."""
    text = json.dumps(content, indent=2, ensure_ascii=False)
    write_lines(path, [_NUMBERS.sub(lambda match: json.dumps(json.loads(match[0])), text)])


def read_weights(path: StrPath) -> Weights:
    content = read_json(path)
    if not isinstance(content, dict) or any(isinstance(row, dict) for row in content.values()):
        cause = 'needs just named weights, such as {"LM0": [0.1]}, as `rescore tune` writes them'
        raise InputError(f"{cause}; a file from `combine tune` is for `combine run`", path)
    try:
        return checked_weights(content)
    except InputError as error:
        raise InputError(str(error), path) from None


def checked_weights(content: Mapping[str, Any]) -> Weights:
    """A single weight may go without its brackets."""
    weights = {name: row if isinstance(row, list) else [row] for name, row in content.items()}
    weight_vector(weights, {name: len(row) for name, row in weights.items()})
    return weights
