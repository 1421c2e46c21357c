"""The settings of tuning. Importing them does not load torch."""

import math
from dataclasses import dataclass
from typing import Literal

from mt_torch.errors import InputError
from mt_torch.metrics.settings import TunedMetric
from mt_torch.settings import MAX_SEED, Settings, require_choice, setting


class TuningSettings(Settings):
    """How a decoder's weights are tuned on a dev set."""

    iterations: int = setting(6, "The most rounds of decoding and optimizing.", ge=1)
    seed: int = setting(0, "Makes a run repeatable.", ge=0, le=MAX_SEED)
    # `UnknownWordPenalty0` may be named even where it is absent.
    frozen: tuple[str, ...] = setting(
        ("UnknownWordPenalty0",),
        "A feature that keeps its weights; repeat for more.",
        flag="--freeze",
    )
    restarts: int = setting(
        16, "Searches side by side, whose optima are averaged.", flag=False, ge=1
    )
    directions: int = setting(
        2, "Line searches per restart and weight, in each iteration.", flag=False, ge=1
    )
    radius: float = setting(
        0.5, "The furthest that a round moves, relative to the weights.", flag=False, gt=0
    )
    regularization: float = setting(
        2.0, "BLEU per squared distance from the starting weights.", flag=False, ge=0
    )
    length_margin: float = setting(
        0.01, "Tune as if references were longer by this share.", flag=False, ge=-0.5, le=0.5
    )
    hypotheses: int = setting(
        150, "The most per sentence that one optimization looks at.", flag=False, ge=1
    )
    metric: TunedMetric = setting("bleu", "What the weights are tuned for.")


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
