"""Phrase tables: storage, look-up, extraction and scoring."""

from typing import TYPE_CHECKING

from mt_torch.exports import lazy_exports

if TYPE_CHECKING:
    from mt_torch.phrases.moses_format import read_moses_table as read_moses_table
    from mt_torch.phrases.moses_format import write_moses_table as write_moses_table
    from mt_torch.phrases.scoring import build_phrase_table as build_phrase_table
    from mt_torch.phrases.settings import PhraseSettings as PhraseSettings
    from mt_torch.phrases.table import PhraseTable as PhraseTable
else:
    __getattr__, __dir__ = lazy_exports(__name__)
