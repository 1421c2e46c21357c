"""The stages that turn a corpus into models. Each is kept on disk and loaded from there."""

import logging
import sys
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path

import torch
import xxhash
from torch import Tensor

from mt_torch.align.aligner import Aligner
from mt_torch.align.links import read_links
from mt_torch.align.settings import AlignerSettings
from mt_torch.corpus.filtering import filter_lengths
from mt_torch.corpus.lines import write_lines
from mt_torch.corpus.parallel import ParallelCorpus
from mt_torch.errors import InputError, StrPath
from mt_torch.jobs.parts import open_job
from mt_torch.jobs.resources import ALL_MEMORY, Resources
from mt_torch.jobs.steps import Steps, file_checksum
from mt_torch.jobs.storage import load_tensors, save_tensors
from mt_torch.lm.estimation import refuse_markers
from mt_torch.lm.kneser_ney import estimate_kneser_ney
from mt_torch.lm.model import NGramModel
from mt_torch.maxent.reordering import ReorderingModel
from mt_torch.maxent.settings import ExampleSettings, MaxEntSettings
from mt_torch.phrases.scoring import score_phrase_pairs
from mt_torch.phrases.statistics import count_phrase_pairs
from mt_torch.phrases.table import PhraseTable
from mt_torch.preprocess.morphology.model import check_notation
from mt_torch.preprocess.pipeline import Side, TextPipeline, TextSettings
from mt_torch.syntax.parser import identify_parser
from mt_torch.syntax.reading import read_trees
from mt_torch.syntax.trees import Trees
from mt_torch.system.inputs import load_parser
from mt_torch.system.segmented_corpus import segment_corpus
from mt_torch.system.settings import TrainingSettings
from mt_torch.tensors.ragged import Ragged
from mt_torch.tensors.text import Text
from mt_torch.tensors.tokens import join_lines
from mt_torch.tensors.vocabulary import Vocabulary

logger = logging.getLogger(__name__)

STEP_FILE = "tensors.safetensors"


def lines_checksum(*sides: Sequence[str]) -> list[str]:
    return [xxhash.xxh3_64_hexdigest(join_lines(lines)) for lines in sides]


class Stages:
    """An encoded corpus, from any part of which models can be made.

    Each model comes with the name of its step, which changes whenever the model does.
    """

    def __init__(
        self,
        corpus: ParallelCorpus,
        settings: TrainingSettings,
        steps: Steps,
        device: torch.device,
        resources: Resources = ALL_MEMORY,
    ) -> None:
        self.settings, self.steps, self.device = settings, steps, device
        lines = sum(map(sys.getsizeof, chain(corpus.source, *corpus.references)))
        self._job = partial(open_job, steps.folder / "stage", resources, held=lines)
        self.morphology = settings.source_morphology()
        self.parser_name = settings.parser and identify_parser(settings.parser)
        # One text per segmentation scheme. `source` is the most segmented, and so the longest.
        self.source_pipeline, self.sources, self.source_name = self._encode_source(corpus.source)
        self.target_folder = self._encode(corpus.target, settings.target_language, "target")
        self.source = self.sources[-1]
        self.target = _load_text(self.target_folder).to(device)
        self.lengths = filter_lengths(self.source, self.target, settings.max_length)
        if not self.lengths.keep.any():
            raise InputError(f"there is nothing to train on. {self.lengths}")
        logger.info("%s", self.lengths)

    def pipelines(self) -> tuple[TextPipeline, TextPipeline]:
        return self.source_pipeline, TextPipeline.read_from(
            self.target_folder, "target", self.device
        )

    def align(self, ready: Sequence[StrPath] = ()) -> Path:
        """One alignment of the kept pairs per heuristic, or per ready file."""
        settings, kept = self.settings, self.lengths.keep.nonzero().squeeze(1)

        def make(folder: Path) -> None:
            if ready and len(self.sources) > 1:
                raise InputError("ready alignments need a single --scheme")
            if ready:
                found = [read_links(path, self.source, self.target).select(kept) for path in ready]
            else:
                found = self._links(kept, settings.aligner, settings.heuristics)
                if more := settings.independent_heuristics:
                    found += self._links(kept, replace(settings.aligner, agreement=False), more)
            tensors: dict[str, Tensor] = {}
            for number, links in enumerate(found):
                tensors |= {f"links {number}": links.values, f"offsets {number}": links.offsets}
            save_tensors(folder / STEP_FILE, "word alignment", tensors, {"count": len(found)})

        trained = (settings.aligner, settings.heuristics, *settings.independent_heuristics)
        method = [*map(file_checksum, ready)] or trained
        inputs = (self.source_name, self.target_folder.name, settings.max_length, method)
        return self.steps.run("word alignment", inputs, make)

    def aligned_text(self, alignment: Path, used: Tensor) -> tuple[Text, Text, list[Ragged]]:
        """Both sides and all alignments of the kept pairs among `used` [pairs]."""
        tensors, stored = load_tensors(alignment / STEP_FILE, "word alignment")
        pairs = (used & self.lengths.keep).nonzero().squeeze(1)
        rows = used[self.lengths.keep].repeat(len(self.sources)).nonzero().squeeze(1)
        links = [
            Ragged(tensors[f"links {n}"], tensors[f"offsets {n}"]).to(self.device).select(rows)
            for n in range(stored["count"])
        ]
        return *self._sides(pairs), links

    def phrase_table(self, alignment: Path, used: Tensor) -> tuple[PhraseTable, str]:
        def make(folder: Path) -> None:
            phrases = self.settings.phrases
            with self._job() as job:
                counted = count_phrase_pairs(
                    *self.aligned_text(alignment, used), phrases.max_length, job
                )
                # Counts are means over the schemes too, or smoothing would see no rare pairs.
                copies = counted.alignment_count * len(self.sources)
                table = score_phrase_pairs(replace(counted, alignment_count=copies), phrases)
            table.save(folder / STEP_FILE)

        inputs = (alignment.name, _mask_checksum(used), self.settings.phrases)
        folder = self.steps.run("phrase table", inputs, make)
        return PhraseTable.load(folder / STEP_FILE, self.device), folder.name

    def language_model(self, used: Tensor) -> tuple[NGramModel, str]:
        """It also learns from the pairs that are too long or uneven to align."""
        order = self.settings.lm_order
        if not self.settings.strip_markers:
            refuse_markers(self.target, "the target text")

        def make(folder: Path) -> None:
            text = self.target.select(used.nonzero().squeeze(1))
            with self._job() as job:
                estimate_kneser_ney(text, order, strip_markers=True, job=job).save(
                    folder / STEP_FILE
                )

        inputs = (self.target_folder.name, _mask_checksum(used), order)
        folder = self.steps.run("language model", inputs, make)
        return NGramModel.load(folder / STEP_FILE, self.device), folder.name

    def trees(self, path: StrPath | None) -> tuple[Trees, str]:
        """The source's trees, from a file or else from the parser, and what identifies them."""
        if path is None:

            def make(folder: Path) -> None:
                parser = load_parser(self.settings.parser, self.device)
                write_lines(folder / "trees.conllu", parser.conllu(self.source.lines()))

            inputs = (self.source_name, self.parser_name)
            path = self.steps.run("source trees", inputs, make) / "trees.conllu"
        return read_trees(path, self.source), file_checksum(path)

    def maxent(
        self, alignment: Path, used: Tensor, trees: tuple[Trees, str] | None
    ) -> tuple[ReorderingModel, str]:
        """The BTG decoder's reordering model, from the first alignment."""
        kind = self.settings.variant
        examples = ExampleSettings(window=max(2, self.settings.search.swap_window))

        def make(folder: Path) -> None:
            source, target, links = self.aligned_text(alignment, used)
            pairs = (used & self.lengths.keep).nonzero().squeeze(1)
            own_trees = trees[0].select(pairs) if trees else None
            training = MaxEntSettings(held_out=0)
            ReorderingModel.fit(
                source,
                target,
                links[0],
                device=self.device,
                kind=kind,
                trees=own_trees,
                examples=examples,
                training=training,
            ).save(folder / STEP_FILE)

        inputs = (alignment.name, _mask_checksum(used), kind, examples, trees and trees[1])
        folder = self.steps.run("reordering model", inputs, make)
        return ReorderingModel.load(folder / STEP_FILE, self.device), folder.name

    def _links(
        self, pairs: Tensor, aligner: AlignerSettings, heuristics: Sequence[str]
    ) -> list[Ragged]:
        with self._job() as job:
            _, posteriors = Aligner.fit_with_posteriors(*self._sides(pairs), aligner, job)
        return [posteriors.links(heuristic) for heuristic in heuristics]

    def _sides(self, pairs: Tensor) -> tuple[Text, Text]:
        """These pairs under each scheme in turn."""
        source = Text.concatenate([text.select(pairs) for text in self.sources])
        return source, self.target.select(pairs.repeat(len(self.sources)))

    def _encode_source(self, lines: list[str]) -> tuple[TextPipeline, list[Text], str]:
        language = self.settings.source_language
        if self.morphology:
            check_notation(lines, language, self.morphology.analysed)
        folder = self._encode(lines, language, "source")
        words = _load_text(folder).to(self.device)
        if self.morphology:
            return segment_corpus(words, folder, self.morphology, self.steps, self.device)
        return TextPipeline.read_from(folder, "source", self.device), [words], folder.name

    def _encode(self, lines: list[str], language: str, side: Side) -> Path:
        tokenized = self.settings.tokenized
        casing = self.settings.casing or ("keep" if tokenized else "lower")
        if side == "source" and self.settings.morphology.analysed:
            tokenized, casing = True, "keep"
        settings = TextSettings(language, tokenized, casing, side)

        def make(folder: Path) -> None:
            with self._job() as job:
                pipeline, text = TextPipeline.fit(lines, settings, self.device, job)
            pipeline.write_into(folder, side)
            tensors = {"words": text.vocabulary.spellings, **text.ids._asdict()}
            save_tensors(folder / STEP_FILE, "encoded text", tensors, {})

        return self.steps.run(f"{side} tokens", (lines_checksum(lines), settings), make)


def _load_text(folder: Path) -> Text:
    tensors, _ = load_tensors(folder / STEP_FILE, "encoded text")
    return Text(Vocabulary(tensors["words"]), Ragged(tensors["values"], tensors["offsets"]))


def _mask_checksum(mask: Tensor) -> str:
    return xxhash.xxh3_64_hexdigest(mask.cpu().numpy().tobytes())
