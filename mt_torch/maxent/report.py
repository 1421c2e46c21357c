"""How well a model predicts. With rare classes accuracy says little, so a baseline is beside it."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import torch

from mt_torch.maxent.events import Events
from mt_torch.maxent.model import MaxEntModel

FeatureNames = Callable[[list[int]], list[str]]
_STRONGEST = 8


class ClassScores(NamedTuple):
    share: float
    precision: float  # NaN if the class is never predicted
    recall: float  # NaN if it never occurs


@dataclass(frozen=True)
class Report:
    """All figures count events by their weights. Log-loss is in nats per event."""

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


def evaluate(model: MaxEntModel, events: Events, names: FeatureNames) -> Report:
    count, weights = len(model.classes), events.weights.double()
    log_probabilities = model(events.features)
    losses = -log_probabilities.gather(1, events.labels[:, None]).squeeze(1)
    predictions = log_probabilities.argmax(1)
    shares = events.class_weights() / weights.sum()
    predicted = torch.bincount(predictions, weights, count) / weights.sum()
    correct = torch.bincount(predictions, weights * (predictions == events.labels), count)
    correct = correct / weights.sum()
    scores = torch.stack([shares, correct / predicted, correct / shares], 1).tolist()
    return Report(
        events=len(events),
        log_loss=float((losses * weights).sum() / weights.sum()),
        baseline_log_loss=float(-(shares * model.shares.log()).sum()),
        accuracy=float(correct.sum()),
        baseline_accuracy=float(shares[model.shares.argmax()]),
        classes=dict(zip(model.classes, map(ClassScores._make, scores), strict=True)),
        strongest=_strongest_features(model, names),
    )


def _strongest_features(model: MaxEntModel, names: FeatureNames) -> dict[str, list]:
    weight = model.weight
    if weight.shape[1] == 1:
        weight = torch.cat([-weight, weight], 1)
    weights, ids = (part.T.tolist() for part in weight.topk(min(_STRONGEST, len(weight)), dim=0))
    return {
        name: [item for item in zip(names(features), values, strict=True) if item[1] > 0]
        for name, features, values in zip(model.classes, ids, weights, strict=True)
    }


def _percent(share: float) -> str:
    return "-" if math.isnan(share) else f"{share:.1%}"
