"""The built-in features by name, each with the models that it needs."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from torch import Tensor

from mt_torch.rescore.association import HYPERGEOMETRIC, MUTUAL_INFORMATION, Association
from mt_torch.rescore.batch import Batch
from mt_torch.rescore.bilingual_lm import BilingualLMs
from mt_torch.rescore.consensus import length_posteriors
from mt_torch.rescore.ibm import IBM1, IBM3
from mt_torch.rescore.language_models import ClassLMs, WordLMs
from mt_torch.rescore.model import Model
from mt_torch.rescore.reordering_rules import ReorderingRules
from mt_torch.rescore.sentence_form import SentenceForm


class Feature(NamedTuple):
    """`compute(*models, batch)` gives [H] or [H, columns]."""

    compute: Callable[..., Tensor]
    models: tuple[type[Model], ...] = ()


def _ngram_frequency(batch: Batch) -> Tensor:
    return batch.consensus.mean_shares(0)


def _ngram_posterior(batch: Batch) -> Tensor:
    return batch.consensus.mean_log_shares(slice(1, None))


def _length_posterior(batch: Batch) -> Tensor:
    return length_posteriors(batch.nbest, batch.posteriors[:, 1:])


FEATURES = {
    "IBM1": Feature(partial(IBM1.forward, inverse=False), (IBM1,)),
    "InverseIBM1": Feature(partial(IBM1.forward, inverse=True), (IBM1,)),
    "IBM3": Feature(partial(IBM3.forward, inverse=False), (IBM3,)),
    "InverseIBM3": Feature(partial(IBM3.forward, inverse=True), (IBM3,)),
    "Hypergeometric": Feature(partial(Association.forward, measure=HYPERGEOMETRIC), (Association,)),
    "MutualInformation": Feature(
        partial(Association.forward, measure=MUTUAL_INFORMATION), (Association,)
    ),
    "ReorderingRules": Feature(ReorderingRules.forward, (ReorderingRules, IBM3)),
    "WordLM": Feature(WordLMs.forward, (WordLMs,)),
    "ClassLM": Feature(ClassLMs.forward, (ClassLMs,)),
    "LengthRatio": Feature(SentenceForm.length_ratio, (SentenceForm,)),
    "Question": Feature(SentenceForm.question, (SentenceForm,)),
    "NGramFrequency": Feature(_ngram_frequency),
    "NGramPosterior": Feature(_ngram_posterior),
    "LengthPosterior": Feature(_length_posterior),
    # Beyond the paper:
    "BilingualLM": Feature(BilingualLMs.forward, (BilingualLMs, IBM3)),
    "Length": Feature(lambda batch: batch.target_ids.lengths),
}
MODELS = {model.name: model for feature in FEATURES.values() for model in feature.models}
