"""From a parallel corpus to a saved system, resuming after an interruption."""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from mt_torch.corpus.parallel import ParallelCorpus
from mt_torch.corpus.phrasebook import read_phrasebook
from mt_torch.errors import InputError, StrPath
from mt_torch.jobs.paging import limit_pages
from mt_torch.jobs.resources import DEFAULT_BUDGET, Resources, launched_processes
from mt_torch.jobs.steps import Steps
from mt_torch.jobs.writing import claim_folder
from mt_torch.kernels.devices import CPU, Device, choose_device
from mt_torch.system.build import build_system
from mt_torch.system.folder import system_files
from mt_torch.system.settings import NOTHING_READY, Ingredients, TrainingSettings
from mt_torch.system.translator import Translator

# None of these is in the phrasebook.
DEMO_SENTENCES = [
    "Where is the nearest bus stop, please?",
    "I would like a room with a balcony for three nights.",
    "My wife has lost her passport.",
    "What time does the museum open tomorrow?",
    "Is there a good restaurant near the station?",
    "We are looking for a pharmacy.",
]


@dataclass(frozen=True)
class TrainingReport:
    pairs: int
    phrase_pairs: int
    dev_scores: dict[str, float]  # BLEU and the tuned metric, on the final text
    seconds: dict[str, float]  # by stage

    @property
    def dev_bleu(self) -> float | None:
        """None if nothing was tuned."""
        return self.dev_scores.get("BLEU")

    def __str__(self) -> str:
        scores = (f"dev {name} {score:.2f}" for name, score in self.dev_scores.items())
        tuned = ", ".join(scores) or "not tuned"
        times = "".join(
            f"\n  {stage:16}{seconds:7.1f} s" for stage, seconds in self.seconds.items()
        )
        return f"{self.pairs:,} sentence pairs, {self.phrase_pairs:,} phrase pairs, {tuned}.{times}"


def train_system(
    corpus: ParallelCorpus,
    output: StrPath,
    settings: TrainingSettings,
    dev: ParallelCorpus | None = None,
    ready: Ingredients = NOTHING_READY,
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
    if resources.distributed and launched_processes() > 1:
        raise InputError("train is one process; torchrun suits align, extract and lm train")
    target = Path(output).resolve()
    folder = work_folder or target.with_name(f".{target.name}.training")
    steps = Steps(folder, choose_device(device), resources)
    with claim_folder(output, system_files if overwrite else None), limit_pages(resources.memory):
        system = build_system(Translator, steps, corpus, settings, dev, ready, background)
        translator = system.load(CPU)
        translator.save(output, overwrite)
        if work_folder is None:
            shutil.rmtree(folder, ignore_errors=True)
    phrase_pairs = sum(map(len, translator.model.tables.values()))
    return TrainingReport(system.pairs, phrase_pairs, system.dev_scores, steps.seconds)


def train_demo(output: StrPath, device: Device = "auto", overwrite: bool = False) -> TrainingReport:
    """A small system from the phrasebook that ships with the package."""
    settings = TrainingSettings("en", "fr", lm_order=3)
    return train_system(read_phrasebook(), output, settings, device=device, overwrite=overwrite)
