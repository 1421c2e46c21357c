"""The stages that turn corpora into models. Each is a cached step, and gives a file."""

import logging
import shutil
import sys
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain, compress
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from mt_torch.align.aligner import Aligner
from mt_torch.align.links import read_links
from mt_torch.align.settings import AlignerSettings
from mt_torch.corpus.lines import read_lines, write_lines
from mt_torch.corpus.parallel import ParallelCorpus, filter_lengths
from mt_torch.errors import InputError, StrPath
from mt_torch.features.spelling import UnlistedWords
from mt_torch.features.standard import ClassLanguageModel
from mt_torch.jobs.parts import Job, open_job
from mt_torch.jobs.steps import Steps, digest, step
from mt_torch.jobs.storage import load_tensors, save_tensors
from mt_torch.kernels.devices import CPU
from mt_torch.kernels.threads import map_batches
from mt_torch.lattice.batch import Lattices
from mt_torch.lm.classes import estimate_class_lm
from mt_torch.lm.estimation import refuse_markers
from mt_torch.lm.kneser_ney import estimate_kneser_ney
from mt_torch.maxent.reordering import ReorderingModel
from mt_torch.maxent.settings import ExampleSettings, MaxEntSettings
from mt_torch.neural.settings import NetworkSettings
from mt_torch.phrases.pruning import filter_table
from mt_torch.phrases.scoring import score_phrase_pairs
from mt_torch.phrases.settings import PhraseSettings
from mt_torch.phrases.statistics import count_phrase_pairs
from mt_torch.preprocess.morphology.model import Morphology, check_notation
from mt_torch.preprocess.morphology.settings import MorphologySettings
from mt_torch.preprocess.pipeline import Side, TextPipeline, TextSettings
from mt_torch.preprocess.tokenizer import Tokenizer
from mt_torch.rescore.neural import NeuralModel
from mt_torch.syntax.parser import identify_parser
from mt_torch.syntax.reading import read_trees
from mt_torch.syntax.trees import Trees
from mt_torch.system.inputs import load_parser
from mt_torch.system.second_pass import SecondPass
from mt_torch.system.settings import TrainingSettings
from mt_torch.tensors.ragged import Ragged
from mt_torch.tensors.text import Text
from mt_torch.tensors.vocabulary import Vocabulary

logger = logging.getLogger(__name__)

TENSORS = "tensors.safetensors"  # the file of a step that makes one model or text
SECOND_PASS_WORDS = 3_000_000  # for it and the class LMs, which take about 350 bytes for each
_CLASS_COUNTS, _CLASS_ORDER = (150, 500), 7
_ANALYSES, _TREES = "analyses.txt.gz", "trees.conllu"


@dataclass(frozen=True)
class EncodedCorpus:
    """The steps that hold a corpus as word ids. They are read when first needed."""

    source_folders: tuple[Path, ...]  # one per segmentation scheme, with the finest last
    target_folder: Path
    max_length: int
    device: torch.device = field(compare=False)

    @cached_property
    def sources(self) -> list[Text]:
        return [_load_text(folder).to(self.device) for folder in self.source_folders]

    @property
    def source(self) -> Text:
        return self.sources[-1]

    @cached_property
    def target(self) -> Text:
        return _load_text(self.target_folder).to(self.device)

    @cached_property
    def keep(self) -> Tensor:
        """The pairs that are short and even enough to align: bool [pairs]."""
        return filter_lengths(self.source, self.target, self.max_length).keep

    def sides(self, used: Tensor) -> tuple[Text, Text]:
        """The pairs in `used` [pairs], under each scheme in turn."""
        pairs = used.nonzero().squeeze(1)
        source = Text.concatenate([text.select(pairs) for text in self.sources])
        return source, self.target.select(pairs.repeat(len(self.sources)))

    def aligned(self, alignment: Path, used: Tensor) -> tuple[Text, Text, list[Ragged]]:
        """Both sides and all alignments of the kept pairs among `used` [pairs]."""
        tensors, stored = load_tensors(alignment / TENSORS, "word alignment")
        rows = used[self.keep].repeat(len(self.sources)).nonzero().squeeze(1)
        links = [
            Ragged(tensors[f"links {n}"], tensors[f"offsets {n}"]).to(self.device).select(rows)
            for n in range(stored["count"])
        ]
        return *self.sides(used & self.keep), links


class Stages:
    """Corpora that are tokenized and aligned together, so that any of their pairs can give a model.

    The first corpus is in-domain. One without source text serves only language models.
    """

    def __init__(
        self,
        steps: Steps,
        corpora: Sequence[ParallelCorpus],
        settings: TrainingSettings,
        alignments: Sequence[StrPath] = (),
    ) -> None:
        """Ready `alignments` take the aligner's place."""
        self.steps, self.settings, self._alignments = steps, settings, alignments
        self.morphology = settings.source_morphology()
        whole, sizes = (
            ParallelCorpus.concatenate(corpora),
            torch.tensor([*map(len, corpora)], device=CPU),
        )
        held = sum(map(sys.getsizeof, chain(whole.source, *whole.references)))
        steps.held_bytes = max(steps.held_bytes, held)
        # Each side's pipeline lies in a step's folder.
        self.source_folder, sources = self._encode_source(whole)
        target = text_settings(settings, "target")
        self.target_folder = _encode(steps, whole.target, target, len(corpora[0]))
        self.corpus = EncodedCorpus(sources, self.target_folder, settings.max_length, steps.device)
        owners = torch.repeat_interleave(sizes).to(steps.device)
        self.masks = [owners == number for number in range(len(corpora))]  # bool [pairs] each
        self.everything = torch.ones_like(self.masks[0])
        self._report_lengths([any(map(str.strip, corpus.source)) for corpus in corpora[1:]])

    def phrase_table(self, used: Tensor, only_for: list[str] | None = None) -> Path:
        """From the pairs in `used`, bool [pairs], as are the other models.

        With `only_for`, it keeps the phrases of those tokenized lines, with the same scores.
        """
        inputs = self.corpus, self.alignment, used, self.settings.phrases, only_for
        return _phrase_table(self.steps, *inputs) / TENSORS

    def language_model(self, used: Tensor) -> Path:
        """It also learns from the pairs that are too long or uneven to align."""
        order, strip = self.settings.lm_order, self.settings.strip_markers
        return _language_model(self.steps, self.target_folder, used, order, strip) / TENSORS

    def word_list(self, used: Tensor) -> Path:
        """The words that a target side of characters spells."""
        return _word_list(self.steps, self.target_folder, used) / TENSORS

    def reordering_model(self, used: Tensor, trees: Trees | None) -> Path:
        """From the first alignment. `trees` are those of all pairs."""
        copies = len(self.corpus.source_folders)  # Each scheme repeats the evidence.
        settings = {
            "kind": self.settings.maxent_kind,
            "per_gap": max(1, ExampleSettings.per_gap // copies),
            "variance": MaxEntSettings.variance / copies,
            "window": max(2, self.settings.search.swap_window),
            "back_off": self.settings.maxent_back_off,
        }
        folder = _reordering_model(self.steps, self.corpus, self.alignment, used, settings, trees)
        return folder / TENSORS

    def class_lms(self, used: Tensor) -> list[Path]:
        """The files of `ClassLanguageModel`s, from in-domain pairs."""
        folder = _class_lms(self.steps, self.target_folder, self._sample(used))
        return [folder / ClassLanguageModel.file_name.format(size) for size in _CLASS_COUNTS]

    def second_pass(self, used: Tensor) -> Path:
        """The folder of its count-based models, from in-domain pairs and their first alignment."""
        return _second_pass(self.steps, self.corpus, self.alignment, self._sample(used))

    def neural_model(self, used: Tensor, dev: ParallelCorpus | None) -> Path:
        """Its folder. It learns from in-domain pairs, under the finest scheme."""
        source = TextPipeline.read_from(self.source_folder, "source", self.steps.device)
        if self.morphology and source.morphology:
            finest = replace(source.morphology, schemes=self.morphology.schemes[-1:])
            source = replace(source, morphology=finest)
        dev = dev or ParallelCorpus([], [[]])
        sides = source.encode(dev.source), self.encode_references(dev)[: len(dev)]
        used, settings = used & self.masks[0], self.settings.network
        return _neural_model(self.steps, self.corpus, self.alignment, used, sides, settings)

    def _sample(self, used: Tensor) -> Tensor:
        """In-domain pairs, thinned out evenly if they have too many words."""
        used = used & self.masks[0] & self.corpus.keep
        words = int(self.corpus.target.ids.lengths[used].sum()) * len(self.corpus.sources)
        passed = used.cumsum(0) * min(words, SECOND_PASS_WORDS) // max(words, 1)
        return passed.diff(prepend=passed.new_zeros(1)) > 0

    def trees(self, path: StrPath | None) -> Trees:
        """Of all source sentences, from a file or else from the parser."""
        if path is None:
            parser, source = self.settings.parser, self.corpus.source_folders[-1]
            path = _parse(self.steps, source, parser, parser and identify_parser(parser)) / _TREES
        return read_trees(path, self.corpus.source)

    def encode_references(self, corpus: ParallelCorpus) -> list[str]:
        """All of them, in the language models' tokens."""
        pipeline = TextPipeline.read_from(self.target_folder, "target", self.steps.device)
        return pipeline.encode(chain(*corpus.references))

    @cached_property
    def alignment(self) -> Path:
        """The step that holds the links of all kept pairs."""
        settings = self.settings
        if self._alignments:
            return _read_alignments(self.steps, self.corpus, [*map(Path, self._alignments)])
        longest = max(settings.aligner.max_length, settings.max_length)
        aligner = replace(settings.aligner, max_length=longest)
        aligners = [(aligner, settings.heuristics)]
        if settings.independent_heuristics:
            aligners.append((replace(aligner, agreement=False), settings.independent_heuristics))
        return _align(self.steps, self.corpus, aligners)

    def _encode_source(self, corpus: ParallelCorpus) -> tuple[Path, tuple[Path, ...]]:
        morphology, settings = self.morphology, text_settings(self.settings, "source")
        if morphology:
            check_notation(corpus.source, settings.language, morphology.analysed)
        words = _encode(self.steps, corpus.source, settings, translations=corpus.target)
        if not morphology:
            return words, (words,)
        treebank = Path(morphology.treebank) if morphology.treebank else None
        analysis = _analyse(self.steps, words, morphology.analysed, treebank)
        return analysis, tuple(_segment(self.steps, analysis, name) for name in morphology.schemes)

    def _report_lengths(self, is_parallel: Sequence[bool]) -> None:
        paired = torch.stack([self.masks[0], *compress(self.masks[1:], is_parallel)]).any(0)
        pairs = paired.nonzero().squeeze(1)
        sides = self.corpus.source.select(pairs), self.corpus.target.select(pairs)
        lengths = filter_lengths(*sides, self.settings.max_length)
        if not lengths.keep.any():
            raise InputError(f"there is nothing to train on. {lengths}")
        logger.info("%s", lengths)
        if lines := len(paired) - len(pairs):
            logger.info("%s more lines of target text serve the language model.", f"{lines:,}")


def text_settings(settings: TrainingSettings, side: Side) -> TextSettings:
    if side == "source" and settings.morphology.analysed:
        return TextSettings(settings.source_language, True, "keep", side)
    language = settings.source_language if side == "source" else settings.target_language
    tokenizer: Tokenizer = "characters" if settings.units == "characters" else settings.tokenizer
    casing = settings.casing or (
        "keep" if settings.tokenized or tokenizer == "characters" else "lower"
    )
    return TextSettings(language, settings.tokenized, casing, side, tokenizer)


def stage_job(steps: Steps) -> AbstractContextManager[Job]:
    """For a stage that may have to work in parts, to keep within the memory budget."""
    return open_job(steps.folder / "stage", steps.resources, steps.held_bytes)


@step("{settings.side} tokens")
def _encode(
    steps: Steps,
    folder: Path,
    lines: list[str],
    settings: TextSettings,
    in_domain: int = 0,
    translations: list[str] | None = None,
) -> None:
    """The pipeline learns from all lines, but writes marks as the first `in_domain` ones do."""
    with stage_job(steps) as job:
        pipeline, text = TextPipeline.fit(lines, settings, steps.device, job, translations)
    if 0 < in_domain < len(lines):
        pipeline = pipeline.with_typography(lines[:in_domain])
    pipeline.write_into(folder, settings.side)
    _save_text(text, folder)


@step("source analysis")
def _analyse(
    steps: Steps, folder: Path, words: Path, analysed: bool, treebank: Path | None
) -> None:
    """One analysis serves all schemes."""
    pipeline, lines = TextPipeline.read_from(words, "source", CPU), _load_text(words).lines()
    language = pipeline.settings.language
    given = MorphologySettings(analysed=analysed, treebank=str(treebank) if treebank else None)
    settings = given.resolve(language, False, True)
    assert settings is not None
    morphology = Morphology.fit(lines, language, settings, steps.device)
    replace(pipeline, morphology=morphology).write_into(folder, "source")
    write_lines(folder / _ANALYSES, morphology.analyse(lines))


@step("source segments")
def _segment(steps: Steps, folder: Path, analysis: Path, scheme: str) -> None:
    morphology = TextPipeline.read_from(analysis, "source", CPU).morphology
    assert morphology is not None
    segments = morphology.segment(read_lines(analysis / _ANALYSES), scheme)
    _save_text(Text.from_lines(segments), folder)


@step("word alignment")
def _align(
    steps: Steps,
    folder: Path,
    corpus: EncodedCorpus,
    aligners: Sequence[tuple[AlignerSettings, Sequence[str]]],
) -> None:
    """One alignment of the kept pairs for each heuristic of each aligner."""
    alignments: list[Ragged] = []
    for settings, heuristics in aligners:
        with stage_job(steps) as job:
            _, posteriors = Aligner.fit_with_posteriors(*corpus.sides(corpus.keep), settings, job)
        alignments += map(posteriors.links, heuristics)
    _save_alignments(alignments, folder)


@step("word alignment")
def _read_alignments(steps: Steps, folder: Path, corpus: EncodedCorpus, files: list[Path]) -> None:
    if len(corpus.sources) > 1:
        raise InputError("ready alignments need a single segmentation scheme")
    kept = corpus.keep.nonzero().squeeze(1)
    alignments = [read_links(file, corpus.source, corpus.target).select(kept) for file in files]
    _save_alignments(alignments, folder)


@step("phrase table")
def _phrase_table(
    steps: Steps,
    folder: Path,
    corpus: EncodedCorpus,
    alignment: Path,
    used: Tensor,
    settings: PhraseSettings,
    only_for: list[str] | None,
) -> None:
    with stage_job(steps) as job:
        counted = count_phrase_pairs(*corpus.aligned(alignment, used), settings.max_length, job)
        # Counts are means over the schemes too, or smoothing would see no rare pairs.
        copies = counted.alignment_count * len(corpus.sources)
        table = score_phrase_pairs(replace(counted, alignment_count=copies), settings)
    if only_for is not None:
        table = filter_table(table, [Lattices.from_text(Text.from_lines(only_for))])
    table.save(folder / TENSORS)


@step("language model")
def _language_model(
    steps: Steps, folder: Path, target: Path, used: Tensor, order: int, strip_markers: bool
) -> None:
    text = _load_text(target).to(steps.device)
    if not strip_markers:
        refuse_markers(text, "the target text")
    text = text.select(used.nonzero().squeeze(1))
    with stage_job(steps) as job:
        estimate_kneser_ney(text, order, strip_markers=True, job=job).save(folder / TENSORS)


@step("word list")
def _word_list(steps: Steps, folder: Path, target: Path, used: Tensor) -> None:
    letters = _load_text(target).to(steps.device).select(used.nonzero().squeeze(1))
    UnlistedWords.from_text(letters).save(folder / TENSORS)


@step("source trees")
def _parse(steps: Steps, folder: Path, source: Path, parser: str | None, version: object) -> None:
    trees = load_parser(parser, steps.device).conllu(_load_text(source).lines())
    write_lines(folder / _TREES, trees)


@step("reordering model")
def _reordering_model(
    steps: Steps,
    folder: Path,
    corpus: EncodedCorpus,
    alignment: Path,
    used: Tensor,
    settings: dict[str, Any],
    trees: Trees | None,
) -> None:
    source, target, links = corpus.aligned(alignment, used)
    if trees is not None:
        trees = trees.select((used & corpus.keep).nonzero().squeeze(1))
    ReorderingModel.fit(
        source, target, links[0], trees=trees, device=steps.device, held_out=0, **settings
    ).save(folder / TENSORS)


@step("class LMs")
def _class_lms(steps: Steps, folder: Path, target: Path, used: Tensor) -> None:
    text = _load_text(target).to(steps.device).select(used.nonzero().squeeze(1))

    def fit(size: int) -> None:
        feature = ClassLanguageModel(*estimate_class_lm(text, size, _CLASS_ORDER), text.vocabulary)
        feature.save(folder / feature.file_name.format(size))

    map_batches(fit, _CLASS_COUNTS, steps.device)


@step("second pass")
def _second_pass(
    steps: Steps, folder: Path, corpus: EncodedCorpus, alignment: Path, used: Tensor
) -> None:
    source, target, links = corpus.aligned(alignment, used)
    SecondPass.fit(source, target, links[0], len(corpus.sources)).save(folder)


@step("neural model")
def _neural_model(
    steps: Steps,
    folder: Path,
    corpus: EncodedCorpus,
    alignment: Path,
    used: Tensor,
    dev: tuple[list[str], list[str]],
    settings: NetworkSettings,
) -> None:
    from mt_torch.neural.training import Pairs, train_network  # Lightning is slow to import.

    source, target, links = corpus.aligned(alignment, used)
    finest = torch.arange(len(source), device=steps.device).view(len(corpus.sources), -1)[-1]
    pairs = Pairs(source, target, links[0]).select(finest)
    dev_sides = Text.from_lines(dev[0]), Text.from_lines(dev[1])
    is_usable = filter_lengths(*dev_sides, corpus.max_length).keep
    held = Pairs(*dev_sides).select(is_usable.nonzero().squeeze(1)) if is_usable.any() else None
    checkpoints = steps.folder / f"checkpoints-{digest(corpus, alignment, used, dev, settings)}"
    NeuralModel(train_network(pairs, held, settings, steps.device, checkpoints)).save(folder)
    shutil.rmtree(checkpoints, ignore_errors=True)


def _save_alignments(alignments: Sequence[Ragged], folder: Path) -> None:
    tensors: dict[str, Tensor] = {}
    for number, links in enumerate(alignments):
        tensors |= {f"links {number}": links.values, f"offsets {number}": links.offsets}
    save_tensors(folder / TENSORS, "word alignment", tensors, {"count": len(alignments)})


def _save_text(text: Text, folder: Path) -> None:
    tensors = {"words": text.vocabulary.spellings, **text.ids._asdict()}
    save_tensors(folder / TENSORS, "encoded text", tensors, {})


def _load_text(folder: Path) -> Text:
    tensors, _ = load_tensors(folder / TENSORS, "encoded text")
    return Text(Vocabulary(tensors["words"]), Ragged(tensors["values"], tensors["offsets"]))
