"""The features that score the order of a BTG's merges (I2R 2.2)."""

from pathlib import Path
from typing import TYPE_CHECKING

from mt_torch.features.base import Feature
from mt_torch.features.standard import required

if TYPE_CHECKING:
    from mt_torch.maxent.reordering import ReorderingModel


class _MergeFeature(Feature):
    is_fused, decoders, column_order = True, ("btg",), 2


class MaxEntReordering(_MergeFeature):
    """The log probability of each merge's order, summed over straight and over inverted ones."""

    name, width, first_weights = "MaxEntReordering0", 2, [0.5, 0.5]
    file_name = "maxent.safetensors"

    def __init__(self, model: "ReorderingModel", name: str | None = None) -> None:
        super().__init__(name)
        self.model = model

    def save(self, path: Path) -> None:
        self.model.save(path)

    @classmethod
    def load(cls, name: str, path: Path | None) -> Feature:
        from mt_torch.maxent.reordering import ReorderingModel  # Most systems start without it.

        return cls(ReorderingModel.load(required(name, path), "cpu"), name)


class Inversion(_MergeFeature):
    """The number of inverted merges."""

    name = "Inversion0"

    def __init__(self, name: str | None = None, weight: float = -1.0) -> None:
        super().__init__(name)
        self.first_weights = [weight]


class Bracketing(_MergeFeature):
    """The log probability, under the MaxEnt model, that each span of two words or more is one."""

    name, first_weights = "Bracketing0", [0.1]
