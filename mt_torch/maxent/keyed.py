"""A MaxEnt model whose features are int64 keys, one per template and event."""

from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

import torch
from torch import Tensor, nn

from mt_torch.kernels.devices import Device
from mt_torch.maxent.events import Events
from mt_torch.maxent.model import MaxEntModel
from mt_torch.maxent.report import Report, evaluate
from mt_torch.maxent.settings import TrainingSettings
from mt_torch.maxent.sparse import SparseMatrix
from mt_torch.tensors.hashing import HashIndex
from mt_torch.tensors.vocabulary import number_by_first_occurrence


class KeyedExamples(NamedTuple):
    columns: Iterable[Tensor]  # int64 [N] each, read once. No key occurs in two columns.
    labels: Tensor  # [N] int64
    weights: Tensor  # [N] float32
    classes: tuple[str, ...]

    def number(self) -> tuple[Events, Tensor]:
        """The examples as events, and the key of each feature: [F]."""
        keys, ids, width = [], [], 0
        for column in self.columns:
            firsts, numbers = number_by_first_occurrence(column)
            keys.append(column[firsts])
            ids.append(numbers.add_(width))
            width += len(firsts)
        features = SparseMatrix.from_table(torch.stack(ids, 1), width)
        return Events(features, self.labels, self.weights, self.classes), torch.cat(keys)


class KeyedModel(nn.Module):
    keys: Tensor  # [F] int64
    slots: Tensor  # of the keys' HashIndex

    def __init__(self, keys: Tensor, maxent: MaxEntModel) -> None:
        super().__init__()
        self.maxent = maxent
        slots, self._mask = HashIndex.build(keys)
        self.register_buffer("keys", keys)
        self.register_buffer("slots", slots, persistent=False)

    @staticmethod
    def fit(
        examples: KeyedExamples, is_held_out: Tensor, settings: TrainingSettings, device: Device
    ) -> tuple["KeyedModel", Events]:
        """The model, and the held-out events under its feature ids."""
        from mt_torch.maxent.training import train_maxent

        events, keys = examples.number()
        events, held_out, kept = events.split(is_held_out, settings.cutoff)
        return KeyedModel(keys[kept], train_maxent(events, settings, device, held_out)), held_out

    @staticmethod
    def from_state(
        classes: Iterable[str], state: Mapping[str, Tensor], prefix: str
    ) -> "KeyedModel":
        """Rebuild the model that a `state_dict` holds under `prefix`."""
        maxent = MaxEntModel.from_state(tuple(classes), state, f"{prefix}maxent.")
        return KeyedModel(state[f"{prefix}keys"], maxent)

    def features(self, columns: Iterable[Tensor]) -> SparseMatrix:
        """Keys that the model lacks are left out."""
        ids = [HashIndex(self.slots, self._mask).find(column) for column in columns]
        return SparseMatrix.from_table(torch.stack(ids, 1), len(self.keys))

    def events(self, examples: KeyedExamples) -> Events:
        return Events(self.features(examples.columns), *examples[1:])

    def contributions(self, columns: Iterable[Tensor]) -> Tensor:
        """What these keys add to the logits, without the bias: [N, K]."""
        return self.features(columns) @ self.maxent.weight

    def forward(self, columns: Iterable[Tensor]) -> Tensor:
        """The natural log of each class's probability: [N, C]."""
        return self.maxent(self.features(columns))

    def report(self, events: Events, spell: Callable[[int], str]) -> Report:
        return evaluate(self.maxent, events, lambda ids: [spell(int(self.keys[i])) for i in ids])
