"""A Hugging Face causal language model as a feature."""

from collections.abc import Iterator
from typing import Any

import torch
from safetensors import SafetensorError
from torch import Tensor
from torch.nn.functional import cross_entropy
from torch.nn.utils.rnn import pad_sequence

from mt_torch.errors import InputError, StrPath, require_extra
from mt_torch.kernels.devices import CPU, Device, batch_bytes, choose_device
from mt_torch.preprocess.casing import capitalize_sentences
from mt_torch.preprocess.detokenizer import detokenize
from mt_torch.tensors.batching import in_halves

_CPU_LOGIT_BYTES = 1 << 27
_IGNORED = -100


class CausalLM:
    """The natural log probability of each hypothesis and of the line break after it.

    Use it as `rescorer.add_feature("CausalLM", CausalLM("distilbert/distilgpt2"))`.
    """

    def __init__(self, name: StrPath, device: Device = "auto", language: str | None = None) -> None:
        """`name` is on the Hub, or a folder. With `language`, tokens become ordinary text first."""
        self.device, self.language = choose_device(device), language
        self.tokenizer, self.model = _load(str(name), self.device)
        start = self.tokenizer.bos_token_id
        self.start = self.tokenizer.eos_token_id if start is None else start
        if self.start is None:
            raise InputError("has no token that starts or ends a text; is it a causal LM?", name)
        config = self.model.config.get_text_config()
        self.context = getattr(config, "max_position_embeddings", None) or 2048
        self.batch_tokens = batch_bytes(self.device, _CPU_LOGIT_BYTES) // (8 * config.vocab_size)

    def __call__(self, sources: list[str], hypotheses: list[str]) -> Tensor:
        """float32 [H]. A text longer than the model's context is scored in pieces."""
        distinct = {line: number for number, line in enumerate(dict.fromkeys(hypotheses))}
        lines = list(distinct)
        if not lines:
            return torch.zeros(0, device=CPU)
        if self.language is not None:
            lines = detokenize(capitalize_sentences(lines, self.language), self.language)
        encoded = self.tokenizer(
            [f"{line}\n" for line in lines], add_special_tokens=False, verbose=False
        )
        pieces = [
            (number, [self.start, *ids][first : first + self.context + 1])
            for number, ids in enumerate(encoded["input_ids"])
            for first in range(0, len(ids), self.context)
        ]
        totals = torch.zeros(len(lines), device=self.device)
        for batch in self._batches(sorted(pieces, key=lambda piece: len(piece[1]))):
            numbers, rows = zip(*batch, strict=True)
            totals.index_add_(0, torch.tensor(numbers, device=self.device), self._score(rows))
        return totals.cpu()[[distinct[line] for line in hypotheses]]

    def _batches(
        self, pieces: list[tuple[int, list[int]]]
    ) -> Iterator[list[tuple[int, list[int]]]]:
        """Take from the end, where the longest are."""
        while pieces:
            size = max(1, self.batch_tokens // len(pieces[-1][1]))
            yield pieces[-size:]
            del pieces[-size:]

    def _score(self, rows: tuple[list[int], ...]) -> Tensor:
        return torch.cat(in_halves(lambda first, stop: self._run(rows[first:stop]), 0, len(rows)))

    @torch.no_grad()
    def _run(self, rows: tuple[list[int], ...]) -> Tensor:
        """Padding comes last, where no real token attends to it."""
        tensors = [torch.tensor(row, device=CPU) for row in rows]
        ids = pad_sequence(tensors, batch_first=True, padding_value=_IGNORED).to(self.device)
        inputs, expected = ids[:, :-1].clamp(min=0), ids[:, 1:]
        logits = self.model(inputs, attention_mask=torch.ones_like(inputs), use_cache=False).logits
        losses = cross_entropy(logits.flatten(0, 1).float(), expected.flatten(), reduction="none")
        return -losses.view(expected.shape).sum(1)


def _load(name: str, device: torch.device) -> tuple[Any, Any]:
    require_extra("neural")
    from transformers import AutoModelForCausalLM, AutoTokenizer

    try:
        tokenizer = AutoTokenizer.from_pretrained(name, trust_remote_code=False)
        model: Any = AutoModelForCausalLM.from_pretrained(
            name,
            use_safetensors=True,
            trust_remote_code=False,
            dtype=torch.float32 if device == CPU else "auto",
        )
    except (OSError, ValueError, SafetensorError) as error:
        cause = str(error).split("\n")[0]
        raise InputError(f"cannot be loaded as a causal LM ({cause})", name) from error
    return tokenizer, model.to(device).eval()
