"""Statistical machine translation as batched tensor programs."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from mt_torch.errors import InputError

if TYPE_CHECKING:
    from mt_torch.combine.combiner import Combiner
    from mt_torch.lattice.batch import Lattices
    from mt_torch.lm.model import NGramModel
    from mt_torch.maxent.reordering import ReorderingModel
    from mt_torch.nbest.lists import NBest
    from mt_torch.rescore.rescorer import Rescorer
    from mt_torch.system.translator import Translator

__all__ = [
    "Combiner",
    "InputError",
    "Lattices",
    "NBest",
    "NGramModel",
    "ReorderingModel",
    "Rescorer",
    "Translator",
]

# Imported on first use, so that the command line answers without loading torch.
_MODULES = {
    "Combiner": "combine.combiner",
    "Lattices": "lattice.batch",
    "NBest": "nbest.lists",
    "NGramModel": "lm.model",
    "ReorderingModel": "maxent.reordering",
    "Rescorer": "rescore.rescorer",
    "Translator": "system.translator",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
