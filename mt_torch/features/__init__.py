"""The features that score a translation, and the model that weighs them."""

from typing import TYPE_CHECKING

from mt_torch.exports import lazy_exports

if TYPE_CHECKING:
    from mt_torch.features.base import Feature as Feature
    from mt_torch.features.maxent import MaxEntPhraseOrder as MaxEntPhraseOrder
    from mt_torch.features.model import standard_features as standard_features
    from mt_torch.features.phrases import Phrases as Phrases
    from mt_torch.features.standard import LanguageModel as LanguageModel
    from mt_torch.features.standard import TranslationModel as TranslationModel
else:
    __getattr__, __dir__ = lazy_exports(__name__)
