"""Word alignment: IBM model 1, HMMs trained to agree, and symmetrization."""

from typing import TYPE_CHECKING

from mt_torch.exports import lazy_exports

if TYPE_CHECKING:
    from mt_torch.align.aligner import Aligner as Aligner
    from mt_torch.align.ibm1 import train_ibm1 as train_ibm1
    from mt_torch.align.links import read_links as read_links
    from mt_torch.align.links import write_links as write_links
    from mt_torch.align.settings import AlignerSettings as AlignerSettings
    from mt_torch.align.symmetrize import LinkPosteriors as LinkPosteriors
    from mt_torch.align.table import TranslationTable as TranslationTable
else:
    __getattr__, __dir__ = lazy_exports(__name__)
