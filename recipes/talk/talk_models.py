"""Tables, LMs and tuned systems of any parts of the data. Each model is made once, and shared."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple, get_args

import torch
from torch import Tensor

from mt_torch.corpus.lines import read_lines, write_lines
from mt_torch.corpus.parallel import ParallelCorpus
from mt_torch.errors import InputError
from mt_torch.experiment.data import gather
from mt_torch.experiment.run import Run
from mt_torch.experiment.systems import Output, translate_sets
from mt_torch.jobs.steps import Steps, step, value_step
from mt_torch.jobs.storage import load_tensors, save_tensors
from mt_torch.lm.kneser_ney import estimate_kneser_ney
from mt_torch.metrics.scoring import Bleu
from mt_torch.phrases.table import PhraseTable
from mt_torch.preprocess.pipeline import Casing, Side, TextPipeline, TextSettings
from mt_torch.select.fragments import extract_fragments
from mt_torch.select.pool import Pool, PoolRanking
from mt_torch.select.scoring import rank_pool
from mt_torch.select.settings import Cut, Method, RankingSettings
from mt_torch.system.build import Blueprint, lm_mixture, mixture_weights, table_mixture
from mt_torch.system.stages import TENSORS, EncodedCorpus, Stages, stage_job, text_settings
from mt_torch.system.translator import Translator
from mt_torch.tensors.text import Text
from talk_data import TalkData
from talk_settings import TalkSettings
from talk_topics import adapt

_SIDES = "source.txt", "target.txt"


@dataclass(frozen=True)
class Part:
    """The pairs of some corpora. With a `method`, those of the pool shrink to its closest share."""

    name: str = field(compare=False)
    corpora: tuple[int, ...]  # 0 is the talks, and the pool's corpora follow.
    method: Method | None = None
    share: float = 1.0

    def select(self, name: str, method: Method, share: float) -> "Part":
        return Part(name, self.corpora, method, share)


@dataclass(frozen=True)
class Interpolation:
    """One model per part, mixed linearly with the weights that EM finds for their LMs."""

    parts: Sequence[Part]


@dataclass(frozen=True)
class Fragments:
    """The stretches of a part's pairs that the in-domain table takes for translations (FBK 2.4)."""

    part: Part


@dataclass(frozen=True)
class Combination:
    """Tables work in "either" mode, and LMs log-linearly. Each has weights of its own."""

    tables: Sequence[Part | Interpolation | Fragments]
    language_models: Sequence[Part | Interpolation]


class Sizes(NamedTuple):
    pairs: int
    source_tokens: int
    target_tokens: int


class CurvePoint(NamedTuple):
    dev_bleu: float  # tokenized and lowercase, as is the next
    test_bleu: float
    dev_perplexity: float


Curve = Mapping[float, CurvePoint]  # by share


def best_share(curve: Curve) -> float:
    """By dev BLEU, short of the whole pool. Of equals, the smallest."""
    return max((share for share in curve if share < 1), key=lambda share: curve[share].dev_bleu)


class Models:
    """Models of the talks alone owe nothing to the pool, not even their word alignment."""

    def __init__(self, run: Run, settings: TalkSettings, data: TalkData, inputs: list[str]) -> None:
        """`inputs` are all the lines that a system may be given, unless it is published."""
        self.run, self.settings, self.data = run, settings, data
        self.training, self.selection = settings.training, settings.selection
        names = ["TED", *map(str.upper, data.pool)]
        self.each = [Part(name, (number,)) for number, name in enumerate(names)]
        self.talks, self.all = self.each[0], Part("ALL", tuple(range(len(names))))
        self.pool = Part("pool", self.all.corpora[1:])
        corpora = list(gather(data.train_dataloader()).values())
        self._dev = gather(data.val_dataloader())["dev"]
        self._own = Stages(run, corpora[:1], self.training)
        self._whole = Stages(run, corpora, self.training)
        self._inputs = inputs
        for part in self.each:
            if not self.sizes(part, filtered=True).pairs:
                cause = f"all pairs of {part.name} are empty, too long or of very unequal length"
                raise InputError(f"{cause}; leave that corpus out", settings.data)

    def system(self, name: str, combination: Combination) -> Blueprint:
        """Tuned on dev. Unless it is published, its tables serve only the recipe's inputs."""
        tables = [self.table(origin, self.run.publishes(name)) for origin in combination.tables]
        lms = list(map(self.language_model, combination.language_models))
        origins = [*combination.tables, *combination.language_models]
        stages = self._own if all(origin == self.talks for origin in origins) else self._whole
        system = Blueprint.assemble(Translator, stages, tables, lms, self._weigh(lms))
        system = replace(system, name=name).tuned(self.run, self._dev, self.training.tuning)
        self.run.save_system(system)
        return system

    def completed(self, system: Blueprint, combination: Combination) -> Blueprint:
        """The same system with whole tables, for any input."""
        return replace(system, tables=[self.table(origin, True) for origin in combination.tables])

    def translate(self, system: Blueprint, beam: int | None = None) -> dict[str, Output]:
        """Dev and test, by default with the beam that the system was tuned with."""
        beam = None if beam == self.training.search.beam else beam
        return translate_sets(self.run, system, self.data, beam, self.settings.captions)

    def adapted(self, outputs: Mapping[str, Output]) -> dict[str, Output]:
        """A second translation, as tokens, by a system of the talks alone."""
        settings = self.settings.adaptation
        return {part: adapt(self.run, self._own, each, settings) for part, each in outputs.items()}

    def table(self, origin: Part | Interpolation | Fragments, is_whole: bool) -> Path:
        if isinstance(origin, Interpolation):
            files = [self.table(part, is_whole) for part in origin.parts]
            weights = self._weigh(list(map(self.language_model, origin.parts)))
            return table_mixture(self.run, files, weights) / TENSORS
        only_for = None if is_whole or origin == self.talks else self._input_tokens
        if isinstance(origin, Fragments):  # They are aligned anew, among themselves.
            training = replace(self.training, tokenized=True, casing="keep")
            stages = Stages(self.run, [self._fragments(origin)], training)
            return stages.phrase_table(stages.everything, only_for)
        stages, used = self._pairs(origin)
        return stages.phrase_table(used, only_for)

    def language_model(self, origin: Part | Interpolation) -> Path:
        if isinstance(origin, Interpolation):
            files = list(map(self.language_model, origin.parts))
            return lm_mixture(self.run, files, self._weigh(files)) / TENSORS
        stages, used = self._pairs(origin)
        return stages.language_model(used)

    def selection_curves(self, system: Blueprint) -> dict[Method, Curve]:
        """Figure 2: an LM of the talks and a share of the pool replaces the system's only one.

        Its table and its weights stay. All methods end at the whole pool.
        """
        sets = [self.tokenized(self.data.dev), self.tokenized(self.data.test)]

        def measure(part: Part) -> CurvePoint:
            corpus, (_, used) = self._whole.corpus, self._pairs(part)
            return CurvePoint(
                *_try_lm(self.run, system, corpus, used, self.training.lm_order, sets)
            )

        shares, methods = sorted(set(self.selection.shares)), get_args(Method)
        parts = {
            m: {s: self.all.select(m, m, s) for s in shares} | {1.0: self.all} for m in methods
        }
        found = self.run.each(dict.fromkeys(p for m in methods for p in parts[m].values()), measure)
        return {m: {share: found[part] for share, part in parts[m].items()} for m in methods}

    def sizes(self, origin: Part | Fragments, filtered: bool = False) -> Sizes:
        """`filtered` leaves out the pairs that are too long or uneven for a table."""
        if isinstance(origin, Fragments):
            found = self._fragments(origin)
            sides = found.source, found.target
            return Sizes(len(found), *(sum(line.count(" ") + 1 for line in s) for s in sides))
        stages, used = self._pairs(origin)
        used = used & stages.corpus.keep if filtered else used
        texts = stages.corpus.source, stages.corpus.target
        return Sizes(int(used.sum()), *(int(text.ids.lengths[used].sum()) for text in texts))

    def encode(self, lines: list[str], side: Side, casing: Casing = "lower") -> list[str]:
        """Raw text as tokens, by default the models' own."""
        return _encode(self.run, lines, replace(text_settings(self.training, side), casing=casing))

    def tokenized(self, corpus: ParallelCorpus, casing: Casing = "lower") -> ParallelCorpus:
        """With its references as tokens."""
        references = [self.encode(lines, "target", casing) for lines in corpus.references]
        return ParallelCorpus(corpus.source, references)

    @cached_property
    def _input_tokens(self) -> list[str] | None:
        """None under a morphology, whose lattices depend on all the words that a table has."""
        if self._whole.morphology:
            return None
        models = [self.table(self.talks, True)], [self.language_model(self.talks)], [1.0]
        return _read(self.run, Blueprint.assemble(Translator, self._whole, *models), self._inputs)

    def _pairs(self, part: Part) -> tuple[Stages, Tensor]:
        """The stages that hold the part, and which of their pairs it has: bool [pairs]."""
        if part == self.talks:
            return self._own, self._own.everything
        masks, selection = self._whole.masks, self.selection
        used = torch.stack([masks[number] for number in part.corpora]).any(0)
        if part.method is not None:
            settings = RankingSettings(part.method, order=selection.order, seed=selection.seed)
            folder = _rank(self.run, self._whole.corpus, masks, settings)
            tensors, _ = load_tensors(folder / TENSORS, "ranking")
            sizes = [int(mask.sum()) for mask in masks[1:]]
            ranking = PoolRanking(tensors["scores"], tensors["lengths"], sizes)
            kept = ranking.keep(Cut(part.share, selection.unit, selection.per_corpus))
            used[~masks[0]] &= torch.cat(kept).to(used.device)
        return self._whole, used

    def _weigh(self, lms: list[Path]) -> list[float]:
        if len(lms) == 1:
            return [1.0]
        tokens = [line for lines in self.tokenized(self._dev).references for line in lines]
        return mixture_weights(self.run, lms, tokens)

    def _fragments(self, origin: Fragments) -> ParallelCorpus:
        stages, used = self._pairs(origin.part)
        folder = _extract_fragments(self.run, self.table(self.talks, True), stages.corpus, used)
        source, target = (read_lines(folder / name) for name in _SIDES)
        return ParallelCorpus(source, [target])


@value_step("tokens of the test sets")
def _encode(steps: Steps, lines: list[str], settings: TextSettings) -> list[str]:
    return TextPipeline(settings).encode(lines)


@step("{settings.method} ranking")
def _rank(
    steps: Steps,
    folder: Path,
    corpus: EncodedCorpus,
    masks: list[Tensor],
    settings: RankingSettings,
) -> None:
    """By the target side alone, as the paper found best."""
    with TemporaryDirectory(dir=folder) as scratch:
        talks, *pool = files = [Path(scratch, f"{number}.txt") for number in range(len(masks))]
        for file, mask in zip(files, masks, strict=True):
            write_lines(file, corpus.sides(mask)[1].lines())
        ranking = rank_pool(Pool.of_files(pool), talks, settings, device=steps.device)
    tensors = {"scores": ranking.scores, "lengths": ranking.lengths}
    save_tensors(folder / TENSORS, "ranking", tensors, {})


@value_step("trial of an LM")
def _try_lm(
    steps: Steps,
    system: Blueprint,
    corpus: EncodedCorpus,
    used: Tensor,
    order: int,
    sets: list[ParallelCorpus],
) -> list[float]:
    """BLEU on each set, and the perplexity of the first. Their references are tokens."""
    _, text = corpus.sides(used)
    with stage_job(steps) as job, TemporaryDirectory(dir=steps.folder) as scratch:
        # Every LM has the words of all corpora, so that none gains by knowing fewer.
        lm = estimate_kneser_ney(text, order, (), text.vocabulary, strip_markers=True, job=job)
        lm.save(file := Path(scratch, TENSORS))
        translator, figures = replace(system, language_models=[file]).load(steps.device), []
        for each in sets:
            chunks = translator.chunks(each.source)
            tokens = [line for chunk in chunks for line in translator.decode(chunk.inputs)]
            figures.append(Bleu(each.references, "none", device=steps.device).corpus_score(tokens))
        dev = Text.from_lines(sets[0].target).ids_in(lm.vocabulary, lm.unknown_word)
        return [*figures, 10 ** -float(lm.score_words(dev).values.double().mean())]


@value_step("inputs of the search")
def _read(steps: Steps, system: Blueprint, lines: list[str]) -> list[str]:
    chunks = system.load(steps.device).chunks(lines)
    return [line for chunk in chunks for line in chunk.inputs.lattices.arc_words().lines()]


@step("fragments")
def _extract_fragments(
    steps: Steps, folder: Path, table: Path, corpus: EncodedCorpus, used: Tensor
) -> None:
    source, target = (text.lines() for text in corpus.sides(used))
    pairs = (([one], [other]) for one, other in zip(source, target, strict=True))
    fragments = extract_fragments(PhraseTable.load(table, steps.device), pairs)
    found = ParallelCorpus.concatenate([*fragments])
    for name, lines in zip(_SIDES, (found.source, found.target), strict=True):
        write_lines(folder / name, lines)
