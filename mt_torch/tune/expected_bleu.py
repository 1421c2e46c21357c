"""Maximizes a metric's expected score by gradient, with a Gaussian prior on the weights.

Weights give each list a distribution, and so the corpus has expected statistics. Their score is
smooth in the weights, unlike MERT's, and every hypothesis has a say in it.
"""

import torch
from torch import Tensor

from mt_torch.nbest.pooling import list_softmax
from mt_torch.tensors.ragged import Ragged
from mt_torch.tune.mert import feature_spreads
from mt_torch.tune.pool import HypothesisPool
from mt_torch.tune.settings import RerankingSettings

_STEPS = 100


def typical_gap(scores: Tensor, offsets: Tensor) -> float:
    """The median distance of scores [H] from the first of their list, where there is any."""
    gaps = (scores - scores[offsets[Ragged(scores, offsets).row_ids()]]).abs()
    return float(gaps[gaps > 0].median()) if gaps.any() else 1.0


def maximize_expected_bleu(
    pool: HypothesisPool, prior: Tensor, settings: RerankingSettings
) -> Tensor:
    """Float64 weights [F], drawn towards a multiple of `prior` [F]."""
    sentences, firsts = pool.sentence_ids(), pool.features[pool.offsets[:-1]]
    differences = pool.features - firsts.index_select(0, sentences)
    spreads = feature_spreads(differences, firsts, pool.offsets)
    varies = spreads > 0
    features = differences[:, varies].double() / spreads[varies]
    statistics = pool.statistics.double()
    home = (prior * spreads)[varies]
    home *= 1 / typical_gap(features @ home, pool.offsets)  # Typical log-odds are then 1.
    weights = home.clone()
    strength = settings.regularization / pool.sentence_count

    def loss() -> Tensor:
        posteriors = list_softmax(features @ weights, pool.offsets)
        with torch.enable_grad():
            expected = (posteriors @ statistics).requires_grad_()
            gain = pool.metric.smooth_gain(expected, settings.length_margin)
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
