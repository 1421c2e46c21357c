"""Features that rescore n-best lists from any decoder (section 3 of the I2R paper)."""

from typing import TYPE_CHECKING

from mt_torch.exports import lazy_exports

if TYPE_CHECKING:
    from mt_torch.rescore.causal_lm import CausalLM as CausalLM
    from mt_torch.rescore.rescorer import Rescorer as Rescorer
    from mt_torch.rescore.streaming import score_file as score_file
    from mt_torch.rescore.translation_model import TranslationModel as TranslationModel
else:
    __getattr__, __dir__ = lazy_exports(__name__)
