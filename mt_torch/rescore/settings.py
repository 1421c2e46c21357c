"""The options of the rescoring models. This module does not import torch."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from mt_torch.errors import InputError
from mt_torch.settings import require_choice

Casing = Literal["lower", "keep"]


@dataclass(frozen=True)
class RescorerSettings:
    source_language: str
    target_language: str
    tokenized: bool = False  # Text comes as tokens, in training and in scoring.
    casing: Casing = "lower"
    lm_order: int = 6
    class_lm_order: int = 8
    classes: Sequence[int] = (50, 100, 200, 400)  # One class LM is trained for each.
    max_length: int = 100  # Pairs with more tokens on a side train only the language models.

    def __post_init__(self) -> None:
        require_choice("casing", self.casing, Casing)
        if not self.classes:
            raise InputError("the class LM needs at least one number of classes")
        object.__setattr__(self, "classes", tuple(self.classes))
