"""The n-best batch, its named features and its file format."""

from typing import TYPE_CHECKING

from mt_torch.exports import lazy_exports

if TYPE_CHECKING:
    from mt_torch.nbest.lists import NBest as NBest
    from mt_torch.nbest.pooling import pool_lists as pool_lists
    from mt_torch.nbest.settings import ListFormat as ListFormat
else:
    __getattr__, __dir__ = lazy_exports(__name__)
