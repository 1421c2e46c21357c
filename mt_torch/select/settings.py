"""How a pool is ranked and cut. Importing this does not load torch."""

from dataclasses import dataclass
from typing import Literal

from mt_torch.errors import InputError
from mt_torch.settings import require_choice

Method = Literal["perplexity", "cross-entropy", "random"]
Side = Literal["source", "target"]
Sides = Literal["target", "source", "both"]
Unit = Literal["sentences", "tokens"]

CURVE_SHARES = (0.05, 0.1, 0.2, 0.3, 0.5, 0.7, 1.0)


@dataclass(frozen=True)
class RankingSettings:
    method: Method = "perplexity"
    sides: Sides = "target"
    order: int = 5  # of the language models
    seed: int = 0  # of the random method, and of the sample that stands for the pool
    # A side with a language is raw text, which is tokenized and lowercased for scoring.
    source_language: str | None = None
    target_language: str | None = None

    def __post_init__(self) -> None:
        require_choice("method", self.method, Method)
        require_choice("side", self.sides, Sides)

    @property
    def scored_sides(self) -> tuple[Side, ...]:
        """The last of them is the one whose tokens are counted."""
        return ("source", "target") if self.sides == "both" else (self.sides,)


@dataclass(frozen=True)
class Cut:
    """How much of a ranked pool to keep. The default share is the FBK paper's."""

    share: float = 0.3
    unit: Unit = "sentences"
    per_corpus: bool = False  # the share of each corpus, instead of the whole pool's

    def __post_init__(self) -> None:
        require_choice("unit", self.unit, Unit)
        if not 0 < self.share <= 1:
            raise InputError(
                f"a share is above 0 and at most 1, as in 0.3 or 30%, not {self.share:g}"
            )


def parse_share(text: str) -> float:
    """`0.3` or `30%`."""
    try:
        return float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        raise InputError(f"a share is a number such as 0.3 or 30%, not '{text}'") from None
