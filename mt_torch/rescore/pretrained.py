"""Loads Hugging Face models for scoring, and refuses those whose scores would mean nothing."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy
from functools import cached_property
from os import PathLike
from typing import Any

import torch
from safetensors import SafetensorError
from torch import nn

from mt_torch.errors import InputError, StrPath, require_extra
from mt_torch.kernels.devices import Device, choose_device
from mt_torch.preprocess.casing import capitalize_sentences
from mt_torch.preprocess.detokenizer import detokenize
from mt_torch.rescore.settings import Precision
from mt_torch.rescore.shared_prefixes import PrefixScorer

# A name on the Hub, a folder, or a loaded transformers model with its tokenizer.
ModelSource = StrPath | tuple[nn.Module, Any]


class Pretrained:
    """A model and its tokenizer. One that was given loaded keeps its device and precision."""

    def __init__(
        self, model: ModelSource, device: Device, precision: Precision, causal_only: bool
    ) -> None:
        require_extra("neural")
        self._role = "a causal LM" if causal_only else "a translation model"
        self.model: Any
        if isinstance(model, str | PathLike):
            self.name, chosen = str(model), choose_device(device)
            with self._refusing():
                self.model, self.tokenizer = _load(self.name, precision, causal_only)
            self.model.to(chosen)
        elif isinstance(model, tuple | list) and len(model) == 2:
            # The copy can take its own language codes.
            self.model, self.tokenizer = model[0], deepcopy(model[1])
            self.name = self.model.name_or_path or type(self.model).__name__
        else:
            raise InputError("give a model's name or folder, or the pair (model, tokenizer)")
        with self._refusing():
            _check_kind(self.model.config, causal_only)
            if len(self.tokenizer) <= len(self.tokenizer.all_special_ids) + 1:
                raise InputError("its tokenizer's files are missing")
            self.scorer = PrefixScorer(self.model)
        config = self.model.config.get_text_config(decoder=True)
        positions = getattr(config, "max_position_embeddings", None)
        # The most tokens that it reads, or None. RoBERTa's family cannot use all its positions.
        self.context: int | None = positions and min(positions, self.tokenizer.model_max_length)

    @property
    def start_token(self) -> int:
        """What comes before a text of a causal LM."""
        for token in self.tokenizer.bos_token_id, self.tokenizer.eos_token_id:
            if token is not None:
                return token
        raise InputError("has no token that starts or ends a text; is it a causal LM?", self.name)

    def encode(
        self, lines: Sequence[str], as_target: bool = False, special_tokens: bool = False
    ) -> list[tuple[int, ...]]:
        """The ids of each line. A target is what an encoder-decoder writes."""
        distinct = list(dict.fromkeys(lines))
        if not distinct:
            return []
        tokenize = self._target_tokenizer if as_target else self.tokenizer
        rows = tokenize(distinct, add_special_tokens=special_tokens, verbose=False).input_ids
        ids = dict(zip(distinct, map(tuple, rows), strict=True))
        return [ids[line] for line in lines]

    @cached_property
    def _target_tokenizer(self) -> Callable[..., Any]:
        if self.model.config.model_type != "fsmt":
            return lambda lines, **options: self.tokenizer(text_target=lines, **options)
        turned = deepcopy(self.tokenizer)  # FSMT's reads any text as a source.
        turned.src_lang = turned.tgt_lang
        turned.encoder = {piece: token for token, piece in turned.decoder.items()}
        return turned

    @contextmanager
    def _refusing(self) -> Iterator[None]:
        try:
            yield
        except (OSError, ValueError, ImportError, SafetensorError) as error:
            cause = str(error).strip().split("\n")[0]
            raise InputError(f"cannot be loaded as {self._role} ({cause})", self.name) from error


def as_ordinary_text(lines: Sequence[str], language: str | None) -> list[str]:
    """Join tokens and capitalize sentences as `language` does. None leaves the lines alone."""
    if language is None:
        return list(lines)
    distinct = list(dict.fromkeys(lines))
    written = detokenize(capitalize_sentences(distinct, language), language)
    return list(map(dict(zip(distinct, written, strict=True)).__getitem__, lines))


def _check_kind(config: Any, causal_only: bool) -> None:
    if causal_only and config.is_encoder_decoder:
        raise InputError("it is an encoder-decoder; score with it as a translation model")


def _load(name: str, precision: Precision, causal_only: bool) -> tuple[Any, Any]:
    """No pickle is opened, and no code of the model's runs."""
    from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForSeq2SeqLM, AutoTokenizer

    config = AutoConfig.from_pretrained(name, trust_remote_code=False)
    _check_kind(config, causal_only)
    loader: Any = AutoModelForSeq2SeqLM if config.is_encoder_decoder else AutoModelForCausalLM
    model, report = loader.from_pretrained(
        name,
        use_safetensors=True,
        trust_remote_code=False,
        dtype=getattr(torch, precision),
        ignore_mismatched_sizes=True,
        output_loading_info=True,
    )
    misshapen = (key if isinstance(key, str) else key[0] for key in report["mismatched_keys"])
    if random := sorted({*report["missing_keys"], *misshapen}):
        raise InputError(
            f"{len(random)} of its weights are missing or misshapen, as {random[0]} is"
        )
    return model, AutoTokenizer.from_pretrained(name, trust_remote_code=False)
