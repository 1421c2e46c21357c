"""Tunes a loaded system's weights on a dev set."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import torch

from mt_torch.corpus.parallel import ParallelCorpus
from mt_torch.decode.settings import ListSettings
from mt_torch.errors import InputError, StrPath
from mt_torch.features.standard import InputFeature
from mt_torch.lattice.batch import Lattices
from mt_torch.metrics.scoring import make_metric
from mt_torch.nbest.features import Layout, Weights, named_weights
from mt_torch.nbest.lists import NBest
from mt_torch.preprocess.words import join_characters
from mt_torch.syntax.trees import Trees
from mt_torch.system.inputs import Chunk
from mt_torch.system.second_pass import PROPOSALS
from mt_torch.tensors.text import Text
from mt_torch.tune.expected_bleu import maximize_expected_bleu, typical_gap
from mt_torch.tune.loop import TuningResult, tune_weights
from mt_torch.tune.pool import HypothesisPool
from mt_torch.tune.settings import RerankingSettings, TuningSettings

if TYPE_CHECKING:
    from mt_torch.system.translator import Translator

logger = logging.getLogger(__name__)

LIST_SIZE = 100
_REGULARIZATION = 8.0
_LEAST_SEARCH_WEIGHT = 0.05  # of the one that it starts from
_DEFAULTS = TuningSettings()
# The sizes of the other weights add up to 1. Of equally good values, the earlier one wins.
SWEPT_WEIGHTS = (0.0, 0.05, -0.05, 0.1, -0.1, 0.2, 0.3, 0.5, 1.0)


def tune_system(
    translator: "Translator",
    dev: ParallelCorpus,
    settings: TuningSettings = _DEFAULTS,
    trees: Trees | StrPath | None = None,
) -> TuningResult:
    """Leave the translator with the best weights found, which are judged on its own tokens."""
    if not any(line.strip() for line in dev.source):
        raise InputError("the dev set is empty")
    chunks = list(translator.chunks(dev.source, LIST_SIZE, trees))
    return _tune(translator, chunks, dev.references, settings)


def tune_on_lattices(
    translator: "Translator",
    lattices: Lattices,
    references: Sequence[Sequence[str]],
    settings: TuningSettings = _DEFAULTS,
) -> TuningResult:
    """Like `tune_system`, with one list of lines per reference set. Arc scores gain a weight."""
    if len(lattices.words) == 0:
        raise InputError("the dev set is empty")
    if not references:
        raise InputError("tuning needs at least one reference for each lattice")
    for number, lines in enumerate(references, 1):
        if len(lines) != len(lattices):
            raise InputError(
                f"there are {len(lattices):,} lattices, but reference {number} has "
                f"{len(lines):,} lines; it needs one line per lattice"
            )
    chunks = list(translator.chunks(lattices, LIST_SIZE))
    translator.use_arc_scores()
    return _tune(translator, chunks, references, settings)


def _tune(
    translator: "Translator",
    chunks: list[Chunk],
    raw_references: Sequence[Sequence[str]],
    settings: TuningSettings,
) -> TuningResult:
    target = translator.target
    references = [target.encode(lines) if target else lines for lines in raw_references]
    # Characters are judged as the words that they spell, except by BLEU, which needs four tokens.
    joins = target and target.settings.tokenizer == "characters" and settings.metric != "bleu"
    if joins:
        references = list(map(join_characters, references))

    def decode(system: "Translator", size: int) -> NBest:
        lists = ListSettings(size)
        nbest = NBest.concatenate([system.decode_lists(chunk.inputs, lists) for chunk in chunks])
        if joins:
            words = Text.from_lines(join_characters(nbest.hypotheses.lines()))
            return replace(nbest, hypotheses=words.to(nbest.device))
        return nbest

    def search_under(weights: Weights) -> NBest:
        search.weights = weights
        return decode(search, LIST_SIZE)

    search, second = translator.replace(second_pass=None), translator.second_pass
    frozen = [name for name in settings.frozen if not (second and name in second.layout)]
    result = tune_weights(search_under, search.weights, references, settings.updated(frozen=frozen))
    if second:
        untuned = translator.replace()
        free = {name: width for name, width in second.layout.items() if name not in settings.frozen}
        untuned.weights = result.weights | {name: [0.0] * width for name, width in free.items()}
        nbest = decode(untuned, second.size + PROPOSALS)
        untuned.weights = tune_second_pass(nbest, free, references, settings)
        result = replace(result, weights=untuned.weights)
    translator.weights = result.weights
    return replace(result, final=final_scores(translator, chunks, raw_references, settings.metric))


def tune_second_pass(
    nbest: NBest, free: Layout, references: Sequence[Sequence[str]], settings: TuningSettings
) -> Weights:
    """By expected BLEU, drawn towards 0. MERT would overfit so many features that overlap."""
    columns = torch.column_stack([*(nbest[name] for name in free), nbest.scores.float()])
    metric = make_metric(settings.metric, references, "none", device=nbest.device)
    pool = HypothesisPool.from_nbest(replace(nbest, features=columns), metric)
    prior = nbest.scores.new_zeros(columns.shape[1])
    prior[-1] = 1
    found = maximize_expected_bleu(
        pool,
        prior,
        RerankingSettings(regularization=_REGULARIZATION, length_margin=settings.length_margin),
    )
    # The search's total keeps its weight of 1.
    least = _LEAST_SEARCH_WEIGHT / typical_gap(nbest.scores, nbest.offsets)
    found = found / found[-1].clamp(min=least)
    found[-1] = 1
    before, after = pool.score(prior), pool.score(found)
    logger.info("Second pass: %s from %.2f to %.2f.", metric.name, before, after)
    return named_weights(found[:-1], free)


def final_scores(
    translator: "Translator",
    chunks: Iterable[Chunk],
    references: Sequence[Sequence[str]],
    metric: str = "bleu",
) -> dict[str, float]:
    """BLEU and the named metric of the text that a user gets, against the raw references."""
    lines = [line for chunk in chunks for line in translator.translate_chunk(chunk).lines]
    is_raw = translator.target and not translator.target.settings.tokenized
    metrics = (
        make_metric(name, references, "auto" if is_raw else "none", device=translator.device)
        for name in dict.fromkeys(["bleu", *metric.split("+")])
    )
    return {each.name: each.corpus_score(lines) for each in metrics}


def tune_by_sweep(
    translator: "Translator", dev: ParallelCorpus, settings: TuningSettings
) -> TuningResult:
    """Tune on the most segmented scheme alone, then decode the lattices under each lattice weight.

    That is the FBK paper's way (section 1.3). It leaves the translator with the best weights.
    """
    source = translator.source
    assert source is not None and source.morphology is not None
    finest = replace(source.morphology, schemes=source.morphology.schemes[-1:], approximate=False)
    single = translator.replace(source=replace(source, morphology=finest))
    single.weights = {InputFeature.name: [0.0]}
    result = tune_system(single, dev, settings)
    translator.weights = result.weights

    scores = sweep_lattice_weight(translator, dev, settings.metric)
    best = (min if settings.metric == "wer" else max)(scores, key=scores.__getitem__)
    translator.weights = {InputFeature.name: [best]}
    final = final_scores(translator, translator.chunks(dev.source), dev.references, settings.metric)
    return replace(result, weights=translator.weights, score=scores[best], final=final)


def sweep_lattice_weight(
    translator: "Translator", dev: ParallelCorpus, metric: str = "bleu"
) -> dict[float, float]:
    """The score of the model's tokens under each weight, of which the translator keeps the last."""
    assert translator.target is not None
    chunks = list(translator.chunks(dev.source))
    references = [translator.target.encode(lines) for lines in dev.references]
    judge, scores = make_metric(metric, references, "none", device=translator.device), {}
    for weight in SWEPT_WEIGHTS:
        translator.weights = {InputFeature.name: [weight]}
        lines = [line for chunk in chunks for line in translator.decode(chunk.inputs)]
        scores[weight] = judge.corpus_score(lines)
        logger.info("Lattice weight %g: %s %.2f.", weight, judge.name, scores[weight])
    return scores
