"""A Hugging Face translation model as a feature: an encoder-decoder, or a prompted causal LM."""

from collections.abc import Collection, Sequence
from difflib import get_close_matches

import torch
from torch import Tensor

from mt_torch.errors import InputError
from mt_torch.kernels.devices import CPU, Device
from mt_torch.rescore.causal_lm import CausalLM
from mt_torch.rescore.pretrained import ModelSource, Pretrained, as_ordinary_text
from mt_torch.rescore.settings import NeuralSettings, Precision
from mt_torch.rescore.shared_prefixes import Example, common_length

TEXT = "{text}"
_ANSWER = "ANSWER"  # It shows what a chat template puts after an answer.


class TranslationModel(Pretrained):
    """The natural log probability of each hypothesis and its end, given the source.

    In reverse it is that of the source, given the hypothesis (the "noisy channel"). Use it as
    `rescorer.add_feature("T5", TranslationModel("google-t5/t5-small", codes=("en", "fr")))`.
    """

    def __init__(
        self,
        name: ModelSource,
        device: Device = "auto",
        language: str | None = None,
        *,
        reverse: bool = False,
        prompt: str | None = None,
        codes: Sequence[str] | None = None,
        chat: bool = True,
        source_language: str | None = None,
        precision: Precision = "float32",
    ) -> None:
        """`name` is on the Hub, a folder, or a loaded `(model, tokenizer)`.

        `prompt` is what the model reads, with `{text}` for the text to translate, which otherwise
        follows it. It goes into the tokenizer's chat template, if there is one and `chat` is true.
        `codes` are the model's names for the languages of the sources and of the hypotheses, in
        that order also with `reverse`. With `language` the hypotheses are tokens, and become
        ordinary text first. `source_language` does the same for the sources.
        """
        if codes is not None and (isinstance(codes, str) or len(codes) != 2):
            raise InputError(f"expected the codes of two languages, not {codes!r}")
        super().__init__(name, device, precision, causal_only=False)
        self.reverse, self.languages = reverse, (source_language, language)
        self.chat = chat and bool(self.tokenizer.chat_template)
        prompt = self._choose_languages(prompt, codes and (codes[::-1] if reverse else codes))
        self.prompt = prompt if TEXT in prompt else prompt + TEXT

    def __call__(self, sources: Sequence[str], hypotheses: Sequence[str]) -> Tensor:
        """float32 [H]"""
        sides = list(map(as_ordinary_text, (sources, hypotheses), self.languages))
        read, written = sides[::-1] if self.reverse else sides
        prompts = [self.prompt.replace(TEXT, line) for line in read]
        make = self._translations if self.scorer.reads_source else self._continuations
        examples = make(prompts, written)
        for example, source in zip(examples, sources, strict=True):
            length = max(len(example.source), len(example.tokens) - 1)
            if self.context and length > self.context:
                cause = f"reads at most {self.context:,} tokens, and needs {length:,} for"
                raise InputError(f"{cause} '{source[:60]}'; split that sentence", self.name)
        return self.scorer(examples, prompts).float()

    def _choose_languages(self, prompt: str | None, codes: Sequence[str] | None) -> str:
        """Tell the model its direction in the way that it was trained to, and give the prompt."""
        tokenizer = self.tokenizer
        tasks = getattr(self.model.config, "task_specific_params", None) or {}
        prefixes = {
            name.removeprefix("translation_").replace("_to_", ","): task["prefix"]
            for name, task in tasks.items()
            if name.startswith("translation_") and "prefix" in task
        }
        targets = [tag.strip("<>") for tag in getattr(tokenizer, "supported_language_codes", ())]
        if hasattr(tokenizer, "set_tgt_lang_special_tokens"):  # NLLB, M2M100 and mBART
            known = getattr(tokenizer, "lang_code_to_id", None) or tokenizer.get_added_vocab()
            known = [code for code in known if not code.startswith("<")]
            source, target = codes or (None, None)
            tokenizer.tgt_lang = self._require(target, known)
            tokenizer.src_lang = self._require(source, known)
        elif len(targets) > 1 and ">>" not in (prompt or ""):  # Marian with several targets
            return f">>{self._require(codes[1] if codes else None, targets)}<< {prompt or ''}"
        elif prefixes and prompt is None:  # T5
            return prefixes[self._require(",".join(codes) if codes else None, prefixes, "a prompt")]
        elif prompt is None and not self.scorer.reads_source:
            example = f"'Translate into French: {TEXT}'"
            raise InputError(f"is a causal LM, and needs a prompt such as {example}", self.name)
        return prompt or ""

    def _require(self, code: str | None, known: Collection[str], other_way: str = "") -> str:
        if code is not None and code in known:
            return code
        close = get_close_matches(code or "", known, 3, 0.3) or list(known)[:3]
        cause = "needs language codes" if code is None else f"has no language code '{code}'"
        examples = " or ".join(f"'{each}'" for each in close)
        remedy = f"give codes such as {examples}" + (other_way and f", or else {other_way}")
        raise InputError(f"{cause}; {remedy}", self.name)

    def _translations(self, prompts: list[str], targets: list[str]) -> list[Example]:
        """What the tokenizer puts before a target, such as its language, is not scored."""
        (frame,) = self.encode([""], as_target=True, special_tokens=True)
        end = self.tokenizer.eos_token_id
        end = self.model.config.eos_token_id if end is None else end  # as for FSMT
        forced = frame[: frame.index(end)] if end in frame else frame
        start = self.model.generation_config.decoder_start_token_id
        if hasattr(self.model, "prepare_decoder_input_ids_from_labels"):
            labels = torch.tensor([frame or (end,)], device=CPU)  # mBART starts with their last.
            start = int(self.model.prepare_decoder_input_ids_from_labels(labels)[0, 0])
        sources = self.encode(prompts, special_tokens=True)
        return [
            Example(source, (start, *forced, *target, end), 1 + len(forced))
            for source, target in zip(sources, self.encode(targets, as_target=True), strict=True)
        ]

    def _continuations(self, prompts: list[str], targets: list[str]) -> list[Example]:
        """A target follows its prompt directly, and ends with the line or the assistant's turn."""
        start: tuple[int, ...] = ()
        if self.chat:
            turns = {prompt: self._conversation(prompt) for prompt in set(prompts)}
            prompts = [turns[prompt] for prompt in prompts]
            after = self._conversation("?", _ANSWER).rpartition(_ANSWER)[2].split()
            end = after[0] if after else self.tokenizer.eos_token
        else:
            start, end = (self.start_token,), "\n"
        texts = [prompt + target + end for prompt, target in zip(prompts, targets, strict=True)]
        # A space at the prompt's end belongs to the target's first token.
        openings = self.encode([prompt.rstrip(" ") for prompt in prompts])
        return [
            Example((), start + ids, len(start) + common_length(opening, ids))
            for opening, ids in zip(openings, self.encode(texts), strict=True)
        ]

    def _conversation(self, question: str, answer: str | None = None) -> str:
        turns = [{"role": "user", "content": question}, {"role": "assistant", "content": answer}]
        return self.tokenizer.apply_chat_template(
            turns if answer else turns[:1], tokenize=False, add_generation_prompt=not answer
        )


def neural_features(
    settings: NeuralSettings, language: str | None, device: Device
) -> dict[str, CausalLM | TranslationModel]:
    """The features by name. `language` is the hypotheses', unless the settings say otherwise."""
    given = [None if code == "none" else code for code in settings.detokenize] or [language]
    source_language, language = [None, *given][-2:]
    features: dict[str, CausalLM | TranslationModel] = {}
    if settings.causal_lm is not None:
        features["CausalLM"] = CausalLM(
            settings.causal_lm, device, language, precision=settings.precision
        )
    for name, model, prompt, reverse in (
        ("Translation", settings.translation_model, settings.prompt, False),
        ("ReverseTranslation", settings.reverse_model, settings.reverse_prompt, True),
    ):
        if model is not None:
            features[name] = TranslationModel(
                model,
                device,
                language,
                reverse=reverse,
                prompt=prompt,
                codes=settings.codes or None,
                chat=settings.chat,
                source_language=source_language,
                precision=settings.precision,
            )
    return features
