"""The options of the rescoring models. This module does not import torch."""

from typing import Literal

from mt_torch.preprocess.tokenizer import DEFAULT_TOKENIZER, TOKENIZER_HELP, Tokenizer
from mt_torch.settings import Settings, setting

Casing = Literal["lower", "keep"]


class RescorerSettings(Settings):
    """How the rescoring models are trained, and how text becomes their tokens."""

    source_language: str = setting(..., "Language code, such as en.", flag="--source-lang")
    target_language: str = setting(..., "Language code, such as fr.", flag="--target-lang")
    tokenized: bool = setting(False, "The text is tokens, now and in scoring.")
    casing: Casing = setting("lower", "The models' casing.")
    lm_order: int = setting(6, "Of the word LM.", ge=1)
    class_lm_order: int = setting(8, "Of the class LMs.", ge=1)
    classes: tuple[int, ...] = setting(
        (50, 100, 200, 400), "A class LM's number of classes; repeat for more.", min_length=1
    )
    max_length: int = setting(100, "Pairs with more tokens on a side train only the LMs.", ge=1)
    maxent: bool = setting(False, "Also train a MaxEnt reordering model.")
    tokenizer: Tokenizer = setting(DEFAULT_TOKENIZER, TOKENIZER_HELP)
