"""Speech input, which lacks case and punctuation, and the networks that offer marks for it."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Literal

from mt_torch.corpus.parallel import ParallelCorpus
from mt_torch.experiment.run import Run
from mt_torch.experiment.run_folder import copy_system
from mt_torch.experiment.systems import Output, Trained, translate
from mt_torch.experiment.talk.data import TalkData
from mt_torch.experiment.talk.settings import TalkSettings
from mt_torch.lattice.batch import Lattices
from mt_torch.metrics.recut import recut
from mt_torch.preprocess.punctuation import Punctuator, strip_punctuation
from mt_torch.system.folder import link_file, replace_weights
from mt_torch.system.translator import Translator
from mt_torch.system.tuning import tune_on_lattices, tune_system
from mt_torch.tune.settings import TuningSettings

MODEL_FILE = "punctuation.safetensors"

Marks = Literal["no marks", "likeliest marks", "network"]


class Speech:
    """A recognizer's output where the data has it, and else the transcript, stripped."""

    def __init__(self, run: Run, settings: TalkSettings, data: TalkData) -> None:
        self.run, self.data, self.settings = run, data, settings
        self.is_recognized = bool(data.recognized)
        self.name = "ASR" if self.is_recognized else "Stripped transcript"
        self.lines = data.recognized or {
            part: self._strip(corpus.source) for part, corpus in data.test_sets.items()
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

    def translate(self, system: Trained, marks: Marks = "no marks") -> dict[str, Output]:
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

    def tune(self, system: Trained) -> Trained:
        """The system, tuned again on dev without punctuation."""
        dev, tuning = replace(self.data.dev, source=self._dev_lines()), self._tuning

        def tune(translator: Translator, _: Path) -> None:
            tune_system(translator, dev, tuning)

        return self._retune(f"{system.name}, no marks", system, (dev, tuning), tune)

    def tune_on_networks(self, system: Trained) -> Trained:
        """The system with a weight for the marks' posteriors, and with their model beside it."""
        networks, model = self._networks(self._dev_lines(), "network"), self._punctuator()
        references, tuning = self.data.dev.references, self._tuning

        def tune(translator: Translator, folder: Path) -> None:
            tune_on_lattices(translator, networks, references, tuning)
            link_file(model, folder / MODEL_FILE)

        inputs = (networks, model, references, tuning)
        return self._retune(f"{system.name}, network", system, inputs, tune)

    @property
    def _tuning(self) -> TuningSettings:
        return self.settings.training.tuning

    def _retune(
        self, name: str, system: Trained, inputs: object, tune: Callable[[Translator, Path], object]
    ) -> Trained:
        def make(folder: Path) -> None:
            copy_system(system.folder, folder / "system")
            translator = system.load(self.run.device)
            tune(translator, folder / "system")
            replace_weights(folder / "system", translator.weights)

        folder = self.run.step(f"system {name}", (system, inputs), make) / "system"
        self.run.publish_system(name, folder)
        return Trained(name, folder)

    def _dev_lines(self) -> list[str]:
        """Tuning needs one line per reference, so a recognizer's are cut like the transcript."""
        lines = self.lines["dev"]
        return recut(lines, self.data.dev.source) if self.is_recognized else lines

    def _strip(self, lines: list[str]) -> list[str]:
        language = self.data.languages[0]
        return self.run.value(
            "stripped transcript", (lines, language), lambda: strip_punctuation(lines, language)
        )

    def _punctuator(self) -> Path:
        lines, language = self.data.train.source, self.data.languages[0]

        def make(folder: Path) -> None:
            Punctuator.fit(lines, language, device=self.run.device).save(folder / MODEL_FILE)

        return self.run.step("punctuation model", (lines, language), make) / MODEL_FILE

    def _networks(self, lines: list[str], marks: Marks) -> Lattices:
        model = self._punctuator()
        min_probability = self.settings.min_mark_probability if marks == "network" else 1

        def make(folder: Path) -> None:
            networks = Punctuator.load(model, self.run.device)(lines, min_probability)
            networks.write(folder / "networks.plf", log_scores=True)

        folder = self.run.step("punctuation networks", (model, lines, min_probability), make)
        return Lattices.read(folder / "networks.plf", log_scores=True)
