"""Speech input, which lacks case and punctuation, and the networks that offer marks for it."""

from dataclasses import replace
from pathlib import Path
from typing import Literal

from mt_torch.corpus.parallel import ParallelCorpus
from mt_torch.experiment.run import Run
from mt_torch.experiment.systems import Output, translate
from mt_torch.jobs.steps import Steps, step, value_step
from mt_torch.lattice.batch import Lattices
from mt_torch.metrics.recut import recut
from mt_torch.nbest.features import Weights
from mt_torch.preprocess.punctuation import Punctuator, strip_punctuation
from mt_torch.preprocess.tokenizer import Tokenizer
from mt_torch.system.build import Blueprint
from mt_torch.system.tuning import tune_on_lattices
from mt_torch.tune.settings import TuningSettings
from talk_data import TalkData
from talk_settings import TalkSettings

_MODEL, _NETWORKS = "punctuation.safetensors", "networks.plf"

Marks = Literal["no marks", "likeliest marks", "network"]


class Speech:
    """A recognizer's output where the data has it, and else the transcript, stripped."""

    def __init__(self, run: Run, settings: TalkSettings, data: TalkData) -> None:
        self.run, self.data, self.settings = run, data, settings
        self.is_recognized = bool(data.recognized)
        self.name = "ASR" if self.is_recognized else "Stripped transcript"
        self.lines = data.recognized or {
            part: strip_punctuation(corpus.source, data.languages[0], settings.training.tokenizer)
            for part, corpus in data.test_sets.items()
        }

    def describe(self) -> str:
        if self.is_recognized:
            return (
                "ASR is the recognizer's output in the data folder. Its translations are re-cut to "
                "the references' lines for scoring."
            )
        return (
            "The data has no recognizer's output. In its place stands the transcript, stripped of "
            "case and punctuation. It has no recognition errors and keeps the true line breaks, so "
            "its scores do not compare with the paper's for ASR."
        )

    def translate(self, system: Blueprint, marks: Marks = "no marks") -> dict[str, Output]:
        """Dev and test, with the wide beam.

        A recognizer's lines are translated as they come, so they need scoring with `recut`.
        """
        beam, captions = self.settings.beams.wide, self.settings.captions

        def translate_part(part: str) -> Output:
            lines, corpus = self.lines[part], self.data.test_sets[part]
            networks = None if marks == "no marks" else self._networks(lines, marks)
            spoken = ParallelCorpus(lines, [lines] if self.is_recognized else corpus.references)
            name = f"{part}, {self.name}, {marks}"
            output = translate(self.run, system, spoken, name, beam, networks, captions)
            return replace(output, corpus=corpus) if self.is_recognized else output

        return self.run.each(self.lines, translate_part)

    def tune(self, system: Blueprint) -> Blueprint:
        """The system, tuned again on dev without punctuation."""
        dev = replace(self.data.dev, source=self._dev_lines())
        tuned = system.tuned(self.run, dev, self.settings.training.tuning)
        self.run.save_system(tuned := replace(tuned, name=f"{system.name}, no marks"))
        return tuned

    def tune_on_networks(self, system: Blueprint) -> Blueprint:
        """The system with a weight for the marks' posteriors, and with their model beside it."""
        networks, references = (
            self._networks(self._dev_lines(), "network"),
            self.data.dev.references,
        )
        weights = _tune(self.run, system, networks, references, self.settings.training.tuning)
        tuned = replace(system, name=f"{system.name}, network", weights=weights)
        self.run.save_system(tuned, beside=[self._punctuator()])
        return tuned

    def _dev_lines(self) -> list[str]:
        """Tuning needs one line per reference, so a recognizer's are cut like the transcript."""
        lines = self.lines["dev"]
        return recut(lines, self.data.dev.source) if self.is_recognized else lines

    def _punctuator(self) -> Path:
        language, tokenizer = self.data.languages[0], self.settings.training.tokenizer
        return _train_punctuator(self.run, self.data.train.source, language, tokenizer) / _MODEL

    def _networks(self, lines: list[str], marks: Marks) -> Lattices:
        min_probability = self.settings.min_mark_probability if marks == "network" else 1
        folder = _punctuate(self.run, self._punctuator(), lines, min_probability)
        return Lattices.read(folder / _NETWORKS, log_scores=True)


@step("punctuation model")
def _train_punctuator(
    steps: Steps, folder: Path, lines: list[str], language: str, tokenizer: Tokenizer
) -> None:
    Punctuator.fit(lines, language, tokenizer=tokenizer, device=steps.device).save(folder / _MODEL)


@step("punctuation networks")
def _punctuate(
    steps: Steps, folder: Path, model: Path, lines: list[str], min_probability: float
) -> None:
    networks = Punctuator.load(model, steps.device)(lines, min_probability)
    networks.write(folder / _NETWORKS, log_scores=True)


@value_step("weights for networks")
def _tune(
    steps: Steps,
    system: Blueprint,
    networks: Lattices,
    references: list[list[str]],
    settings: TuningSettings,
) -> Weights:
    return tune_on_lattices(system.load(steps.device), networks, references, settings).weights
