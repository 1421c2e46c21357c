"""Decoding: translation options, the search, and k-best extraction."""

from typing import TYPE_CHECKING

from mt_torch.exports import lazy_exports

if TYPE_CHECKING:
    from mt_torch.decode.settings import SearchSettings as SearchSettings
else:
    __getattr__, __dir__ = lazy_exports(__name__)
