"""The steps of most recipes: train, translate, score, and trace a translation's phrases."""

import logging
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from lightning.pytorch import LightningDataModule

from mt_torch.corpus.parallel import ParallelCorpus
from mt_torch.decode.settings import ListSettings
from mt_torch.experiment.data import gather
from mt_torch.experiment.figures import Phrase
from mt_torch.experiment.run import Run
from mt_torch.jobs.steps import Steps, value_step
from mt_torch.lattice.batch import Lattices
from mt_torch.metrics.report import compare, evaluate
from mt_torch.metrics.settings import EvaluationSettings
from mt_torch.nbest.features import Weights
from mt_torch.preprocess.casing import CaptionState
from mt_torch.system.build import Blueprint, build_system
from mt_torch.system.settings import Ingredients, TrainingSettings
from mt_torch.system.translator import Translator

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Output:
    """Translations of a test set, as ordinary text."""

    name: str = field(compare=False)
    lines: list[str]
    corpus: ParallelCorpus
    tokens: list[str] = field(default_factory=list)  # before recasing and detokenizing
    # How to decode them again, where a system made them.
    system: Blueprint | None = None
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
    data: LightningDataModule,
    settings: TrainingSettings,
    weights: Weights | None = None,
) -> Blueprint:
    """Train on the module's training loaders, and tune on its validation loader.

    The first training loader is in-domain. `weights` take the place of tuning.
    """
    logger.info("System %s.", name)
    corpus, *background = gather(data.train_dataloader()).values()
    (dev,) = gather(data.val_dataloader()).values()
    ready = Ingredients(weights=weights)
    system = build_system(Translator, run, corpus, settings, dev, ready, background)
    run.save_system(system := replace(system, name=name))
    return system


def translate(
    run: Run,
    system: Blueprint,
    corpus: ParallelCorpus,
    part: str,
    beam: int | None = None,
    lattices: Lattices | None = None,
    captions: bool = False,
) -> Output:
    """Translate the corpus' source, or `lattices` in its place. `part` names it, as "dev" does.

    With `captions`, a line's case follows on from the line before.
    """
    sentences = corpus.source if lattices is None else lattices
    tokens, lines = _translate(run, system, sentences, beam, captions)
    run.save_translation(name := f"{system.name}, {part}", lines)
    return Output(name, lines, corpus, tokens, system, beam, lattices)


def translate_sets(
    run: Run,
    system: Blueprint,
    data: LightningDataModule,
    beam: int | None = None,
    captions: bool = False,
) -> dict[str, Output]:
    """Translate the module's validation and test loaders."""
    sets = gather(data.val_dataloader()) | gather(data.test_dataloader())
    way = f", beam {beam}" if beam else ""
    return {
        part: translate(run, system, corpus, part + way, beam, captions=captions)
        for part, corpus in sets.items()
    }


@value_step("translations")
def _translate(
    steps: Steps,
    system: Blueprint,
    sentences: list[str] | Lattices,
    beam: int | None,
    captions: bool,
) -> tuple[list[str], list[str]]:
    translator, state = system.load(steps.device), CaptionState() if captions else None
    found = [translator.translate_chunk(c, None, beam, state) for c in translator.chunks(sentences)]
    return [line for f in found for line in f.tokens], [line for f in found for line in f.lines]


@value_step("scores")
def score(
    steps: Steps, lines: list[str], references: list[list[str]], scoring: Scoring
) -> dict[str, dict[str, Any]]:
    """The fields of the `Score` of BLEU, of NIST and of TER."""
    settings = EvaluationSettings(("bleu", "nist", "ter"), **asdict(scoring))
    return {n: asdict(s) for n, s in evaluate(lines, references, settings, steps.device).items()}


@value_step("significance")
def p_value(
    steps: Steps, outputs: list[list[str]], references: list[list[str]], scoring: Scoring, seed: int
) -> float:
    """Of two outputs' difference in BLEU, by paired bootstrap."""
    settings = EvaluationSettings(("bleu",), **asdict(scoring), seed=seed)
    found = compare(outputs, references, settings, steps.device)[1]["BLEU"].p_value
    assert found is not None
    return found


@value_step("samples")
def trace_phrases(steps: Steps, output: Output, numbers: Sequence[int]) -> list[list[Phrase]]:
    """Decode these sentences again. The source is in the tokens that the decoder chose."""
    assert output.system is not None
    translator, lattices = output.system.load(steps.device), output.lattices
    lists, traced = ListSettings(1, segmentation=True, source_paths=True), []
    for number in numbers:
        one = (
            [output.corpus.source[number]]
            if lattices is None
            else lattices.slice(number, number + 1)
        )
        (chunk,) = translator.chunks(one)
        best = translator.decode_lists(chunk.inputs, lists, output.beam)
        assert best.segmentation is not None and best.source_paths is not None
        arcs, spellings = chunk.inputs.lattices.arcs(), chunk.inputs.lattices.vocabulary.words
        words = [spellings[word] if word >= 0 else "" for word in arcs.words.tolist()]
        edges = list(zip(arcs.starts.tolist(), arcs.ends.tolist(), words, strict=True))
        spans, target = best.segmentation.values.tolist(), best.best()[0].split(" ")
        order, path, sources = sorted(spans), best.source_paths.lines()[0].split(" "), []
        for start, stop, _, _ in order:
            length = _words_between(edges, start, stop, path)
            sources.append(" ".join(path[:length]))
            del path[:length]
        places = map(order.index, spans)
        traced.append(
            [
                Phrase(place, sources[place], " ".join(target[span[2] : span[3]]))
                for place, span in zip(places, spans, strict=True)
            ]
        )
    return traced


def _words_between(
    edges: list[tuple[int, int, str]], start: int, stop: int, path: list[str]
) -> int:
    """How many of the path's next words lead from one node of the lattice to another."""
    nodes = {start}
    for length, word in enumerate(path):
        for first, last, spelling in edges:  # In the order of their first nodes.
            if first in nodes and not spelling:
                nodes.add(last)
        if length and stop in nodes:
            return length
        nodes = {last for first, last, spelling in edges if first in nodes and spelling == word}
    return len(path)
