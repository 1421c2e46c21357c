"""Oracle BLEU: how good n-best lists could be, if the references chose among them."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from mt_torch.nbest.lists import NBest
from mt_torch.tune.comparison import AS_GIVEN, Comparison
from mt_torch.tune.pool import Pool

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
