"""The settings of tuning. Importing them does not load torch."""

import math
from dataclasses import dataclass
from typing import Literal

from mt_torch.errors import InputError
from mt_torch.metrics.settings import TunedMetric
from mt_torch.settings import require_choice


@dataclass(frozen=True)
class TuningSettings:
    iterations: int = 6  # the most times that weights are optimized and decoded again
    seed: int = 0
    # Features that keep their weights. `UnknownWordPenalty0` may be named even where it is absent.
    frozen: tuple[str, ...] = ("UnknownWordPenalty0",)
    restarts: int = 16  # searches side by side, whose optima are averaged
    directions: int = 2  # line searches per restart and weight, in each iteration
    radius: float = 0.5  # the furthest that one iteration moves, relative to the weights' size
    regularization: float = 2.0  # BLEU per squared distance from the starting weights
    length_margin: float = 0.01  # tune as if the references were longer by this share
    hypotheses: int = 150  # per sentence, the most that one optimization looks at
    metric: TunedMetric = "bleu"

    def __post_init__(self) -> None:
        require_choice("metric", self.metric, TunedMetric)
        for name in "iterations", "restarts", "directions", "radius", "hypotheses":
            if not 0 < getattr(self, name) < float("inf"):
                raise InputError(f"tuning needs {name} above 0, not {getattr(self, name)}")
        if not 0 <= self.regularization < float("inf"):
            raise InputError(f"tuning needs regularization from 0 up, not {self.regularization}")
        if not -0.5 <= self.length_margin <= 0.5:
            raise InputError(f"length_margin is a share such as 0.01, not {self.length_margin}")
        if isinstance(self.frozen, str):
            raise TypeError("expected a tuple of frozen features, not one string")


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
