"""N-gram language models."""

from typing import TYPE_CHECKING

from mt_torch.exports import lazy_exports

if TYPE_CHECKING:
    from mt_torch.lm.classes import cluster_words as cluster_words
    from mt_torch.lm.kneser_ney import estimate_kneser_ney as estimate_kneser_ney
    from mt_torch.lm.mixture import estimate_weights as estimate_weights
    from mt_torch.lm.mixture import mix_models as mix_models
    from mt_torch.lm.model import NGramModel as NGramModel
    from mt_torch.lm.model import Perplexity as Perplexity
    from mt_torch.lm.pieces import NGramLogitsProcessor as NGramLogitsProcessor
    from mt_torch.lm.pieces import PieceLM as PieceLM
    from mt_torch.lm.pieces import fit_on_pieces as fit_on_pieces
    from mt_torch.lm.settings import NGramSettings as NGramSettings
else:
    __getattr__, __dir__ = lazy_exports(__name__)
