"""BLEU, chrF, TER, NIST and WER, with significance tests."""

from typing import TYPE_CHECKING

from mt_torch.exports import lazy_exports

if TYPE_CHECKING:
    from mt_torch.metrics.report import compare as compare
    from mt_torch.metrics.report import evaluate as evaluate
    from mt_torch.metrics.scoring import make_metric as make_metric
    from mt_torch.metrics.settings import EvaluationSettings as EvaluationSettings
else:
    __getattr__, __dir__ = lazy_exports(__name__)
