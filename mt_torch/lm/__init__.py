"""N-gram language models."""

from typing import TYPE_CHECKING

from mt_torch.exports import lazy_exports

if TYPE_CHECKING:
    from mt_torch.lm.kneser_ney import estimate_kneser_ney as estimate_kneser_ney
    from mt_torch.lm.model import NGramModel as NGramModel
else:
    __getattr__, __dir__ = lazy_exports(__name__)
