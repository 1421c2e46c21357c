"""Whole translation systems: using, training, storing, and exchanging them with Moses."""

from typing import TYPE_CHECKING

from mt_torch.exports import lazy_exports

if TYPE_CHECKING:
    from mt_torch.system.extension import add_phrase_score as add_phrase_score
    from mt_torch.system.moses_export import export_moses as export_moses
    from mt_torch.system.moses_import import import_moses as import_moses
    from mt_torch.system.settings import TrainingSettings as TrainingSettings
    from mt_torch.system.training import train_system as train_system
    from mt_torch.system.translator import Translator as Translator
    from mt_torch.system.tuning import tune_on_lattices as tune_on_lattices
    from mt_torch.system.tuning import tune_system as tune_system
else:
    __getattr__, __dir__ = lazy_exports(__name__)
