"""The settings of tuning. Importing them does not load torch."""

from typing import Literal

from mt_torch.metrics.settings import TunedMetric
from mt_torch.settings import MAX_SEED, Settings, setting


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
        2.0, "Points per squared distance from the starting weights.", flag=False, ge=0
    )
    length_margin: float = setting(
        0.01, "Tune as if references were longer by this share.", flag=False, ge=-0.5, le=0.5
    )
    hypotheses: int = setting(
        150, "The most per sentence that one optimization looks at.", flag=False, ge=1
    )
    metric: TunedMetric = setting("bleu", "What the weights are tuned for.")


Method = Literal["expected-bleu", "mert"]


class RerankingSettings(Settings):
    """How weights are found for fixed lists."""

    method: Method = setting("expected-bleu", "The optimizer.")
    # In points of the metric times sentences, per squared distance from the prior.
    regularization: float = setting(20.0, "How firmly weights keep to their start.", gt=0)
    length_margin: float = setting(
        0.0, "Tune as if the references were longer by this share.", flag=False, ge=-0.5, le=0.5
    )


class Objective(Settings):
    """The score that a choice among fixed hypotheses aims at. It equals `evaluate`'s."""

    metric: TunedMetric = setting("bleu+chrf", "The score to aim at.")
    lowercase: bool = setting(False, "Ignore case.")
    tokenize: bool = setting(True, "Split words as sacrebleu does, or only at spaces.")

    @property
    def tokenizer(self) -> str:
        return "auto" if self.tokenize else "none"


DEFAULT_RERANKING, DEFAULT_OBJECTIVE = RerankingSettings(), Objective()
ORACLE_OBJECTIVE, TOKEN_BLEU = Objective("bleu"), Objective("bleu", tokenize=False)
