"""Batches of word lattices, the decoder's one input type."""

from typing import TYPE_CHECKING

from mt_torch.exports import lazy_exports

if TYPE_CHECKING:
    from mt_torch.lattice.batch import Lattices as Lattices
else:
    __getattr__, __dir__ = lazy_exports(__name__)
