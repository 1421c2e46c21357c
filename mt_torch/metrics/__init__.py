"""BLEU statistics as tensors, NIST, reports and significance."""

from typing import TYPE_CHECKING

from mt_torch.exports import lazy_exports

if TYPE_CHECKING:
    from mt_torch.metrics.report import evaluate as evaluate
else:
    __getattr__, __dir__ = lazy_exports(__name__)
