"""Minimum error rate training, and the loop around any decoding function."""

from typing import TYPE_CHECKING

from mt_torch.exports import lazy_exports

if TYPE_CHECKING:
    from mt_torch.tune.loop import tune_weights as tune_weights
    from mt_torch.tune.reranking import find_oracle as find_oracle
    from mt_torch.tune.reranking import rerank as rerank
    from mt_torch.tune.reranking import tune_reranker as tune_reranker
    from mt_torch.tune.settings import Objective as Objective
    from mt_torch.tune.settings import RerankingSettings as RerankingSettings
    from mt_torch.tune.settings import TuningSettings as TuningSettings
else:
    __getattr__, __dir__ = lazy_exports(__name__)
