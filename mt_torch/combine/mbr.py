"""Minimum Bayes risk: prefer the hypothesis that is most like the others of its list."""

from mt_torch.errors import InputError
from mt_torch.metrics.pairwise import Metric, expected_utility
from mt_torch.nbest.lists import NBest, list_softmax


def rank_by_utility(nbest: NBest, metric: Metric = "chrf", scale: float = 1.0) -> NBest:
    """The lists by expected chrF or BLEU, which becomes their total.

    As a reference, a hypothesis counts in proportion to `exp(scale * total)`. So all count alike
    at scale 0, or in lists without totals.
    """
    if not 0 <= scale <= 1e9:
        raise InputError(f"the scale must be a number from 0 to 1e9, not {scale}")
    weights = list_softmax(scale * nbest.scores, nbest.offsets)
    return nbest.ranked_by(expected_utility(nbest.hypotheses, nbest.offsets, weights, metric))
