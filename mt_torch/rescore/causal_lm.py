"""A Hugging Face causal language model as a feature."""

from collections.abc import Sequence

import torch
from torch import Tensor

from mt_torch.kernels.devices import CPU, Device
from mt_torch.rescore.pretrained import ModelSource, Pretrained, as_ordinary_text
from mt_torch.rescore.settings import Precision
from mt_torch.rescore.shared_prefixes import Example

_LONGEST_PIECE = 2048  # for a model that names no limit


class CausalLM(Pretrained):
    """The natural log probability of each hypothesis and of the line break after it.

    Use it as `rescorer.add_feature("CausalLM", CausalLM("distilbert/distilgpt2"))`.
    """

    def __init__(
        self,
        name: ModelSource,
        device: Device = "auto",
        language: str | None = None,
        *,
        precision: Precision = "float32",
    ) -> None:
        """`name` is on the Hub, a folder, or a loaded `(model, tokenizer)`.

        With `language`, the hypotheses are tokens, and become ordinary text first.
        """
        super().__init__(name, device, precision, causal_only=True)
        self.language, self._start = language, self.start_token

    def __call__(self, sources: Sequence[str], hypotheses: Sequence[str]) -> Tensor:
        """float32 [H]. A text longer than the model's context is scored in pieces."""
        lines = [f"{line}\n" for line in as_ordinary_text(hypotheses, self.language)]
        size = self.context or _LONGEST_PIECE
        pieces, owners, lists = [], [], []
        for number, (source, ids) in enumerate(zip(sources, self.encode(lines), strict=True)):
            for first in range(0, len(ids), size):
                pieces.append(Example((), (self._start, *ids)[first : first + size + 1]))
                owners.append(number)
                lists.append(source)
        totals = torch.zeros(len(lines), dtype=torch.float64, device=CPU)
        places = torch.tensor(owners, dtype=torch.int64, device=CPU)
        return totals.index_add_(0, places, self.scorer(pieces, lists)).float()
