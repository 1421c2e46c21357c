"""Tables, LMs and tuned systems of any parts of the data. Each model is made once, and shared."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from mt_torch.corpus.lines import read_lines, write_lines
from mt_torch.corpus.parallel import ParallelCorpus
from mt_torch.errors import InputError
from mt_torch.experiment.fingerprint import fingerprint
from mt_torch.experiment.run import Run
from mt_torch.experiment.systems import Output, Trained, translate
from mt_torch.experiment.talk.corpora import Corpora
from mt_torch.experiment.talk.data import TalkData
from mt_torch.experiment.talk.parts import TALKS, Combination, Fragments, Interpolation, Part
from mt_torch.experiment.talk.settings import TalkSettings
from mt_torch.features.base import Feature
from mt_torch.features.model import standard_features
from mt_torch.jobs.paging import limit_pages
from mt_torch.lattice.batch import Lattices
from mt_torch.lm.mixture import estimate_weights, mix_models
from mt_torch.lm.model import NGramModel
from mt_torch.phrases.mixture import mix_tables
from mt_torch.phrases.pruning import filter_table
from mt_torch.phrases.table import PhraseTable
from mt_torch.preprocess.pipeline import Casing, Side, TextPipeline, TextSettings
from mt_torch.select.fragments.files import extract_fragments
from mt_torch.system.settings import TrainingSettings
from mt_torch.system.stages import STEP_FILE
from mt_torch.system.translator import Translator
from mt_torch.system.tuning import tune_system
from mt_torch.tensors.text import Text

_MIXTURE = "mixture.safetensors"
_SIDES = "source.txt", "target.txt"


class Sizes(NamedTuple):
    pairs: int
    source_tokens: int
    target_tokens: int


class Models:
    """Models of the talks alone owe nothing to the pool, not even their word alignment."""

    def __init__(self, run: Run, settings: TalkSettings, data: TalkData) -> None:
        self.run, self.data, self.resources = run, data, settings.resources
        self.training, self.selection = settings.training, settings.selection
        self._captions = settings.captions
        self.talks = Part("TED", (TALKS,))
        numbered = enumerate(data.pool, TALKS + 1)
        self.each = [self.talks, *(Part(name.upper(), (number,)) for number, name in numbered)]
        self.all = Part("ALL", tuple(range(len(self.each))))
        self.pool = Part("pool", self.all.corpora[1:])
        # By whether they are in-domain.
        groups = {True: [data.train], False: [data.train, *data.pool.values()]}
        self._corpora = {key: self._open(group, self.training) for key, group in groups.items()}
        self._checksums = {key: fingerprint(group) for key, group in groups.items()}
        for part in self.each:
            if not self.sizes(part, filtered=True).pairs:
                cause = f"all pairs of {part.name} are empty, too long or of very unequal length"
                raise InputError(f"{cause}; leave that corpus out", settings.data)

    def system(self, name: str, combination: Combination) -> Trained:
        """Tuned on dev. One with interpolated tables translates only dev and test."""
        tables = list(map(self.table, combination.tables))
        lms = list(map(self.language_model, combination.language_models))
        is_in_domain = {*tables, *lms} == {self.table(self.talks), self.language_model(self.talks)}
        corpora, training = self._corpora[is_in_domain], self.training

        def make(folder: Path) -> None:
            features = self._assemble(tables, lms)
            translator = Translator(features, None, training.search, *corpora.pipelines())
            tune_system(translator.to(self.run.device), self.data.dev, training.tuning)
            model = translator.model
            stored = zip([*model.tables, *model.language_models], [*tables, *lms], strict=True)
            translator.save(folder / "system", stored=dict(stored))

        settings = training.search, training.tuning
        inputs = (tables, lms, self._checksums[is_in_domain], self.data.dev, settings)
        system = Trained(name, self.run.step(f"system {name}", inputs, make) / "system")
        if not any(isinstance(table, Interpolation) for table in combination.tables):
            self.run.publish_system(name, system.folder)
        return system

    def translate(self, system: Trained, beam: int | None = None) -> dict[str, Output]:
        """Dev and test, by default with the beam that the system was tuned with."""
        beam = None if beam == self.training.search.beam else beam
        way = f", beam {beam}" if beam else ""
        return {
            part: translate(self.run, system, corpus, part + way, beam, captions=self._captions)
            for part, corpus in self.data.test_sets.items()
        }

    def table(self, origin: Part | Interpolation | Fragments) -> Path:
        if isinstance(origin, Interpolation):
            return self._mix_tables(origin)
        if isinstance(origin, Fragments):
            return self._fragment_table(origin)
        name, inputs = f"table of {origin.name}", self.identify(origin)
        return self._model_file(name, inputs, lambda: self.corpora(origin).table(origin))

    def language_model(self, origin: Part | Interpolation) -> Path:
        if isinstance(origin, Interpolation):
            return self._mix_language_models(origin)
        name, inputs = f"LM of {origin.name}", self.identify(origin)
        return self._model_file(name, inputs, lambda: self.corpora(origin).language_model(origin))

    def sizes(self, origin: Part | Fragments, filtered: bool = False) -> Sizes:
        """`filtered` leaves out the pairs that are too long or uneven for a table."""
        if isinstance(origin, Fragments):
            sides = [read_lines(file) for file in self._fragments(origin)]
            return Sizes(len(sides[0]), *(sum(line.count(" ") + 1 for line in s) for s in sides))
        inputs = (self.identify(origin), filtered)
        counts = self.run.value(
            "corpus sizes", inputs, lambda: self.corpora(origin).count(origin, filtered)
        )
        return Sizes(*counts)

    def corpora(self, part: Part) -> Corpora:
        return self._corpora[part.is_in_domain]

    def identify(self, part: Part) -> object:
        """All that the part's models depend on."""
        selection = part.method and replace(self.selection, shares=(part.share,))
        return self._checksums[part.is_in_domain], self.training, part, selection

    def encode(self, lines: list[str], side: Side, casing: Casing = "lower") -> list[str]:
        """Raw text as tokens, by default the models' own."""
        settings = TextSettings(self.data.languages[side == "target"], casing=casing, side=side)
        pipeline = TextPipeline(settings)
        return self.run.value("tokens", (lines, settings), lambda: pipeline.encode(lines))

    def _open(self, corpora: list[ParallelCorpus], training: TrainingSettings) -> Corpora:
        return Corpora(self.run, corpora, training, self.selection, self.resources)

    def _model_file(self, name: str, inputs: object, make: Callable[[], str]) -> Path:
        """`make` names a stage's step. That is remembered, so a later run need not open it."""
        with limit_pages(self.resources.memory):
            return self.run.steps.folder / self.run.value(name, inputs, make) / STEP_FILE

    def _assemble(self, table_files: list[Path], lm_files: list[Path]) -> list[Feature]:
        """With Moses' initial weights, of which the LMs share theirs as EM suggests."""
        lms = [NGramModel.load(file, self.run.device) for file in lm_files]
        tables = list(map(self._load_table, table_files))
        return standard_features(tables, lms, lm_shares=self._weigh(lm_files))

    def _load_table(self, file: Path) -> PhraseTable:
        return PhraseTable.load(file, self.run.device)

    def _weigh(self, lm_files: list[Path]) -> list[float]:
        def compute() -> list[float]:
            models = [NGramModel.load(file, self.run.device) for file in lm_files]
            lines = [line for lines in self.data.dev.references for line in lines]
            return estimate_weights(models, Text.from_lines(self.encode(lines, "target")))

        return self.run.value("mixture weights", (lm_files, self.data.dev.references), compute)

    def _mix_language_models(self, origin: Interpolation) -> Path:
        files = list(map(self.language_model, origin.parts))

        def make(folder: Path) -> None:
            models = [NGramModel.load(file, self.run.device) for file in files]
            mix_models(models, self._weigh(files)).save(folder / _MIXTURE)

        return self.run.step("LM mixture", (files, self.data.dev.references), make) / _MIXTURE

    def _mix_tables(self, origin: Interpolation) -> Path:
        """Only the phrases of dev and test are mixed, which spares gigabytes and changes none."""
        files = list(map(self.table, origin.parts))
        lm_files = list(map(self.language_model, origin.parts))
        lines = [*self.data.dev.source, *self.data.test.source]

        def make(folder: Path) -> None:
            inputs = [Lattices.from_text(Text.from_lines(self.encode(lines, "source")))]
            tables = [filter_table(self._load_table(file), inputs) for file in files]
            mix_tables(tables, self._weigh(lm_files)).save(folder / _MIXTURE)

        inputs = (files, lm_files, lines, self.data.dev.references)
        return self.run.step("table mixture", inputs, make) / _MIXTURE

    def _fragments(self, origin: Fragments) -> list[Path]:
        """Each side's tokens."""
        table, part = self.table(self.talks), origin.part

        def make(folder: Path) -> None:
            source, target = (text.lines() for text in self.corpora(part).texts(part))
            pairs = (([one], [other]) for one, other in zip(source, target, strict=True))
            found = ParallelCorpus.concatenate([*extract_fragments(self._load_table(table), pairs)])
            for name, lines in zip(_SIDES, (found.source, found.target), strict=True):
                write_lines(folder / name, lines)

        folder = self.run.step(f"fragments of {part.name}", (table, self.identify(part)), make)
        return [folder / name for name in _SIDES]

    def _fragment_table(self, origin: Fragments) -> Path:
        """Fragments are aligned anew, among themselves."""
        files = self._fragments(origin)

        def compute() -> str:
            source, target = map(read_lines, files)
            training = replace(self.training, tokenized=True, casing="keep")
            return self._open([ParallelCorpus(source, [target])], training).table(self.talks)

        return self._model_file("table of the fragments", (files, self.training), compute)
