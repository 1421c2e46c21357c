"""The MaxEnt model, which is logistic regression over sparse features, and how well it predicts."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from mt_torch.maxent.sparse import Events, SparseMatrix

_STRONGEST = 8


class ClassScores(NamedTuple):
    share: float
    precision: float  # NaN if the class is never predicted
    recall: float  # NaN if it never occurs


@dataclass(frozen=True)
class Report:
    """With rare classes accuracy says little, so a baseline is beside each figure.

    All figures count events by their weights. Log-loss is in nats per event.
    """

    events: int
    log_loss: float
    baseline_log_loss: float  # Of always giving the classes' shares in training.
    accuracy: float
    baseline_accuracy: float  # Of always choosing the majority class in training.
    classes: dict[str, ClassScores]
    strongest: dict[str, list[tuple[str, float]]]  # The features that favour each class most.

    def __str__(self) -> str:
        width = max(12, *map(len, self.classes))
        rows = [
            (f"{self.events:,} examples", ("model", "baseline")),
            ("log-loss", (f"{self.log_loss:.4f}", f"{self.baseline_log_loss:.4f}")),
            ("accuracy", map(_percent, (self.accuracy, self.baseline_accuracy))),
            ("class", ClassScores._fields),
            *((name, map(_percent, scores)) for name, scores in self.classes.items()),
        ]
        lines = [f"{name:{width + 8}}" + "".join(f"{c:>11}" for c in cells) for name, cells in rows]
        for name, features in self.strongest.items():
            lines.append(f"strongest features for {name}")
            lines += [f"{weight:8.3f}  {feature}" for feature, weight in features]
        return "\n".join(lines)


class Resizable(nn.Module):
    """Its `load_state_dict` also takes a model that has another number of features."""

    def _load_from_state_dict(self, state: dict[str, Any], prefix: str, *others: Any) -> None:
        for name, own in [
            *self.named_parameters(recurse=False),
            *self.named_buffers(recurse=False),
        ]:
            given = state.get(prefix + name, own)
            is_by_feature = name in ("keys", "weight") and given.shape[1:] == own.shape[1:]
            if is_by_feature and len(given) != len(own):
                with torch.no_grad():
                    own.set_(torch.empty_like(given).to(own))  # type: ignore[call-overload]
                own.grad = None
        super()._load_from_state_dict(state, prefix, *others)


class MaxEntModel(Resizable):
    """With two classes there is one column of weights, which gives the second class's logit."""

    shares: Tensor  # [C] float32: the classes' shares in training, which make the baseline

    def __init__(
        self, classes: Sequence[str], weight: Tensor, bias: Tensor, shares: Tensor
    ) -> None:
        """It keeps copies of float32 `weight` [F, K] and `bias` [K], which may lie in a file."""
        super().__init__()
        self.classes = tuple(classes)
        self.weight, self.bias = nn.Parameter(weight.clone()), nn.Parameter(bias.clone())
        self.register_buffer("shares", shares.clone())

    @staticmethod
    def from_state(
        classes: Sequence[str], state: Mapping[str, Tensor], prefix: str
    ) -> "MaxEntModel":
        """Rebuild the model that a `state_dict` holds under `prefix`."""
        return MaxEntModel(classes, *(state[prefix + key] for key in ("weight", "bias", "shares")))

    def forward(self, features: SparseMatrix) -> Tensor:
        """The natural log of each class's probability: [N, C]."""
        logits = features.to(self.bias.device) @ self.weight + self.bias
        if logits.shape[1] == 1:
            return functional.logsigmoid(torch.cat([-logits, logits], 1))
        return logits.log_softmax(1)

    def loss(self, events: Events) -> Tensor:
        """The events' weighted mean log-loss."""
        events = events.to(self.bias.device)
        losses = functional.nll_loss(self(events.features), events.labels, reduction="none")
        return (losses * events.weights).sum() / events.weights.sum()

    @torch.no_grad()
    def report(self, events: Events, spell: Callable[[Tensor], Iterable[str]]) -> Report:
        """`spell` names features from their ids."""
        events = events.to(self.bias.device)
        count, weights = len(self.classes), events.weights.double() / events.weights.double().sum()
        log_probabilities = self(events.features)
        losses = functional.nll_loss(log_probabilities, events.labels, reduction="none")
        predictions = log_probabilities.argmax(1)
        shares = torch.bincount(events.labels, weights, count)
        predicted = torch.bincount(predictions, weights, count)
        correct = torch.bincount(predictions, weights * (predictions == events.labels), count)
        scores = torch.stack([shares, correct / predicted, correct / shares], 1).tolist()
        columns = (
            self.weight.T if len(self.bias) > 1 else torch.cat([-self.weight.T, self.weight.T])
        )
        tops = zip(self.classes, *columns.topk(min(_STRONGEST, len(self.weight))), strict=True)
        return Report(
            events=len(events),
            log_loss=float((losses * weights).sum()),
            baseline_log_loss=float(-(shares * self.shares.log()).sum()),
            accuracy=float(correct.sum()),
            baseline_accuracy=float(shares[self.shares.argmax()]),
            classes=dict(zip(self.classes, map(ClassScores._make, scores), strict=True)),
            strongest={
                name: list(zip(spell(ids[top > 0]), top[top > 0].tolist(), strict=True))
                for name, top, ids in tops
            },
        )

    def weight_lines(self, feature_names: Iterable[str]) -> Iterator[str]:
        """One line per weight, the bias first: feature, class and weight between tabs."""
        classes = self.classes[-len(self.bias) :]
        rows = torch.cat([self.bias[None], self.weight]).tolist()
        for feature, row in zip(["<bias>", *feature_names], rows, strict=True):
            for name, weight in zip(classes, row, strict=True):
                yield f"{feature}\t{name}\t{weight:.6g}"

    def extra_repr(self) -> str:
        return f"features={len(self.weight)}, classes={self.classes}"


def _percent(share: float) -> str:
    return "-" if math.isnan(share) else f"{share:.1%}"
