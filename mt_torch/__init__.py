"""Statistical machine translation as batched tensor programs."""

from typing import TYPE_CHECKING

from mt_torch.exports import lazy_exports

if TYPE_CHECKING:
    from mt_torch.align.aligner import Aligner as Aligner
    from mt_torch.combine.combiner import Combiner as Combiner
    from mt_torch.errors import InputError as InputError
    from mt_torch.features.base import Feature as Feature
    from mt_torch.lattice.batch import Lattices as Lattices
    from mt_torch.lm.model import NGramModel as NGramModel
    from mt_torch.maxent.reordering import ReorderingModel as ReorderingModel
    from mt_torch.nbest.lists import NBest as NBest
    from mt_torch.phrases.table import PhraseTable as PhraseTable
    from mt_torch.preprocess.punctuation import Punctuator as Punctuator
    from mt_torch.rescore.rescorer import Rescorer as Rescorer
    from mt_torch.system.translator import Translator as Translator
else:
    __getattr__, __dir__ = lazy_exports(__name__)
