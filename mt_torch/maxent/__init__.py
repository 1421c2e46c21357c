"""One sparse MaxEnt model, its trainer, and the BTG reordering models built on it.

Shapes: N events, F features, C classes, K weight columns (1 for two classes, else C).
"""

from typing import TYPE_CHECKING

from mt_torch.exports import lazy_exports

if TYPE_CHECKING:
    from mt_torch.maxent.reordering import ReorderingModel as ReorderingModel
else:
    __getattr__, __dir__ = lazy_exports(__name__)
