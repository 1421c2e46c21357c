"""How a phrase table is built. This file does not import torch, so `--help` can read it."""

import math
from dataclasses import dataclass
from typing import Literal

from mt_torch.errors import InputError
from mt_torch.settings import require_choice

TableFormat = Literal["native", "moses"]
Smoothing = Literal["none", "kneser-ney", "modified-kneser-ney"]
ReorderingPrior = Literal["uniform", "corpus", "phrases"]

MAX_PHRASE_LENGTH = 20
MAX_COUNT_FEATURES = 10


@dataclass(frozen=True)
class PhraseSettings:
    """The defaults give Moses' tables."""

    max_length: int = 7  # words, on either side
    smoothing: Smoothing = "none"  # of p(f|e) and p(e|f)
    # Score columns after the usual four: the k-th is -1 for a pair seen k times, and otherwise 0.
    count_features: int = 0
    # Orientations are smoothed with `reordering_smoothing` extra counts, shared out as this says:
    # equally, as in the whole corpus, or as in all pairs with the same source or the same target.
    reordering_prior: ReorderingPrior = "uniform"
    reordering_smoothing: float = 1.5

    def __post_init__(self) -> None:
        if not 1 <= self.max_length <= MAX_PHRASE_LENGTH:
            raise InputError(f"the maximum phrase length must be from 1 to {MAX_PHRASE_LENGTH}")
        if not 0 <= self.count_features <= MAX_COUNT_FEATURES:
            raise InputError(f"there can be from 0 to {MAX_COUNT_FEATURES} count features")
        if not 0 < self.reordering_smoothing < math.inf:
            raise InputError("the reordering smoothing must be a positive number")
        require_choice("smoothing", self.smoothing, Smoothing)
        require_choice("reordering prior", self.reordering_prior, ReorderingPrior)
