"""What the decoder is given to translate."""

from typing import NamedTuple

import torch

from mt_torch.kernels.devices import Device
from mt_torch.lattice.batch import Lattices
from mt_torch.syntax.trees import Trees


class Inputs(NamedTuple):
    lattices: Lattices
    trees: Trees | None = None  # of the same sentences, for the BTG variants that use syntax
    is_scored: bool = False  # whether the user gave lattices, whose arc scores must count

    def slice(self, first: int, stop: int) -> "Inputs":
        if stop - first == len(self.lattices):
            return self
        trees = self.trees
        if trees is not None:
            trees = trees.select(torch.arange(first, stop, device=trees.words.device))
        return self._replace(lattices=self.lattices.slice(first, stop), trees=trees)

    def to(self, device: Device) -> "Inputs":
        trees = None if self.trees is None else self.trees.to(device)
        return self._replace(lattices=self.lattices.to(device), trees=trees)
