"""How a language model is estimated. This module does not import torch."""

from typing import Annotated

from mt_torch.errors import InputError, StrPath
from mt_torch.settings import COMMAS, Settings, setting

MAX_ORDER = 64


class NGramSettings(Settings):
    """How an interpolated modified Kneser-Ney model is estimated."""

    order: int = setting(5, "The length of the longest n-grams.", ge=1, le=MAX_ORDER)
    prune: Annotated[tuple[int, ...], COMMAS] = setting(
        (),
        "Drop n-grams seen at most this often, by order: 0,0,1 drops the n-grams of three or more "
        "words that occur once.",
    )
    vocabulary: StrPath | None = setting(
        None, "Use exactly this file's words; others become <unk>."
    )
    strip_markers: bool = setting(False, "Drop <s> and </s> from the text.")

    def check(self) -> None:
        if len(self.prune) > self.order:
            cause = f"there are {len(self.prune)} pruning counts for a model of order {self.order}"
            raise InputError(cause)
        if [0, *self.prune] != sorted([0, *self.prune]):
            raise InputError("pruning counts cannot be negative, or fall as the order rises")
