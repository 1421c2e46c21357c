"""Scores and probabilities within each list."""

import torch
from torch import Tensor

from mt_torch.nbest.lists import NBest
from mt_torch.tensors.ragged import Ragged


def log_ranks(nbest: NBest) -> Tensor:
    """-log(rank), with ranks from 1: float64 [H]."""
    return -Ragged(nbest.scores, nbest.offsets).positions().double().log1p()


def below_best(scores: Tensor, offsets: Tensor) -> Tensor:
    """Scores [H, ...] less the highest in their list, with lists as `offsets` [S + 1] marks."""
    if len(scores) == 0:
        return scores
    highest = torch.segment_reduce(scores, "max", offsets=offsets, unsafe=True)
    return scores - highest.index_select(0, Ragged(scores, offsets).row_ids())


def list_softmax(scores: Tensor, offsets: Tensor) -> Tensor:
    """The softmax of scores [H, ...] within each list."""
    masses = Ragged(below_best(scores, offsets).exp(), offsets)
    return masses.values / masses.sum().index_select(0, masses.row_ids())
