"""Choosing out-of-domain data: by its closeness to a domain, and as parallel fragments."""

from typing import TYPE_CHECKING

from mt_torch.exports import lazy_exports

if TYPE_CHECKING:
    from mt_torch.select.fragments import extract_fragments as extract_fragments
    from mt_torch.select.pool import Pool as Pool
    from mt_torch.select.scoring import rank_pool as rank_pool
    from mt_torch.select.settings import Cut as Cut
    from mt_torch.select.settings import RankingSettings as RankingSettings
else:
    __getattr__, __dir__ = lazy_exports(__name__)
