"""From a parallel corpus to a tuned system."""

import logging
import random
import shutil
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import torch

from mt_torch.corpus.parallel import ParallelCorpus
from mt_torch.errors import InputError, StrPath
from mt_torch.jobs.paging import limit_pages
from mt_torch.jobs.resources import DEFAULT_BUDGET, Resources, launched_processes
from mt_torch.jobs.steps import Steps
from mt_torch.jobs.writing import refuse_existing
from mt_torch.kernels.devices import Device, choose_device
from mt_torch.system.assembly import Assembler
from mt_torch.system.background import Domains
from mt_torch.system.folder import is_system
from mt_torch.system.settings import MIN_DEV_PAIRS, Ingredients, TrainingSettings
from mt_torch.system.stages import Stages

logger = logging.getLogger(__name__)

HELD_OUT_PAIRS = 1000
HELD_OUT_SHARE = 0.15
_NOTHING_READY = Ingredients()


@dataclass(frozen=True)
class TrainingReport:
    pairs: int
    phrase_pairs: int
    dev_bleu: float | None  # over the model's tokens; None if nothing was tuned
    seconds: dict[str, float]  # by stage

    def __str__(self) -> str:
        tuned = "not tuned" if self.dev_bleu is None else f"dev BLEU {self.dev_bleu:.2f}"
        times = "".join(
            f"\n  {stage:16}{seconds:7.1f} s" for stage, seconds in self.seconds.items()
        )
        return f"{self.pairs:,} sentence pairs, {self.phrase_pairs:,} phrase pairs, {tuned}.{times}"


def train_system(
    corpus: ParallelCorpus,
    output: StrPath,
    settings: TrainingSettings,
    dev: ParallelCorpus | None = None,
    ready: Ingredients = _NOTHING_READY,
    device: Device = "auto",
    overwrite: bool = False,
    work_folder: StrPath | None = None,
    background: Sequence[ParallelCorpus] = (),
    resources: Resources = DEFAULT_BUDGET,
) -> TrainingReport:
    """Train, tune and save a system. Without `dev`, pairs are held out and rejoin after tuning.

    Finished stages wait in a hidden folder beside `output` until the system is saved, so the same
    call resumes an interrupted one. A `work_folder` takes its place, and stays for other runs.
    `background` corpora are out of domain. One with empty sources serves only the LM.
    """
    if not (overwrite and is_system(output)):
        refuse_existing(output)
    if resources.distributed and launched_processes() > 1:
        raise InputError("train is one process; torchrun suits align, extract and lm train")
    _check_ingredients(ready, settings, dev is not None)
    target = Path(output).resolve()
    steps = Steps(work_folder or target.with_name(f".{target.name}.training"))
    _check_background(background, ready, settings)
    holds_out, given_dev = dev is None, dev
    corpus, dev, withheld = _divide(corpus, dev, settings, tunes=ready.weights is None)
    corpora = [corpus, *background]
    with limit_pages(resources.memory):
        stages = Stages(
            ParallelCorpus.concatenate(corpora), settings, steps, choose_device(device), resources
        )
        everything = torch.ones_like(stages.lengths.keep)
        used = everything.clone()
        used[withheld] = False
        assembler = Assembler(Domains(stages, corpora, dev or given_dev, used), ready)

        weights, dev_bleu = ready.weights, None
        if dev is not None:
            weights, dev_bleu = assembler.tune(used, dev, holds_out)
        translator, _ = assembler.assemble(everything, weights)
        translator.save(output, overwrite)
    if work_folder is None:
        shutil.rmtree(steps.folder, ignore_errors=True)
    pairs = int(assembler.stages.lengths.keep.sum())
    phrase_pairs = sum(map(len, translator.model.tables.values()))
    return TrainingReport(pairs, phrase_pairs, dev_bleu, steps.seconds)


def _check_ingredients(ready: Ingredients, settings: TrainingSettings, has_dev: bool) -> None:
    if ready.alignments and not settings.tokenized:
        raise InputError("ready alignments count tokens, so the corpus must be tokenized")
    if (ready.alignments or ready.trees) and has_dev and settings.add_dev:
        raise InputError("the dev set cannot join training: the ready links or trees lack it")
    if settings.search.decoder != "btg" and (ready.maxent or ready.trees or settings.parser):
        raise InputError("trees and MaxEnt reordering models need --decoder btg")
    if ready.trees and has_dev and not (ready.dev_trees or settings.parser or ready.weights):
        raise InputError("the dev set needs trees too; give --dev-trees or --parser")


def _check_background(
    background: Sequence[ParallelCorpus], ready: Ingredients, settings: TrainingSettings
) -> None:
    for number, corpus in enumerate(background, 1):
        if not any(line.strip() for line in corpus.target):
            raise InputError(f"background corpus {number} has no target words; leave it out")
    if ready.language_models and settings.combine_lms in ("concatenate", "in-domain"):
        raise InputError("ready LMs take the place of all others; combine them (log-)linearly")


def _divide(
    corpus: ParallelCorpus, dev: ParallelCorpus | None, settings: TrainingSettings, tunes: bool
) -> tuple[ParallelCorpus, ParallelCorpus | None, list[int]]:
    """All training pairs, the dev set if there is to be tuning, and the pairs withheld from it."""
    withheld: list[int] = []
    if dev is not None and settings.add_dev:
        added = dict.fromkeys(
            p for lines in dev.references for p in zip(dev.source, lines, strict=True)
        )
        withheld = list(range(len(corpus), len(corpus) + len(added)))
        extra = ParallelCorpus([source for source, _ in added], [[target for _, target in added]])
        corpus = ParallelCorpus.concatenate([corpus, extra])
    elif dev is None and tunes:
        withheld = _hold_out(corpus, settings)
        dev = corpus.select(withheld) if withheld else None
    return corpus, dev if tunes else None, withheld


def _hold_out(corpus: ParallelCorpus, settings: TrainingSettings) -> list[int]:
    """Random pairs whose sentences occur once, since a repeated one would be learned by heart."""
    sources, targets = Counter(corpus.source), Counter(corpus.target)
    eligible = [
        number
        for number, (source, target) in enumerate(zip(corpus.source, corpus.target, strict=True))
        if sources[source] == targets[target] == 1
        and all(0 < len(side.split()) <= settings.max_length for side in (source, target))
    ]
    size = min(HELD_OUT_PAIRS, int(HELD_OUT_SHARE * len(corpus)), len(eligible))
    if size < MIN_DEV_PAIRS:
        logger.warning("Too few distinct pairs to hold out a dev set, so nothing is tuned.")
        return []
    logger.info("Holding out %s pairs for tuning; they rejoin training afterwards.", f"{size:,}")
    return sorted(random.Random(settings.tuning.seed).sample(eligible, size))
