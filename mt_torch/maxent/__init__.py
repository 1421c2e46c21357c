"""One sparse MaxEnt model, its trainer, and the reordering models built on it.

Shapes: N events, F features, C classes, K weight columns (1 for two classes, else C).
"""

from typing import TYPE_CHECKING

from mt_torch.exports import lazy_exports

if TYPE_CHECKING:
    from mt_torch.maxent.classifier import Classifier as Classifier
    from mt_torch.maxent.model import Report as Report
    from mt_torch.maxent.module import EventData as EventData
    from mt_torch.maxent.module import MaxEntModule as MaxEntModule
    from mt_torch.maxent.reordering import ReorderingModel as ReorderingModel
    from mt_torch.maxent.settings import ExampleSettings as ExampleSettings
    from mt_torch.maxent.settings import MaxEntSettings as MaxEntSettings
    from mt_torch.maxent.settings import ReorderingSettings as ReorderingSettings
    from mt_torch.maxent.sparse import Events as Events
else:
    __getattr__, __dir__ = lazy_exports(__name__)
