"""Orders scores within groups, such as the hypotheses of each sentence. Ties keep their order."""

from torch import Tensor

from mt_torch.core.counting import group_keys, sort_keys
from mt_torch.core.ragged import expand_ranges


def best_first(groups: Tensor, scores: Tensor) -> Tensor:
    """The positions [N] of scores [N], by their int64 groups [N] and then from the highest."""
    order = scores.argsort(descending=True, stable=True)
    return order[sort_keys(groups[order])[1]]


def best_of_each(groups: Tensor, scores: Tensor, most: int) -> Tensor:
    """Like `best_first`, but only the `most` highest of each group."""
    order = scores.argsort(descending=True, stable=True)
    grouped = group_keys(groups[order])
    kept = expand_ranges(grouped.offsets[:-1], grouped.counts.clamp(max=most))[1]
    return order[grouped.order[kept]]
