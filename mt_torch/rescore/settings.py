"""The options of the rescoring models. This module does not import torch."""

from typing import Annotated, Literal

from mt_torch.errors import InputError
from mt_torch.neural.settings import NetworkSettings
from mt_torch.preprocess.tokenizer import DEFAULT_TOKENIZER, TOKENIZER_HELP, Tokenizer
from mt_torch.settings import COMMAS, Settings, setting

Casing = Literal["lower", "keep"]
Precision = Literal["float32", "bfloat16", "float16"]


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
    neural: bool = setting(False, "Also train a small neural translation model.")
    network: NetworkSettings = setting(NetworkSettings(), "How that is trained.")


class NeuralSettings(Settings):
    """The Hugging Face models that a command scores with."""

    causal_lm: str | None = setting(None, "A Hugging Face model, as the feature CausalLM.")
    translation_model: str | None = setting(
        None, "A Hugging Face model that translates the sources, as the feature Translation."
    )
    reverse_model: str | None = setting(
        None, "One that translates the hypotheses back, as the feature ReverseTranslation."
    )
    prompt: str | None = setting(None, "What the translation model reads, with {text} in it.")
    reverse_prompt: str | None = setting(None, "The same for the reverse model.")
    codes: Annotated[tuple[str, ...], COMMAS] = setting(
        (), "Those models' codes for the source and target language, such as eng_Latn,fra_Latn."
    )
    chat: bool = setting(True, "Put prompts in the model's chat template.", flag="--chat/--no-chat")
    detokenize: Annotated[tuple[str, ...], COMMAS] = setting(
        (),
        "The neural models get tokens as ordinary text: fr for the hypotheses, en,fr for the "
        "sources too, or none.",
        shown="the target language of MODELS",
    )
    precision: Precision = setting("float32", "Of the neural models. Others are less exact.")

    def check(self) -> None:
        if self.prompt is not None and self.translation_model is None:
            raise InputError("a prompt needs a translation model")
        if self.reverse_prompt is not None and self.reverse_model is None:
            raise InputError("a reverse prompt needs a reverse model")
        if self.codes and not (self.translation_model or self.reverse_model):
            raise InputError("language codes need a translation model or a reverse model")
        if len(self.detokenize) > 2:
            raise InputError("detokenizing takes the target's language, or the source's and that")
