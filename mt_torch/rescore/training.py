"""From a parallel corpus, or from ready language models, to the rescoring models."""

import logging
from collections.abc import Sequence

import torch

from mt_torch.align.aligner import Aligner
from mt_torch.align.settings import AlignerSettings
from mt_torch.corpus.filtering import filter_lengths
from mt_torch.corpus.parallel import ParallelCorpus
from mt_torch.errors import InputError
from mt_torch.lm.kneser_ney import estimate_kneser_ney
from mt_torch.lm.model import NGramModel
from mt_torch.preprocess.pipeline import TextPipeline
from mt_torch.rescore.association import Association
from mt_torch.rescore.batch import Vocabularies
from mt_torch.rescore.bilingual_lm import BilingualLMs
from mt_torch.rescore.encoding import text_settings
from mt_torch.rescore.ibm import IBM1, IBM3
from mt_torch.rescore.language_models import ClassLMs, WordLMs
from mt_torch.rescore.model import Model, TrainingPairs
from mt_torch.rescore.reordering_rules import ReorderingRules
from mt_torch.rescore.sentence_form import SentenceForm
from mt_torch.rescore.settings import RescorerSettings
from mt_torch.tensors.text import Text
from mt_torch.tensors.vocabulary import Vocabulary

logger = logging.getLogger(__name__)


def train_models(
    corpus: ParallelCorpus | None,
    settings: RescorerSettings,
    ready: Sequence[NGramModel],
    device: torch.device,
) -> tuple[Vocabularies, list[Model]]:
    pipelines = [TextPipeline(side) for side in text_settings(settings)]
    if corpus is None:
        if not ready:
            raise InputError("rescoring needs a parallel corpus, or a ready language model (--lm)")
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
        IBM1.fit(aligned),
        ibm3,
        Association.fit(aligned),
        ReorderingRules.fit(aligned),
        SentenceForm.fit(aligned),
        BilingualLMs.fit(aligned, ibm3),
    ]
