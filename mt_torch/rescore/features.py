"""The built-in features by name, each with the models that it needs."""

import logging
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor, nn

from mt_torch.align.aligner import Aligner
from mt_torch.align.settings import AlignerSettings
from mt_torch.corpus.parallel import ParallelCorpus, filter_lengths
from mt_torch.errors import InputError
from mt_torch.lm.kneser_ney import estimate_kneser_ney
from mt_torch.lm.model import NGramModel
from mt_torch.neural.settings import NetworkSettings
from mt_torch.preprocess.pipeline import TextPipeline
from mt_torch.rescore.batch import ListBatch, Vocabularies, text_settings
from mt_torch.rescore.consensus import length_posteriors
from mt_torch.rescore.language_models import BackwardLMs, BilingualLMs, ClassLMs, WordLMs
from mt_torch.rescore.maxent import MaxEntOrder
from mt_torch.rescore.model import Model, TrainingPairs
from mt_torch.rescore.neural import NeuralModel
from mt_torch.rescore.reordering_rules import ReorderingRules
from mt_torch.rescore.sentence_form import SentenceForm
from mt_torch.rescore.settings import RescorerSettings
from mt_torch.rescore.word_translation import (
    HYPERGEOMETRIC,
    IBM1,
    IBM3,
    MUTUAL_INFORMATION,
    Association,
)
from mt_torch.tensors.text import Text
from mt_torch.tensors.vocabulary import Vocabulary

logger = logging.getLogger(__name__)


class ListFeature(NamedTuple):
    """`compute(*models, batch)` gives [H] or [H, columns]. An optional model may be None."""

    compute: Callable[..., Tensor]
    models: tuple[type[Model], ...] = ()
    optional: tuple[type[Model], ...] = ()


def _ngram_frequency(batch: ListBatch) -> Tensor:
    return batch.consensus.mean_shares(0)


def _ngram_posterior(batch: ListBatch) -> Tensor:
    return batch.consensus.mean_log_shares(slice(1, None))


def _length_posterior(batch: ListBatch) -> Tensor:
    return length_posteriors(batch.nbest, batch.posteriors[:, 1:])


FEATURES = {
    "IBM1": ListFeature(partial(IBM1.forward, inverse=False), (IBM1,)),
    "InverseIBM1": ListFeature(partial(IBM1.forward, inverse=True), (IBM1,)),
    "IBM3": ListFeature(partial(IBM3.forward, inverse=False), (IBM3,)),
    "InverseIBM3": ListFeature(partial(IBM3.forward, inverse=True), (IBM3,)),
    "Hypergeometric": ListFeature(
        partial(Association.forward, measure=HYPERGEOMETRIC), (Association,)
    ),
    "MutualInformation": ListFeature(
        partial(Association.forward, measure=MUTUAL_INFORMATION), (Association,)
    ),
    "ReorderingRules": ListFeature(ReorderingRules.forward, (ReorderingRules, IBM3)),
    "WordLM": ListFeature(WordLMs.forward, (WordLMs,)),
    "ClassLM": ListFeature(ClassLMs.forward, (ClassLMs,)),
    "LengthRatio": ListFeature(SentenceForm.length_ratio, (SentenceForm,)),
    "Question": ListFeature(SentenceForm.question, (SentenceForm,)),
    "NGramFrequency": ListFeature(_ngram_frequency),
    "NGramPosterior": ListFeature(_ngram_posterior),
    "LengthPosterior": ListFeature(_length_posterior),
    # Beyond the paper:
    "BilingualLM": ListFeature(BilingualLMs.forward, (BilingualLMs,), (IBM3,)),
    "MaxEntOrder": ListFeature(MaxEntOrder.forward, (MaxEntOrder,), (IBM3,)),
    "BackwardLM": ListFeature(BackwardLMs.forward, (BackwardLMs,)),  # only in a second pass
    "Neural": ListFeature(NeuralModel.forward, (NeuralModel,)),
    "Length": ListFeature(lambda batch: batch.target_ids.lengths),
}
MODELS = {model.name: model for feature in FEATURES.values() for model in feature.models}


def compute_features(
    models: Mapping[str, nn.Module], names: Iterable[str], batch: ListBatch
) -> dict[str, Tensor]:
    """The float32 columns [H, columns] of each named feature."""
    columns = {}
    for name in names:
        compute, needed, optional = FEATURES[name]
        given = *(models[each.name] for each in needed), *(models.get(o.name) for o in optional)
        values = compute(*given, batch).float()
        columns[name] = values[:, None] if values.dim() == 1 else values
    return columns


def train_models(
    corpus: ParallelCorpus | None,
    settings: RescorerSettings,
    ready: Sequence[NGramModel],
    device: torch.device,
) -> tuple[Vocabularies, list[Model]]:
    pipelines = [TextPipeline(side) for side in text_settings(settings)]
    if corpus is None:
        if not ready:
            raise InputError("rescoring needs a parallel corpus, or a ready language model")
        vocabularies = Vocabulary.from_words([]), ready[0].vocabulary
        return vocabularies, [WordLMs(vocabularies, {}, ready)]
    aligner_settings = AlignerSettings(max_length=settings.max_length)
    source, target = (
        Text.from_lines(pipeline.encode(lines)).to(device)
        for pipeline, lines in zip(pipelines, (corpus.source, corpus.target), strict=True)
    )
    lengths = filter_lengths(source, target, settings.max_length)
    if not lengths.keep.any():
        raise InputError(f"there is nothing to train on. {lengths}")
    logger.info("%s", lengths)

    logger.info("Training the language models.")
    own = estimate_kneser_ney(target, settings.lm_order, strip_markers=True)
    vocabularies = source.vocabulary, target.vocabulary
    class_lms = ClassLMs.fit(vocabularies, target, settings.classes, settings.class_lm_order)
    logger.info("Training the translation models.")
    kept = lengths.keep.nonzero().squeeze(1)
    sides = source.select(kept), target.select(kept)
    aligned = TrainingPairs(*sides, *Aligner.fit_with_posteriors(*sides, aligner_settings))
    ibm3 = IBM3.fit(aligned)
    return vocabularies, [
        WordLMs(vocabularies, {}, [own, *ready]),
        class_lms,
        IBM1.fit(*sides),
        ibm3,
        Association.fit(aligned),
        ReorderingRules.fit(aligned),
        SentenceForm.fit(*sides),
        BilingualLMs.fit(*sides, *ibm3.positions(*sides)),
        *([MaxEntOrder.fit(aligned)] if settings.maxent else []),
        *([_train_neural(aligned, settings.network)] if settings.neural else []),
    ]


def _train_neural(corpus: TrainingPairs, settings: NetworkSettings) -> NeuralModel:
    from mt_torch.neural.training import Pairs, train_network  # Scoring needs no Lightning.

    pairs = Pairs(corpus.source, corpus.target, corpus.posteriors.links())
    return NeuralModel(train_network(*pairs.hold_out(), settings, corpus.source.device))
