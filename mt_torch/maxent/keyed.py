"""A MaxEnt model whose features are int64 keys, one per template and event."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import torch
from torch import Tensor

from mt_torch.kernels.devices import Device
from mt_torch.maxent.model import MaxEntModel, Resizable
from mt_torch.maxent.settings import MaxEntSettings
from mt_torch.maxent.sparse import Events, SparseMatrix
from mt_torch.tensors.hashing import HashIndex
from mt_torch.tensors.vocabulary import number_by_first_occurrence

if TYPE_CHECKING:
    from lightning.pytorch import Trainer


class KeyedExamples(NamedTuple):
    # int64 [N] each, read once. No key occurs in two columns, and a negative one is no feature.
    columns: Iterable[Tensor]
    labels: Tensor  # [N] int64
    weights: Tensor  # [N] float32
    classes: tuple[str, ...]

    def number(self) -> tuple[Events, Tensor]:
        """The examples as events, and the key of each feature: [F]."""
        distinct, ids, width = [], [], 0
        for column in self.columns:
            firsts, numbers = number_by_first_occurrence(column)
            distinct.append(column[firsts])
            ids.append(numbers.add_(width))
            width += len(firsts)
        keys = torch.cat(distinct)
        features = SparseMatrix.from_table(torch.stack(ids, 1), width).keep_columns(keys >= 0)
        return Events(features, self.labels, self.weights, self.classes), keys[keys >= 0]


class KeyedModel(Resizable):
    keys: Tensor  # [F] int64
    slots: Tensor  # of the keys' HashIndex

    def __init__(self, keys: Tensor, maxent: MaxEntModel) -> None:
        super().__init__()
        self.maxent = maxent
        self.register_buffer("keys", keys.clone())
        self._index_keys()

    @staticmethod
    def fit(
        examples: KeyedExamples,
        is_held_out: Tensor,
        settings: MaxEntSettings,
        device: Device,
        trainer: "Trainer | None" = None,
    ) -> tuple["KeyedModel", Events]:
        """The model, and the held-out events under its feature ids."""
        from mt_torch.maxent.module import train_maxent

        events, keys = examples.number()
        events, held_out, kept = events.split(is_held_out, settings.cutoff)
        maxent = train_maxent(events, settings, device, held_out, trainer)
        return KeyedModel(keys[kept], maxent), held_out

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

    @torch.no_grad()
    def contributions(self, columns: Iterable[Tensor]) -> Tensor:
        """What these keys add to the second class's logit, without the bias: [N]."""
        return (self.features(columns) @ self.maxent.weight)[:, 0]

    @torch.no_grad()
    def forward(self, columns: Iterable[Tensor]) -> Tensor:
        """The natural log of each class's probability: [N, C]. `maxent` is differentiable."""
        return self.maxent(self.features(columns))

    def _index_keys(self) -> None:
        slots, self._mask = HashIndex.build(self.keys)
        self.register_buffer("slots", slots, persistent=False)

    def _load_from_state_dict(self, *arguments: Any) -> None:
        super()._load_from_state_dict(*arguments)
        self._index_keys()
