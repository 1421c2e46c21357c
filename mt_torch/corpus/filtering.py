"""Finds the pairs that training should skip, as Moses' `clean-corpus-n.perl` does."""

from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from torch import Tensor

    from mt_torch.tensors.text import Text

MAX_LENGTH = 100
MAX_RATIO = 9.0


class LengthFilter(NamedTuple):
    """The pairs to keep. Each other pair counts under the first reason that applies."""

    keep: "Tensor"  # [pairs] bool
    empty: int
    too_long: int
    unbalanced: int

    def __str__(self) -> str:
        skipped = self.empty + self.too_long + self.unbalanced
        return (
            f"Kept {len(self.keep) - skipped:,} of {len(self.keep):,} pairs; skipped "
            f"{self.empty:,} with an empty side, {self.too_long:,} too long and "
            f"{self.unbalanced:,} of very unequal length."
        )


def filter_lengths(
    source: "Text", target: "Text", max_length: int = MAX_LENGTH, max_ratio: float = MAX_RATIO
) -> LengthFilter:
    """Keep pairs of 1 to `max_length` tokens a side, within `max_ratio` times each other."""
    shorter = source.ids.lengths.minimum(target.ids.lengths)
    longer = source.ids.lengths.maximum(target.ids.lengths)
    empty = shorter == 0
    too_long = ~empty & (longer > max_length)
    unbalanced = ~empty & ~too_long & (longer > max_ratio * shorter)
    counts = (int(reason.sum()) for reason in (empty, too_long, unbalanced))
    return LengthFilter(~(empty | too_long | unbalanced), *counts)
