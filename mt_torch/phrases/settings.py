"""How a phrase table is built. This file does not import torch, so `--help` can read it."""

from typing import Literal

from mt_torch.errors import InputError, StrPath
from mt_torch.settings import Settings, setting

TableFormat = Literal["native", "moses"]
Smoothing = Literal["none", "kneser-ney", "modified-kneser-ney"]
ReorderingPrior = Literal["uniform", "corpus", "phrases"]

MAX_PHRASE_LENGTH = 20
MAX_COUNT_FEATURES = 10


class PhraseSettings(Settings):
    """How phrases are extracted and scored. The defaults give Moses' tables."""

    max_length: int = setting(7, "The most words in a phrase.", ge=1, le=MAX_PHRASE_LENGTH)
    smoothing: Smoothing = setting("none", "How p(f|e) and p(e|f) are smoothed.")
    # They follow the usual four: the k-th is -1 for a pair seen k times, and otherwise 0.
    count_features: int = setting(
        0,
        "Add scores that mark the pairs seen once, twice, ... this often.",
        ge=0,
        le=MAX_COUNT_FEATURES,
    )
    # The extra counts are shared out equally, as in the whole corpus, or as in all pairs with the
    # same source or the same target.
    reordering_prior: ReorderingPrior = setting("uniform", "What orientations are smoothed with.")
    reordering_smoothing: float = setting(1.5, "How many occurrences that prior is worth.", gt=0)
    quantize: bool = setting(False, "Store each score in one byte.")


class Shrinking(Settings):
    """Which rows of a table stay."""

    text: StrPath | None = setting(
        None, "Keep only this source text's phrases. For a table, it is tokenized."
    )
    limit: int | None = setting(None, "Keep so many translations of a phrase, by p(e|f).", ge=1)
    min_probability: float = setting(
        0.0, "Drop less likely translations, but for the best.", ge=0, le=1
    )

    def check(self) -> None:
        if self.text is None and not self.prunes:
            raise InputError("nothing would go; give --text, --limit or --min-probability")

    @property
    def prunes(self) -> bool:
        return self.limit is not None or self.min_probability != 0
