"""Tuning: decode, add the lists to the pool, optimize on the pool, and decode again."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from mt_torch.errors import InputError
from mt_torch.jobs.progress import progress
from mt_torch.kernels.devices import CPU
from mt_torch.metrics.bleu import LENGTH, ORDER, REFERENCE_LENGTH, bleu_score
from mt_torch.metrics.matching import References, count_sentences
from mt_torch.nbest.features import (
    UNKNOWN_WORD_PENALTY,
    Layout,
    Weights,
    named_weights,
    weight_vector,
)
from mt_torch.nbest.lists import NBest
from mt_torch.tune.mert import optimize_weights
from mt_torch.tune.pool import Pool
from mt_torch.tune.settings import TuningSettings

logger = logging.getLogger(__name__)

_SETBACK = 0.3  # BLEU below the best so far that shows a step to have gone too far
_WIDE_RADIUS = 8.0


@dataclass(frozen=True)
class Iteration:
    """One decoding of the dev set."""

    weights: Weights
    bleu: float  # of the first hypotheses, from 0 to 100
    length_ratio: float  # their words over the references'
    hypotheses: int  # in the pool, these lists included


@dataclass(frozen=True)
class TuningResult:
    """The weights with the best decoded BLEU. `history[0]` is the starting point."""

    weights: Weights
    bleu: float
    history: list[Iteration]


def tune_weights(
    decode: Callable[[Weights], NBest],
    weights: Weights,
    references: Sequence[Sequence[str]],
    settings: TuningSettings = TuningSettings(),  # noqa: B008 (it is frozen)
) -> TuningResult:
    """Tune for BLEU against tokenized references, one list of lines per reference set.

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
    record = _Record(layout, references)
    # The wide search is for weights so far off that BLEU is flat all around them.
    radii = [settings.radius, _WIDE_RADIUS]
    with progress("Tuning", settings.iterations + 1) as advance:
        pool = record.add(current, decode(named_weights(current, layout)))
        device = pool.offsets.device
        prior, is_free = current.to(device), is_free.to(device)
        for _ in range(settings.iterations):
            advance(1)
            if record.history[-1].bleu < record.best.bleu - _SETBACK:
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

    def __init__(self, layout: Layout, references: Sequence[Sequence[str]]) -> None:
        self.layout, self.reference_lines = layout, references
        self.references: References | None = None
        self.pool: Pool | None = None
        self.history: list[Iteration] = []

    @property
    def best(self) -> Iteration:
        """Weights that are all zero leave the choice to chance, so they come last."""
        return max(self.history, key=lambda step: (_has_nonzero(step.weights), step.bleu))

    def add(self, vector: Tensor, nbest: NBest) -> Pool:
        weights = named_weights(vector, self.layout)
        weight_vector(weights, nbest.layout)  # For its message, should the features differ.
        if not nbest.features.isfinite().all():
            raise InputError("the lists have a feature value that is not finite (nan or inf)")
        if list(nbest.layout) != list(self.layout):
            nbest = replace(nbest, features=torch.cat([nbest[name] for name in self.layout], 1))
        if self.references is None:
            self.references = References.build(self.reference_lines, ORDER, nbest.device)
        lists = Pool.from_nbest(nbest, self.references)
        self.pool = lists if self.pool is None else self.pool.merge(lists)
        statistics = lists.statistics[lists.offsets[:-1]].sum(0)
        bleu = float(bleu_score(statistics))
        ratio = int(statistics[LENGTH]) / max(int(statistics[REFERENCE_LENGTH]), 1)
        message = "Tuning, iteration %d: BLEU %.2f, length ratio %.3f, %d hypotheses."
        logger.info(message, len(self.history), bleu, ratio, len(self.pool))
        self.history.append(Iteration(weights, bleu, ratio, len(self.pool)))
        return self.pool

    def result(self) -> TuningResult:
        if not _has_nonzero(self.best.weights):
            raise InputError("all weights are zero, and no feature raises BLEU on these lists")
        if self.best.bleu == 0:
            logger.warning(
                "BLEU stayed at 0, so nothing was tuned. Check that the references match the "
                "source line by line, and are tokenized and cased like the translations."
            )
        elif self.best is self.history[0]:
            logger.warning("Tuning found no better weights than the ones it started from.")
        return TuningResult(self.best.weights, self.best.bleu, self.history)


def _has_nonzero(weights: Weights) -> bool:
    return any(any(values) for name, values in weights.items() if name != UNKNOWN_WORD_PENALTY)


def _free_columns(layout: Layout, frozen: Sequence[str]) -> Tensor:
    if unknown := [name for name in frozen if name not in (*layout, UNKNOWN_WORD_PENALTY)]:
        raise InputError(f"cannot freeze {unknown[0]}; the features are {', '.join(layout)}")
    is_free = [name not in frozen for name, count in layout.items() for _ in range(count)]
    if not any(is_free):
        raise InputError("there is nothing to tune: every feature is frozen, or there are none")
    return torch.tensor(is_free, device=CPU)
