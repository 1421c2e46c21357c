"""The MaxEnt model: multinomial logistic regression over sparse features."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from mt_torch.maxent.sparse import SparseMatrix


class MaxEntModel(nn.Module):
    """With two classes there is one column of weights, which gives the second class's logit."""

    weight: Tensor  # [F, K] float32
    bias: Tensor  # [K] float32
    shares: Tensor  # [C] float32: the classes' shares in training, which make the baseline

    def __init__(
        self, classes: Sequence[str], weight: Tensor, bias: Tensor, shares: Tensor
    ) -> None:
        super().__init__()
        self.classes = tuple(classes)
        self.register_buffer("weight", weight)
        self.register_buffer("bias", bias)
        self.register_buffer("shares", shares)

    @staticmethod
    def from_state(
        classes: Sequence[str], state: Mapping[str, Tensor], prefix: str
    ) -> "MaxEntModel":
        """Rebuild the model that a `state_dict` holds under `prefix`."""
        return MaxEntModel(classes, *(state[prefix + key] for key in ("weight", "bias", "shares")))

    def logits(self, features: SparseMatrix) -> Tensor:
        """[N, K]."""
        return features @ self.weight + self.bias

    def forward(self, features: SparseMatrix) -> Tensor:
        """The natural log of each class's probability: [N, C]."""
        logits = self.logits(features)
        if logits.shape[1] == 1:
            return functional.logsigmoid(torch.cat([-logits, logits], 1))
        return logits.log_softmax(1)

    def weight_lines(self, feature_names: Iterable[str]) -> Iterator[str]:
        """One line per weight, the bias first: feature, class and weight between tabs."""
        classes = self.classes[-len(self.bias) :]
        rows = torch.cat([self.bias[None], self.weight]).tolist()
        for feature, row in zip(["<bias>", *feature_names], rows, strict=True):
            for name, weight in zip(classes, row, strict=True):
                yield f"{feature}\t{name}\t{weight:.6g}"

    def extra_repr(self) -> str:
        return f"features={len(self.weight)}, classes={self.classes}"
