"""Tuning: decode, add the lists to the pool, optimize on the pool, and decode again."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import torch
from torch import Tensor

from mt_torch.errors import InputError
from mt_torch.jobs.progress import progress
from mt_torch.kernels.devices import CPU
from mt_torch.metrics.matching import count_sentences
from mt_torch.metrics.scoring import Bleu, Metric, make_metric
from mt_torch.nbest.features import (
    UNKNOWN_WORD_PENALTY,
    Layout,
    Weights,
    named_weights,
    weight_vector,
)
from mt_torch.nbest.lists import NBest
from mt_torch.tune.mert import optimize_weights
from mt_torch.tune.pool import HypothesisPool
from mt_torch.tune.settings import TuningSettings

logger = logging.getLogger(__name__)

_SETBACK = 0.3  # points short of the best so far that show a step to have gone too far
_WIDE_RADIUS = 8.0


@dataclass(frozen=True)
class Iteration:
    """One decoding of the dev set."""

    weights: Weights
    score: float  # of the first hypotheses, by the metric that is tuned for
    bleu: float
    length_ratio: float  # their words over the references'
    hypotheses: int  # in the pool, these lists included


@dataclass(frozen=True)
class TuningResult:
    """The weights with the best decoded score. `history[0]` is the starting point."""

    weights: Weights
    score: float
    bleu: float
    history: list[Iteration]
    # For a whole system, BLEU and the tuned metric on its final text, as `evaluate` gives them.
    final: dict[str, float] = field(default_factory=dict)


def tune_weights(
    decode: Callable[[Weights], NBest],
    weights: Weights,
    references: Sequence[Sequence[str]],
    settings: TuningSettings = TuningSettings(),  # noqa: B008 (it is frozen)
) -> TuningResult:
    """Tune for `settings.metric` against tokenized references, one list of lines per reference set.

    `decode` gives the dev set's lists under some weights. Tuning runs on the device of those lists.
    """
    count_sentences(references)
    layout = {name: len(values) for name, values in weights.items()}
    is_free = _free_columns(layout, settings.frozen)
    # Any other frozen feature fixes the scale, which is then one more thing to tune.
    is_scale_free = set(settings.frozen) <= {UNKNOWN_WORD_PENALTY}
    current = weight_vector(weights, layout)
    if is_scale_free and current[is_free].any():
        current[is_free] /= current[is_free].abs().sum()

    generator = torch.Generator(CPU).manual_seed(settings.seed)
    record = _Record(layout, references, settings.metric)
    # The wide search is for weights so far off that the score is flat all around them.
    radii = [settings.radius, _WIDE_RADIUS]
    with progress("Tuning", settings.iterations + 1) as advance:
        pool = record.add(current, decode(named_weights(current, layout)))
        device = pool.offsets.device
        prior, is_free = current.to(device), is_free.to(device)
        for _ in range(settings.iterations):
            advance(1)
            if record.gain(record.history[-1]) < record.gain(record.best) - _SETBACK:
                current, radii = weight_vector(record.best.weights, layout), [radii[0] / 2]
            start = current.to(device)
            for radius in radii:
                within = replace(settings, radius=radius)
                current = optimize_weights(
                    pool, start, prior, is_free, within, generator, is_scale_free
                )
                if not current.equal(start):
                    break
            else:
                break  # Nothing gains any more.
            pool = record.add(current, decode(named_weights(current, layout)))
    return record.result()


class _Record:
    """What all decodings so far have shown."""

    metric: Metric
    bleu: Metric

    def __init__(self, layout: Layout, references: Sequence[Sequence[str]], metric: str) -> None:
        self.layout, self.references, self.metric_name = layout, references, metric
        self.pool: HypothesisPool | None = None
        self.history: list[Iteration] = []

    @property
    def best(self) -> Iteration:
        """Weights that are all zero leave the choice to chance, so they come last."""
        return max(self.history, key=lambda step: (_has_nonzero(step.weights), self.gain(step)))

    def gain(self, step: Iteration) -> float:
        return self.metric.sign * step.score

    def add(self, vector: Tensor, nbest: NBest) -> HypothesisPool:
        weights = named_weights(vector, self.layout)
        weight_vector(weights, nbest.layout)  # For its message, should the features differ.
        if not nbest.features.isfinite().all():
            raise InputError("the lists have a feature value that is not finite (nan or inf)")
        if list(nbest.layout) != list(self.layout):
            nbest = replace(nbest, features=torch.cat([nbest[name] for name in self.layout], 1))
        if self.pool is None:
            self.metric, self.bleu = (
                make_metric(name, self.references, "none", device=nbest.device)
                for name in (self.metric_name, "bleu")
            )
        lists = HypothesisPool.from_nbest(nbest, self.metric)
        self.pool = lists if self.pool is None else self.pool.merge(lists)
        score = float(self.metric.score(lists.statistics[lists.offsets[:-1]].sum(0)))
        totals = self.bleu.statistics(nbest.best()).sum(0)
        ratio = int(totals[Bleu.LENGTH]) / max(int(totals[Bleu.REFERENCE_LENGTH]), 1)
        message = "Tuning, iteration %d: %s %.2f, length ratio %.3f, %d hypotheses."
        logger.info(message, len(self.history), self.metric.name, score, ratio, len(self.pool))
        bleu = float(self.bleu.score(totals))
        self.history.append(Iteration(weights, score, bleu, ratio, len(self.pool)))
        return self.pool

    def result(self) -> TuningResult:
        if not _has_nonzero(self.best.weights):
            raise InputError("all weights are zero, and no feature gains anything on these lists")
        if self.best.score == 0 and self.metric.sign > 0:
            logger.warning(
                "%s stayed at 0, so nothing was tuned. Check that the references match the source "
                "line by line, and are tokenized and cased like the translations.",
                self.metric.name,
            )
        elif self.best is self.history[0]:
            logger.warning("Tuning found no better weights than the ones it started from.")
        return TuningResult(self.best.weights, self.best.score, self.best.bleu, self.history)


def _has_nonzero(weights: Weights) -> bool:
    return any(any(values) for name, values in weights.items() if name != UNKNOWN_WORD_PENALTY)


def _free_columns(layout: Layout, frozen: Sequence[str]) -> Tensor:
    if unknown := [name for name in frozen if name not in (*layout, UNKNOWN_WORD_PENALTY)]:
        raise InputError(f"cannot freeze {unknown[0]}; the features are {', '.join(layout)}")
    is_free = [name not in frozen for name, count in layout.items() for _ in range(count)]
    if not any(is_free):
        raise InputError("there is nothing to tune: every feature is frozen, or there are none")
    return torch.tensor(is_free, device=CPU)
