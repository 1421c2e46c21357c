"""Maximizes a metric's expected score by gradient, with a Gaussian prior on the weights.

Weights give each list a distribution, and so the corpus has expected statistics. Their score is
smooth in the weights, unlike MERT's, and every hypothesis has a say in it.
"""

import torch
from torch import Tensor

from mt_torch.metrics.scoring import Bleu, BleuAndChrF, Metric
from mt_torch.nbest.pooling import list_softmax
from mt_torch.tensors.ragged import Ragged
from mt_torch.tune.mert import feature_spreads
from mt_torch.tune.pool import HypothesisPool
from mt_torch.tune.settings import RerankingSettings

_STEPS = 100
_LAG = 0.3  # in points: a metric whose gain lags by much more than this gets all the attention


def typical_gap(scores: Tensor, offsets: Tensor) -> float:
    """The median distance of scores [H] from the first of their list, where there is any."""
    gaps = (scores - scores[offsets[Ragged(scores, offsets).row_ids()]]).abs()
    return float(gaps[gaps > 0].median()) if gaps.any() else 1.0


def parts_of(metric: Metric, totals: Tensor, length_margin: float = 0.0) -> Tensor:
    """The smooth gain in each of the metrics that this one consists of."""
    if not isinstance(metric, BleuAndChrF):
        return metric.smooth_gain(totals, length_margin)[None]
    bleu = Bleu.smooth_gain(metric, totals, length_margin)
    return torch.stack([bleu, metric.chrf.smooth_gain(totals[Bleu.width :])])


def _balanced_gain(metric: Metric, totals: Tensor, start: Tensor, length_margin: float) -> Tensor:
    """Longer text buys chrF with BLEU, so the metric that gains less counts up to three times."""
    parts = parts_of(metric, totals, length_margin)
    if len(parts) == 1:
        return parts[0]
    gains = parts - parts_of(metric, start, length_margin)
    return (gains.mean() - _LAG * (-gains / _LAG).logsumexp(0)) / 2


def maximize_expected_bleu(
    pool: HypothesisPool, prior: Tensor, settings: RerankingSettings, rescale: bool = True
) -> Tensor:
    """Float64 weights [F], drawn towards a multiple of `prior` [F], or else that very prior."""
    sentences, firsts = pool.sentence_ids(), pool.features[pool.offsets[:-1]]
    differences = pool.features - firsts.index_select(0, sentences)
    spreads = feature_spreads(differences, firsts, pool.offsets)
    varies = spreads > 0
    features = differences[:, varies].double() / spreads[varies]
    statistics = pool.statistics.double()
    home = (prior * spreads)[varies]
    if rescale:
        home *= 1 / typical_gap(features @ home, pool.offsets)  # Typical log-odds are then 1.
    weights = home.clone()
    strength = settings.regularization / pool.sentence_count

    start = statistics[pool.winners(features @ home)].sum(0)

    def loss() -> Tensor:
        posteriors = list_softmax(features @ weights, pool.offsets)
        with torch.enable_grad():
            expected = (posteriors @ statistics).requires_grad_()
            gain = _balanced_gain(pool.metric, expected, start, settings.length_margin)
        gains = statistics @ torch.autograd.grad(gain, expected)[0]
        gains -= Ragged(posteriors * gains, pool.offsets).sum().index_select(0, sentences)
        weights.grad = 2 * strength * (weights - home) - (posteriors * gains) @ features
        return strength * (weights - home).square().sum() - gain.detach()

    if varies.any():
        optimizer = torch.optim.LBFGS(
            [weights], max_iter=_STEPS, tolerance_change=1e-5, line_search_fn="strong_wolfe"
        )
        optimizer.step(loss)
    return torch.zeros_like(prior).masked_scatter_(varies, weights / spreads[varies])
