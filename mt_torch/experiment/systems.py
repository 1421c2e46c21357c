"""The steps of most recipes: train, translate and score. Importing this does not load torch."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mt_torch.corpus.lines import read_lines, write_lines
from mt_torch.corpus.parallel import ParallelCorpus
from mt_torch.system.settings import Ingredients, TrainingSettings

if TYPE_CHECKING:
    import torch

    from mt_torch.experiment.run import Run
    from mt_torch.lattice.batch import Lattices
    from mt_torch.nbest.features import Weights
    from mt_torch.system.translator import Translator

_NOTHING_READY = Ingredients()


@dataclass(frozen=True)
class Trained:
    """A system that a step has saved."""

    name: str = field(compare=False)
    folder: Path

    def load(self, device: torch.device) -> Translator:
        from mt_torch.system.translator import Translator

        return Translator.load(self.folder, device)

    @property
    def weights(self) -> Weights:
        from mt_torch.system.folder import read_weights

        return read_weights(self.folder)


@dataclass(frozen=True)
class Output:
    """Translations of a test set, as ordinary text."""

    name: str = field(compare=False)
    lines: list[str]
    corpus: ParallelCorpus
    tokens: list[str] = field(default_factory=list)  # before recasing and detokenizing
    # How to decode them again, where a system made them.
    system: Trained | None = None
    beam: int | None = None
    lattices: Lattices | None = None


@dataclass(frozen=True)
class Scoring:
    """By default, detokenized text without regard to case."""

    lowercase: bool = True
    punctuation: bool = True
    tokenizer: str = "13a"  # "none" for lines that are tokens
    recut: bool = False


CASELESS = Scoring()


def train(
    run: Run,
    name: str,
    corpus: ParallelCorpus,
    settings: TrainingSettings,
    dev: ParallelCorpus | None = None,
    ready: Ingredients = _NOTHING_READY,
    background: Sequence[ParallelCorpus] = (),
) -> Trained:
    """`train_system` as a step. Systems share the stages that they have in common.

    Give ready files as `Path`s, so that they count by their contents.
    """
    from mt_torch.syntax.parser import identify_parser

    def make(folder: Path) -> None:
        from mt_torch.system.training import train_system

        output, work = folder / "system", run.steps.folder
        train_system(
            corpus, output, settings, dev, ready, run.device, False, work, background=background
        )

    parser = [identify_parser(settings.parser)] if settings.parser else []
    inputs = (corpus, settings, dev, ready, background, *parser)
    system = run.step(f"system {name}", inputs, make) / "system"
    run.publish_system(name, system)
    return Trained(name, system)


def translate(
    run: Run,
    system: Trained,
    corpus: ParallelCorpus,
    part: str,
    beam: int | None = None,
    lattices: Lattices | None = None,
    captions: bool = False,
) -> Output:
    """Translate the corpus' source, or `lattices` in its place. `part` names it, as "dev" does.

    With `captions`, a line's case follows on from the line before.
    """

    def make(folder: Path) -> None:
        from mt_torch.preprocess.casing import CaptionState

        translator, tokens, sources = system.load(run.device), [], []
        sentences = corpus.source if lattices is None else lattices
        for chunk in translator.chunks(sentences):
            tokens += translator.decode(chunk.inputs, beam)
            sources += chunk.sentences
        write_lines(folder / "tokens.txt", tokens)
        lines = translator.finish(tokens, sources, CaptionState() if captions else None)
        write_lines(folder / "lines.txt", lines)

    name, inputs = f"{system.name}, {part}", (system, corpus.source, beam, lattices, captions)
    folder = run.step(f"translation by {name}", inputs, make)
    lines, tokens = read_lines(folder / "lines.txt"), read_lines(folder / "tokens.txt")
    run.publish_lines(name, lines)
    return Output(name, lines, corpus, tokens, system, beam, lattices)


def score(run: Run, output: Output, scoring: Scoring = CASELESS) -> dict[str, float]:
    """BLEU, NIST and TER."""
    return {name: found["value"] for name, found in full_scores(run, output, scoring).items()}


def full_scores(run: Run, output: Output, scoring: Scoring) -> dict[str, dict[str, Any]]:
    """The fields of each metric's `Score`."""

    def compute() -> dict[str, dict[str, Any]]:
        from mt_torch.metrics.report import evaluate
        from mt_torch.metrics.settings import EvaluationSettings

        settings = EvaluationSettings(("bleu", "nist", "ter"), **asdict(scoring))
        scores = evaluate(output.lines, output.corpus.references, settings, run.device)
        return {name: asdict(found) for name, found in scores.items()}

    return run.value("scores", (output.lines, output.corpus.references, scoring), compute)


def p_value(run: Run, baseline: Output, output: Output, scoring: Scoring = CASELESS) -> float:
    """Of their difference in BLEU, by paired bootstrap against `output`'s references."""
    lines, references, seed = (
        [baseline.lines, output.lines],
        output.corpus.references,
        run.settings.seed,
    )

    def compute() -> float | None:
        from mt_torch.metrics.report import compare
        from mt_torch.metrics.settings import EvaluationSettings

        settings = EvaluationSettings(("bleu",), **asdict(scoring), seed=seed)
        return compare(lines, references, settings, run.device)[1]["BLEU"].p_value

    return run.value("significance", (lines, references, scoring, seed), compute)
