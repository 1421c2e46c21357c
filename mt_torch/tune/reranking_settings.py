"""The settings of tuning on fixed lists. Importing them does not load torch."""

import math
from dataclasses import dataclass
from typing import Literal

from mt_torch.errors import InputError
from mt_torch.settings import require_choice

Method = Literal["expected-bleu", "mert"]


@dataclass(frozen=True)
class RerankingSettings:
    method: Method = "expected-bleu"
    regularization: float = 20.0  # BLEU times sentences, per squared distance from the prior
    length_margin: float = 0.0  # tune as if the references were longer by this share

    def __post_init__(self) -> None:
        require_choice("method", self.method, Method)
        if not 0 < self.regularization < math.inf:
            raise InputError(f"tuning needs regularization above 0, not {self.regularization}")
        if not -0.5 <= self.length_margin <= 0.5:
            raise InputError(f"length_margin is a share such as 0.01, not {self.length_margin}")


DEFAULT_RERANKING = RerankingSettings()
