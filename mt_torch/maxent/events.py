"""Labelled, weighted examples: what the trainer reads."""

from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor

from mt_torch.kernels.devices import Device
from mt_torch.maxent.sparse import SparseMatrix
from mt_torch.tensors.hashing import ABSENT


@dataclass(frozen=True)
class Events:
    features: SparseMatrix  # [N, F]
    labels: Tensor  # [N] int64 positions in `classes`
    weights: Tensor  # [N] float32: how often each event counts
    classes: tuple[str, ...]

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def device(self) -> torch.device:
        return self.labels.device

    @cached_property
    def signs(self) -> Tensor:
        """For two classes, 1 for the first and -1 for the second: float32 [N]."""
        return 1 - 2 * self.labels.float()

    def to(self, device: Device) -> "Events":
        if torch.device(device) == self.device:
            return self  # With what it has cached.
        moved = self.features.to(device), self.labels.to(device), self.weights.to(device)
        return Events(*moved, self.classes)

    def select(self, rows: Tensor) -> "Events":
        chosen = self.features.select(rows), self.labels[rows], self.weights[rows]
        return Events(*chosen, self.classes)

    def class_weights(self) -> Tensor:
        """The total weight of each class: float64 [C]."""
        return torch.bincount(self.labels, self.weights.double(), len(self.classes))

    def split(self, is_held_out: Tensor, cutoff: int) -> tuple["Events", "Events", Tensor]:
        """Training events, held-out events, and the old ids of the features that both now have.

        A feature is kept if the training events have it at least `cutoff` times.
        """
        held_out = self.select(is_held_out.nonzero().squeeze(1))
        training = self.select((~is_held_out).nonzero().squeeze(1)) if len(held_out) else self
        is_kept = training.features.column_counts() >= cutoff
        kept = is_kept.nonzero().squeeze(1)
        if len(kept) < len(is_kept):
            new_ids = torch.where(is_kept, is_kept.cumsum(0) - 1, ABSENT).int()
            training, held_out = (
                replace(part, features=part.features.renumber(new_ids, len(kept)))
                for part in (training, held_out)
            )
        return training, held_out, kept


def hold_out(numbers: Tensor, share: float) -> Tensor:
    """Pick `share` of the sentence or event numbers, evenly spread and never the first."""
    return ((numbers + 1).double() * share).floor() > (numbers.double() * share).floor()
