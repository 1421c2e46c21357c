"""How a pool is ranked and cut, and which fragments count. Importing this does not load torch."""

from typing import Literal

from mt_torch.errors import InputError
from mt_torch.settings import MAX_SEED, Settings, setting

Method = Literal["perplexity", "cross-entropy", "random"]
Side = Literal["source", "target"]
Sides = Literal["target", "source", "both"]
Unit = Literal["sentences", "tokens"]

CURVE_SHARES = (0.05, 0.1, 0.2, 0.3, 0.5, 0.7, 1.0)


class RankingSettings(Settings):
    """How the lines of a pool are scored. A side with a language is raw text."""

    method: Method = setting(
        "cross-entropy", "The difference of Moore and Lewis, or another score."
    )
    sides: Sides = setting("target", "What is scored.", flag="--side")
    order: int = setting(5, "The order of the language models.", ge=1)
    # It decides the random method, and the sample that stands for the pool.
    seed: int = setting(0, "Makes a run repeatable.", ge=0, le=MAX_SEED)
    source_language: str | None = setting(None, "As --target-lang.", flag="--source-lang")
    target_language: str | None = setting(
        None, "Tokenize and lowercase this language for scoring.", flag="--target-lang"
    )

    @property
    def scored_sides(self) -> tuple[Side, ...]:
        """The last of them is the one whose tokens are counted."""
        return ("source", "target") if self.sides == "both" else (self.sides,)


class Cut(Settings):
    """How much of a ranked pool to keep. The default share is the FBK paper's."""

    share: float = 0.3
    unit: Unit = setting("tokens", "What the share counts.")
    per_corpus: bool = setting(False, "Keep the share of each corpus, not of the whole pool.")

    def check(self) -> None:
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


class FragmentSettings(Settings):
    """Which parts of two texts count as parallel."""

    min_words: int = setting(3, "The fewest words on a side.", ge=1)
    max_gap: int = setting(5, "The most unlinked words in a row.", ge=0, le=50)
    # A natural log, beyond the odds that the texts' sizes call for.
    min_evidence: float = setting(3.0, "Log odds against chance; more keeps fewer fragments.")
    gap_cost: float = setting(0.25, "The evidence lost for each unlinked word.", flag=False, ge=0)
