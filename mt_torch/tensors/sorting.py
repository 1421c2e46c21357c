"""Sorting, and what rests on it: counting equal keys, and ranking scores within groups.

The one way to count is to pack ids into int64 keys, sort them, and reduce runs of equal keys.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from mt_torch.tensors.ragged import expand_ranges


class Groups(NamedTuple):
    """The G distinct values among N keys, in ascending order. All fields are int64."""

    keys: Tensor  # [G]
    order: Tensor  # [N] positions of the input, by group and then by position
    offsets: Tensor  # [G + 1] where each group starts in `order`

    @property
    def counts(self) -> Tensor:
        return self.offsets.diff()

    @property
    def first(self) -> Tensor:
        """The position at which each group first occurs: [G]."""
        return self.order.index_select(0, self.offsets[:-1])

    def inverse(self) -> Tensor:
        """The group of each key: [N]."""
        return torch.empty_like(self.order).scatter_(0, self.order, self.sorted_inverse())

    def sorted_inverse(self) -> Tensor:
        """The group of each entry of `order`: [N], ascending."""
        return torch.zeros_like(self.order).index_fill_(0, self.offsets[1:-1], 1).cumsum_(0)


def group_keys(keys: Tensor) -> Groups:
    """Group equal int64 keys [N]."""
    ordered, order = sort_keys(keys)
    is_boundary = torch.ones(len(keys) + 1, dtype=torch.bool, device=keys.device)
    torch.ne(ordered[1:], ordered[:-1], out=is_boundary[1:-1])
    offsets = is_boundary.nonzero().squeeze(1)
    return Groups(ordered.index_select(0, offsets[:-1]), order, offsets)


def sort_keys(keys: Tensor) -> tuple[Tensor, Tensor]:
    """Sort int64 keys [N] stably: the sorted keys, and the position that each came from.

    On a CPU it is several times faster for non-negative keys that leave log2(N) bits free.
    """
    position_bits = len(keys).bit_length()
    if keys.device.type == "cpu" and len(keys):
        lowest, highest = map(int, keys.aminmax())
        if lowest >= 0 and highest.bit_length() + position_bits < 64:
            # Numpy's sort is vectorized, and torch's is not.
            packed = keys.numpy() << position_bits
            packed |= np.arange(len(keys))
            packed.sort()
            order = torch.from_numpy(packed & ((1 << position_bits) - 1))
            packed >>= position_bits
            return torch.from_numpy(packed), order
    ordered, order = keys.sort(stable=True)
    return ordered, order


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
