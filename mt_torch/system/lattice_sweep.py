"""The FBK paper's way to tune a system whose input is a segmentation lattice (section 1.3)."""

import logging
from dataclasses import replace
from typing import TYPE_CHECKING

from mt_torch.corpus.parallel import ParallelCorpus
from mt_torch.features.standard import InputFeature
from mt_torch.metrics.scoring import make_metric
from mt_torch.nbest.features import Weights
from mt_torch.system.tuning import tune_system
from mt_torch.tune.settings import TuningSettings

if TYPE_CHECKING:
    from mt_torch.system.translator import Translator

logger = logging.getLogger(__name__)

# The sizes of the other weights add up to 1. Of equally good values, the earlier one wins.
SWEPT_WEIGHTS = (0.0, 0.05, -0.05, 0.1, -0.1, 0.2, 0.3, 0.5, 1.0)


def tune_by_sweep(
    translator: "Translator", dev: ParallelCorpus, settings: TuningSettings
) -> tuple[Weights, float]:
    """Tune on the most segmented scheme alone, then decode the lattices under each lattice weight.

    Returns the best weights and their BLEU, and leaves the translator with them.
    """
    source = translator.source
    assert source is not None and source.morphology is not None
    finest = replace(source.morphology, schemes=source.morphology.schemes[-1:], approximate=False)
    single = translator.replace(source=replace(source, morphology=finest))
    single.weights = {InputFeature.name: [0.0]}
    translator.weights = tune_system(single, dev, settings).weights

    scores = sweep_lattice_weight(translator, dev)
    best = max(scores, key=scores.__getitem__)
    translator.weights = {InputFeature.name: [best]}
    return translator.weights, scores[best]


def sweep_lattice_weight(translator: "Translator", dev: ParallelCorpus) -> dict[float, float]:
    """BLEU over the model's tokens under each weight, of which the translator keeps the last."""
    assert translator.target is not None
    chunks = list(translator.chunks(dev.source))
    references = [translator.target.encode(lines) for lines in dev.references]
    bleu, scores = make_metric("bleu", references, "none", device=translator.device), {}
    for weight in SWEPT_WEIGHTS:
        translator.weights = {InputFeature.name: [weight]}
        lines = [line for chunk in chunks for line in translator.decode(chunk.inputs)]
        scores[weight] = bleu.corpus_score(lines)
        logger.info("Lattice weight %g: BLEU %.2f.", weight, scores[weight])
    return scores
