"""Raw text to the tokens that models see, and back."""

from typing import TYPE_CHECKING

from mt_torch.exports import lazy_exports

if TYPE_CHECKING:
    from mt_torch.preprocess.casing import CaptionState as CaptionState
    from mt_torch.preprocess.morphology.files import fit_segmenter as fit_segmenter
    from mt_torch.preprocess.morphology.settings import MorphologySettings as MorphologySettings
    from mt_torch.preprocess.pipeline import TextPipeline as TextPipeline
    from mt_torch.preprocess.pipeline import TextSettings as TextSettings
    from mt_torch.preprocess.punctuation import Punctuator as Punctuator
    from mt_torch.preprocess.punctuation import strip_punctuation as strip_punctuation
    from mt_torch.preprocess.recaser import Recaser as Recaser
else:
    __getattr__, __dir__ = lazy_exports(__name__)
