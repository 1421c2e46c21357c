"""The one builder of systems, under `train`, `Translator.fit` and the recipes.

`build_system` follows the settings. A recipe that combines models in a way of its own takes them
from `Stages` and the mixtures here, and gives them to `Blueprint.assemble`.
"""

import logging
import random
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from inspect import unwrap
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, TypeVar, cast

import torch
from torch import Tensor

from mt_torch.corpus.parallel import ParallelCorpus
from mt_torch.decode.settings import SearchSettings
from mt_torch.errors import InputError, StrPath
from mt_torch.features.base import Feature
from mt_torch.features.maxent import maxent_features
from mt_torch.features.model import standard_features
from mt_torch.features.spelling import UnlistedWords
from mt_torch.features.standard import ClassLanguageModel, InputFeature
from mt_torch.jobs.paging import limit_pages
from mt_torch.jobs.resources import Resources, parse_memory
from mt_torch.jobs.steps import Steps, step, value_step
from mt_torch.jobs.storage import stored_kind
from mt_torch.kernels.devices import Device, choose_device
from mt_torch.lm.mixture import estimate_weights, mix_models
from mt_torch.lm.model import NGramModel
from mt_torch.maxent.reordering import ReorderingModel
from mt_torch.nbest.features import UNKNOWN_WORD_PENALTY, Weights, weight_vector
from mt_torch.phrases.mixture import mix_tables
from mt_torch.phrases.table import PhraseTable
from mt_torch.preprocess.morphology.settings import MorphologySettings
from mt_torch.preprocess.pipeline import TextPipeline
from mt_torch.rescore.neural import NeuralModel
from mt_torch.syntax.parser import identify_parser
from mt_torch.syntax.trees import Trees
from mt_torch.system.second_pass import BILINGUAL, NEURAL, SecondPass
from mt_torch.system.settings import (
    MIN_DEV_PAIRS,
    NOTHING_READY,
    Ingredients,
    Quality,
    TrainingSettings,
)
from mt_torch.system.stages import TENSORS, Stages
from mt_torch.system.tuning import tune_by_sweep, tune_system
from mt_torch.tensors.text import Text
from mt_torch.tensors.vocabulary import Vocabulary
from mt_torch.tune.settings import TuningSettings

if TYPE_CHECKING:
    from mt_torch.system.translator import Translator

logger = logging.getLogger(__name__)

System = TypeVar("System", bound="Translator")

HELD_OUT_PAIRS = 1000
HELD_OUT_SHARE = 0.15
_WORD_LMS_SHARE = 0.6  # of their usual first weight, beside class LMs
_LEAST_KNOWN_TO_LM = 0.9  # shares of the corpus' tokens
_LEAST_KNOWN_TO_MAXENT = 0.3


@dataclass(frozen=True)
class Blueprint:
    """A system as the files of its models, which is all that a step needs to be keyed by it."""

    kind: type["Translator"] = field(compare=False)  # what it loads as
    source: Path  # the folder of each side's pipeline
    target: Path
    morphology: MorphologySettings | None
    tables: Sequence[Path]
    language_models: Sequence[Path]
    lm_shares: Sequence[float]  # of the LMs' initial weight
    maxent: Path | None
    search: SearchSettings
    parser: str | None
    parser_version: str | None
    weights: Weights | None = None  # None: the initial ones
    features: Sequence[Feature] = field(default=(), compare=False)  # the user's own
    word_list: Path | None = None  # for a system of characters
    class_lms: Sequence[Path] = ()
    second_pass: Path | None = None  # the folder of its count-based models
    neural: Path | None = None
    # These describe it, and do not tell it from another.
    name: str = field(default="", compare=False)
    pairs: int = field(default=0, compare=False)
    dev_scores: dict[str, float] = field(default_factory=dict, compare=False)

    @staticmethod
    def assemble(
        kind: type["Translator"],
        stages: Stages,
        tables: Sequence[Path],
        language_models: Sequence[Path],
        lm_shares: Sequence[float],
    ) -> "Blueprint":
        """These models, with the stages' text pipelines and search."""
        settings = stages.settings
        return Blueprint(
            kind,
            stages.source_folder,
            stages.target_folder,
            stages.morphology and replace(stages.morphology, treebank=None),
            tables,
            language_models,
            lm_shares,
            None,
            settings.search,
            settings.parser,
            settings.parser and identify_parser(settings.parser),
            pairs=int(stages.corpus.keep.sum()),
        )

    def load(self, device: torch.device) -> "Translator":
        tables = [PhraseTable.load(file, device) for file in self.tables]
        lms = [NGramModel.load(file, device) for file in self.language_models]
        maxent = ReorderingModel.load(self.maxent, device) if self.maxent else None
        features = standard_features(tables, lms, self.search.decoder, maxent, self.lm_shares)
        has_lattices = self.morphology and self.search.decoder == "stack"
        if has_lattices or InputFeature.name in (self.weights or ()):
            features.append(InputFeature())
        for number, file in enumerate(self.class_lms):
            features.append(ClassLanguageModel.load(f"ClassLM{number}", file))
        if self.word_list:
            features.append(UnlistedWords.load(UnlistedWords.name, self.word_list))
        sides = self.pipelines(device)
        second = SecondPass.load(self.second_pass) if self.second_pass else None
        if second and self.neural:
            second = second.with_neural(NeuralModel.load(self.neural))
        features += self.features
        translator = self.kind(features, None, self.search, *sides, self.parser, None, second)
        if self.weights:
            layout = {name: len(values) for name, values in translator.weights.items()}
            weight_vector({UNKNOWN_WORD_PENALTY: [1.0]} | self.weights, layout)  # None may lack.
            translator.weights = self.weights
        return translator.to(device)

    def pipelines(self, device: torch.device) -> tuple[TextPipeline, TextPipeline]:
        source = TextPipeline.read_from(self.source, "source", device)
        if self.morphology and source.morphology:
            schemes, approximate = self.morphology.schemes, self.morphology.approximate
            morphology = replace(source.morphology, schemes=schemes, approximate=approximate)
            source = replace(source, morphology=morphology)
        return source, TextPipeline.read_from(self.target, "target", device)

    def tuned(
        self,
        steps: Steps,
        dev: ParallelCorpus,
        settings: TuningSettings,
        trees: Trees | Path | None = None,
    ) -> "Blueprint":
        """Tuning starts from the present weights. `trees` are those of `dev`."""
        # What a user's own code computes has no key, so nothing that rests on it is kept.
        tune = unwrap(_tune) if self.features else _tune
        weights, scores = tune(steps, self, dev, settings, trees)
        return replace(self, weights=weights, dev_scores=scores)


def build_system(
    kind: type["Translator"],
    steps: Steps,
    corpus: ParallelCorpus,
    settings: TrainingSettings,
    dev: ParallelCorpus | None = None,
    ready: Ingredients = NOTHING_READY,
    background: Sequence[ParallelCorpus] = (),
    features: Sequence[Feature] = (),
) -> Blueprint:
    """Train and tune. Without `dev`, pairs are held out, and rejoin training after tuning.

    `background` corpora are out of domain. One with empty sources serves only the LM.
    """
    _check_ingredients(ready, settings, dev is not None, background)
    maxent = _check_maxent(ready, settings) if ready.maxent else None
    holds_out = dev is None
    corpus, dev, withheld = _divide(corpus, dev, settings, tunes=ready.weights is None)
    stages = Stages(steps, [corpus, *background], settings, ready.alignments)
    ready = replace(ready, language_models=[_ready_lm(stages, lm) for lm in ready.language_models])
    if maxent is not None:
        _check_maxent_words(stages, maxent, ready.maxent)
    unseen = stages.everything.clone()
    unseen[withheld] = False
    needs_trees = maxent.needs_trees if maxent else _trains_maxent_on_trees(settings)
    trees = stages.trees(ready.trees) if needs_trees and (holds_out or not maxent) else None
    models, quality = _Models(stages, ready, dev, unseen, trees), _quality(settings, ready, dev)

    def assemble(used: Tensor) -> Blueprint:
        lms, shares = models.language_models(used)  # They are quick, and may refuse the text.
        system = Blueprint.assemble(kind, stages, models.tables(used), lms, shares)
        spells = settings.units == "characters" and settings.search.decoder == "stack"
        words = stages.word_list(used) if spells and background else None
        system = replace(system, maxent=models.maxent(used), features=features, word_list=words)
        if quality == "fast":
            return system
        return replace(
            system,
            lm_shares=[share * _WORD_LMS_SHARE for share in shares],
            class_lms=stages.class_lms(used),
            second_pass=stages.second_pass(used),
            neural=stages.neural_model(unseen, dev) if quality == "best" else None,
        )

    if dev is None or ready.weights is not None:
        return replace(assemble(stages.everything), weights=ready.weights)

    dev_trees: Trees | Path | None = Path(ready.dev_trees) if ready.dev_trees else None
    if holds_out and trees is not None:
        dev_trees = trees.select((~unseen).nonzero().squeeze(1))
    tuned = assemble(unseen).tuned(steps, dev, settings.tuning, dev_trees)
    final = assemble(stages.everything) if withheld else tuned
    return replace(final, weights=tuned.weights, dev_scores=tuned.dev_scores)


def fit_system(
    kind: type[System],
    corpus: ParallelCorpus,
    dev: ParallelCorpus | None,
    background: Sequence[ParallelCorpus],
    features: Iterable[Feature],
    options: Mapping[str, Any],
    device: Device,
    work_folder: StrPath | None,
    memory: str,
) -> System:
    """`Translator.fit`. The options are those of the settings and of the ready parts together."""
    names = {name for each in Ingredients.options() for name in (each.name, *each.path)}
    ready = {name: options[name] for name in (names | {"weights"}) & options.keys()}
    settings = TrainingSettings.of(**{n: v for n, v in options.items() if n not in ready})
    settings = settings.updated(aligner={"max_length": settings.max_length})
    resources, own = Resources(parse_memory(memory)), list(features)
    # The models are mapped, and outlive their files.
    with TemporaryDirectory(ignore_cleanup_errors=True) as folder, limit_pages(resources.memory):
        steps = Steps(work_folder or folder, choose_device(device), resources)
        parts = Ingredients.of(**ready)
        system = build_system(kind, steps, corpus, settings, dev, parts, background, own)
        return cast(System, system.load(steps.device))


@value_step("mixture weights")
def mixture_weights(steps: Steps, language_models: Sequence[Path], dev: list[str]) -> list[float]:
    """Those that suit the tokens of `dev` best. They serve tables too (Foster and Kuhn 2007)."""
    models = [NGramModel.load(file, steps.device) for file in language_models]
    weights = estimate_weights(models, Text.from_lines(dev), "the dev set")
    logger.info("Mixture weights: %s.", ", ".join(f"{weight:.3f}" for weight in weights))
    return weights


@step("LM mixture")
def lm_mixture(steps: Steps, folder: Path, files: Sequence[Path], weights: list[float]) -> None:
    models = [NGramModel.load(file, steps.device) for file in files]
    mix_models(models, weights).save(folder / TENSORS)


@step("table mixture")
def table_mixture(steps: Steps, folder: Path, files: Sequence[Path], weights: list[float]) -> None:
    tables = [PhraseTable.load(file, steps.device) for file in files]
    mix_tables(tables, weights).save(folder / TENSORS)


@value_step("tuned weights")
def _tune(
    steps: Steps,
    system: Blueprint,
    dev: ParallelCorpus,
    settings: TuningSettings,
    trees: Trees | Path | None,
) -> tuple[Weights, dict[str, float]]:
    translator = system.load(steps.device)
    if system.morphology and system.morphology.lattice_weight == "sweep":
        result = tune_by_sweep(translator, dev, settings)
    else:
        result = tune_system(translator, dev, settings, trees)
    return result.weights, result.final


@dataclass(frozen=True)
class _Models:
    """The models of an in-domain corpus and of background corpora, combined as in FBK 2.2."""

    stages: Stages
    ready: Ingredients
    dev: ParallelCorpus | None  # Mixtures are weighted on it,
    unseen: Tensor  # with models of these pairs, which exclude it: bool [pairs]
    trees: Trees | None

    def tables(self, used: Tensor) -> list[Path]:
        """From the pairs in `used`, bool [pairs], as are the other models."""
        stages, method = self.stages, self.stages.settings.combine_tables
        tables = {
            number: stages.phrase_table(mask & used)
            for number, mask in enumerate(self._groups(method))
            if number == 0 or (mask & used & stages.corpus.keep).any()
        }
        files = list(tables.values())
        if method != "linear" or len(files) == 1:
            return files
        weights = [self._corpus_weights[number] for number in tables]
        return [table_mixture(stages.steps, files, weights) / TENSORS]

    def language_models(self, used: Tensor) -> tuple[list[Path], list[float]]:
        """And the share of their total weight that each starts with."""
        stages, ready = self.stages, [*map(Path, self.ready.language_models)]
        method = stages.settings.combine_lms or ("log-linear" if ready else "linear")
        files = ready or [stages.language_model(mask & used) for mask in self._groups(method)]
        if len(files) == 1 or (ready and method != "linear"):
            return files, [1 / len(files)] * len(files)
        weights = self._weigh(ready) if ready else self._corpus_weights
        if method == "log-linear":
            return files, weights
        return [lm_mixture(stages.steps, files, weights) / TENSORS], [1.0]

    def maxent(self, used: Tensor) -> Path | None:
        if self.ready.maxent:
            return Path(self.ready.maxent)
        if self.stages.settings.maxent_kind is None:
            return None
        return self.stages.reordering_model(used, self.trees)

    def _groups(self, method: str) -> list[Tensor]:
        """The pairs of each model that a method starts from."""
        masks = self.stages.masks
        groups = {
            "in-domain": masks[:1],
            "concatenate": [self.stages.everything],
            "either": [masks[0], ~masks[0]],
        }
        return groups.get(method, masks)

    @cached_property
    def _corpus_weights(self) -> list[float]:
        return self._weigh([self.stages.language_model(m & self.unseen) for m in self.stages.masks])

    def _weigh(self, files: list[Path]) -> list[float]:
        if self.dev is None:
            logger.warning("Without a dev set, all parts of a mixture get the same weight.")
            return [1 / len(files)] * len(files)
        return mixture_weights(self.stages.steps, files, self.stages.encode_references(self.dev))


def _divide(
    corpus: ParallelCorpus, dev: ParallelCorpus | None, settings: TrainingSettings, tunes: bool
) -> tuple[ParallelCorpus, ParallelCorpus | None, list[int]]:
    """All training pairs, the dev set, and the training pairs that are in the dev set."""
    if dev is not None and settings.add_dev:
        sets = (zip(dev.source, lines, strict=True) for lines in dev.references)
        pairs = dict.fromkeys(pair for each in sets for pair in each if pair[1].strip())
        added = ParallelCorpus([source for source, _ in pairs], [[target for _, target in pairs]])
        whole = ParallelCorpus.concatenate([corpus, added])
        return whole, dev, list(range(len(corpus), len(whole)))
    if dev is None and tunes and (withheld := _hold_out(corpus, settings)):
        return corpus, corpus.select(withheld), withheld
    return corpus, dev, []


def _hold_out(corpus: ParallelCorpus, settings: TrainingSettings) -> list[int]:
    """Random pairs whose sentences occur once, since a repeated one would be learned by heart.

    Words that are spelled out recur in real input, and so there any pair will do.
    """
    sources, targets = Counter(corpus.source), Counter(corpus.target)
    eligible = [
        number
        for number, (source, target) in enumerate(zip(corpus.source, corpus.target, strict=True))
        if (sources[source] == targets[target] == 1 or settings.units == "characters")
        and all(0 < len(side.split()) <= settings.max_length for side in (source, target))
    ]
    size = min(HELD_OUT_PAIRS, int(HELD_OUT_SHARE * len(corpus)), len(eligible))
    if size < MIN_DEV_PAIRS:
        logger.warning("Too few distinct pairs to hold out a dev set, so nothing is tuned.")
        return []
    logger.info("Holding out %s pairs for tuning; they rejoin training afterwards.", f"{size:,}")
    return sorted(random.Random(settings.tuning.seed).sample(eligible, size))


def _quality(settings: TrainingSettings, ready: Ingredients, dev: ParallelCorpus | None) -> Quality:
    """More models need more weights, so ready ones decide. With none to be had, it is fast."""
    if ready.weights is None:
        return "fast" if dev is None else settings.quality
    if NEURAL in ready.weights:
        return "best"
    return "standard" if BILINGUAL in ready.weights else "fast"


def _trains_maxent_on_trees(settings: TrainingSettings) -> bool:
    return settings.variant in ("lar", "bracket")


def _check_ingredients(
    ready: Ingredients,
    settings: TrainingSettings,
    has_dev: bool,
    background: Sequence[ParallelCorpus],
) -> None:
    if ready.alignments and not settings.tokenized:
        raise InputError("ready alignments count tokens, so the corpus must be tokenized")
    if (ready.alignments or ready.trees) and has_dev and settings.add_dev:
        raise InputError("the dev set cannot join training: the ready links or trees lack it")
    needs_btg = ready.trees or settings.parser or _trains_maxent_on_trees(settings)
    if settings.search.decoder != "btg" and needs_btg:
        raise InputError("trees, and the lar and bracket variants, need the btg decoder")
    if _trains_maxent_on_trees(settings) and not (ready.maxent or ready.trees or settings.parser):
        raise InputError(f"the {settings.variant} variant needs source trees, or a parser")
    if ready.trees and has_dev and not (ready.dev_trees or settings.parser or ready.weights):
        raise InputError("the dev set needs trees too; give dev trees, or a parser")
    if ready.language_models and settings.combine_lms in ("concatenate", "in-domain"):
        raise InputError("ready LMs take the place of all others; combine them (log-)linearly")
    for number, corpus in enumerate(background, 1):
        if not any(line.strip() for line in corpus.target):
            raise InputError(f"background corpus {number} has no target words; leave it out")


def _check_maxent(ready: Ingredients, settings: TrainingSettings) -> ReorderingModel:
    assert ready.maxent is not None
    model = ReorderingModel.load(ready.maxent, "cpu")
    if settings.variant not in (None, model.kind):
        cause = f"is a {model.kind} model, but the variant is {settings.variant}"
        raise InputError(cause, ready.maxent)
    maxent_features(model, settings.search.decoder)  # They refuse a model that they cannot use.
    has_trees = settings.parser or ready.trees or ready.dev_trees or ready.weights
    if model.needs_trees and not has_trees:
        cause = f"is a {model.kind} model, so tuning needs source trees, or a parser"
        raise InputError(cause, ready.maxent)
    return model


def _ready_lm(stages: Stages, path: StrPath) -> Path:
    """Its file in the native format, which is mapped where ARPA would be parsed again and again."""
    file = Path(path) if stored_kind(path) else _read_arpa(stages.steps, Path(path)) / TENSORS
    known = _known_share(stages.corpus.target, NGramModel.load(file, "cpu").vocabulary)
    if known < _LEAST_KNOWN_TO_LM:
        message = "%s lacks %.0f%% of the target tokens. Is it tokenized and cased like them?"
        logger.warning(message, path, 100 * (1 - known))
    return file


@step("ready LM")
def _read_arpa(steps: Steps, folder: Path, file: Path) -> None:
    NGramModel.load(file, steps.device).save(folder / TENSORS)


def _check_maxent_words(stages: Stages, maxent: ReorderingModel, path: StrPath | None) -> None:
    source, target = stages.corpus.source, stages.corpus.target
    sides = maxent.lexicon.words["source"], maxent.lexicon.words["target"]
    straight, swapped = ([*map(_known_share, (source, target), s)] for s in (sides, sides[::-1]))
    if sum(swapped) > sum(straight):
        cause = "was trained in the other direction; train it with its source and target swapped"
        raise InputError(cause, path)
    if min(straight) < _LEAST_KNOWN_TO_MAXENT:
        raise InputError(
            f"knows {straight[0]:.0%} of the source tokens and {straight[1]:.0%} of the target "
            "tokens; train it on these languages, tokenized and cased like this system",
            path,
        )


def _known_share(text: Text, vocabulary: Vocabulary) -> float:
    return float((text.ids_in(vocabulary).values >= 0).float().mean())
