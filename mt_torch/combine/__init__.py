"""Minimum Bayes risk, n-gram expansion and weighted voting."""

from typing import TYPE_CHECKING

from mt_torch.exports import lazy_exports

if TYPE_CHECKING:
    from mt_torch.combine.combiner import Combiner as Combiner
    from mt_torch.combine.mbr import rank_by_utility as rank_by_utility
    from mt_torch.combine.tuning import tune_combiner as tune_combiner
else:
    __getattr__, __dir__ = lazy_exports(__name__)
