"""From a parallel corpus to a tuned system."""

import json
import logging
import random
import shutil
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor

from mt_torch.core.atomic import refuse_existing
from mt_torch.core.devices import Device, choose_device
from mt_torch.core.errors import InputError, StrPath
from mt_torch.core.steps import Steps, file_checksum
from mt_torch.corpus.parallel import ParallelCorpus
from mt_torch.decode.model import LogLinearModel, initial_weights
from mt_torch.lm.model import NGramModel
from mt_torch.nbest.features import Weights
from mt_torch.system.folder import System, is_system
from mt_torch.system.settings import TrainingSettings
from mt_torch.system.stages import Stages, lines_checksum
from mt_torch.system.translator import Translator
from mt_torch.system.tuning import tune_system

logger = logging.getLogger(__name__)

HELD_OUT_PAIRS = 1000
HELD_OUT_SHARE = 0.15
MIN_DEV_PAIRS = 20  # Weights tuned on fewer would be worse than the initial ones.
_SUSPICIOUS_UNKNOWN_SHARE = 0.1


@dataclass(frozen=True)
class Ingredients:
    """Ready parts, each of which takes the place of a stage."""

    alignments: Sequence[StrPath] = ()  # of the tokenized corpus
    language_models: Sequence[StrPath] = ()  # over the system's tokens
    weights: Weights | None = None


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
    ready: Ingredients = Ingredients(),
    device: Device = "auto",
    overwrite: bool = False,
    work_folder: StrPath | None = None,
) -> TrainingReport:
    """Train, tune and save a system. Without `dev`, pairs are held out and rejoin after tuning.

    Finished stages wait in a hidden folder beside `output` until the system is saved, so the same
    call resumes an interrupted one. A `work_folder` takes its place, and stays for other runs.
    """
    if not (overwrite and is_system(output)):
        refuse_existing(output)
    if ready.alignments and not settings.tokenized:
        raise InputError("ready alignments count tokens, so the corpus must be tokenized")
    if ready.alignments and dev is not None and settings.add_dev:
        raise InputError("the dev set cannot join training, since the ready alignments lack it")
    target = Path(output).resolve()
    steps = Steps(work_folder or target.with_name(f".{target.name}.training"))
    corpus, dev, withheld = _divide(corpus, dev, settings, tunes=ready.weights is None)
    builder = _Builder(Stages(corpus, settings, steps, choose_device(device)), ready)
    everything = torch.ones_like(builder.stages.lengths.keep)

    weights, dev_bleu = ready.weights, None
    if dev is not None:
        used = everything.clone()
        used[withheld] = False
        weights, dev_bleu = builder.tune(used, dev)
    translator, _ = builder.assemble(everything, weights)
    translator.save(output, overwrite)
    if work_folder is None:
        shutil.rmtree(steps.folder, ignore_errors=True)
    pairs = int(builder.stages.lengths.keep.sum())
    phrase_pairs = sum(map(len, translator.model.tables.values()))
    return TrainingReport(pairs, phrase_pairs, dev_bleu, steps.seconds)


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


class _Builder:
    """Puts systems together from the stages and the ready parts."""

    def __init__(self, stages: Stages, ready: Ingredients) -> None:
        logger.info("%s", stages.lengths)
        self.stages = stages
        self.ready_lms = [
            (self._load_lm(path), file_checksum(path)) for path in ready.language_models
        ]
        self.alignment = stages.align(ready.alignments)

    def assemble(self, used: Tensor, weights: Weights | None) -> tuple[Translator, list[str]]:
        """A system from the pairs in `used` [pairs], and what identifies its models."""
        table, table_folder = self.stages.phrase_table(self.alignment, used)
        lms = self.ready_lms
        if not lms:
            own, folder = self.stages.language_model(used)
            lms = [(own, folder.name)]
        tables = {"TranslationModel0": table}
        language_models = {f"LM{number}": lm for number, (lm, _) in enumerate(lms)}
        model = LogLinearModel(tables, language_models, initial_weights(tables, language_models))
        model.weights = weights or model.weights
        system = System(model, self.stages.settings.search, *self.stages.pipelines())
        return Translator(system), [table_folder.name, *(name for _, name in lms)]

    def tune(self, used: Tensor, dev: ParallelCorpus) -> tuple[Weights, float]:
        translator, models = self.assemble(used, None)
        settings = self.stages.settings

        def make(folder: Path) -> None:
            result = tune_system(translator, dev, settings.tuning)
            (folder / "result.json").write_text(json.dumps([result.weights, result.bleu]))

        dev_checksum = lines_checksum(dev.source, *dev.references)
        inputs = (models, dev_checksum, settings.search, settings.tuning)
        folder = self.stages.steps.run("tuned weights", inputs, make)
        weights, bleu = json.loads((folder / "result.json").read_text())
        return weights, bleu

    def _load_lm(self, path: StrPath) -> NGramModel:
        model = NGramModel.load(path, self.stages.device)
        share = float((self.stages.target.ids_in(model.vocabulary).values < 0).float().mean())
        if share > _SUSPICIOUS_UNKNOWN_SHARE:
            message = "%s lacks %.0f%% of the target tokens. Is it tokenized and cased like them?"
            logger.warning(message, path, 100 * share)
        return model
