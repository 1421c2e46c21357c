"""The Translator: a system that turns sentences or lattices into translations."""

import copy
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Self, TypeVar, cast

import torch
from torch import nn

from mt_torch.constraints.glossary import Glossary, Terms
from mt_torch.constraints.masking import Masked, Masker
from mt_torch.constraints.numbers import NumberRules
from mt_torch.constraints.restoring import restore_spans
from mt_torch.corpus.arguments import TextLike, as_corpus, as_lines, as_references
from mt_torch.corpus.lines import write_lines
from mt_torch.corpus.parallel import ParallelCorpus
from mt_torch.decode.decoder import decode_best, decode_nbest
from mt_torch.decode.search import Inputs
from mt_torch.decode.settings import ListSettings, SearchSettings
from mt_torch.errors import InputError, StrPath
from mt_torch.features.base import Feature
from mt_torch.features.model import BUILT_IN, LogLinearModel
from mt_torch.features.standard import InputFeature
from mt_torch.jobs.resources import DEFAULT_MEMORY
from mt_torch.jobs.writing import atomic_folder, refuse_clashes
from mt_torch.kernels.devices import Device, choose_device
from mt_torch.lattice.batch import Lattices
from mt_torch.nbest.features import Weights
from mt_torch.nbest.lists import NBest
from mt_torch.preprocess.casing import CaptionState
from mt_torch.preprocess.pipeline import TextPipeline
from mt_torch.preprocess.source_case import Link
from mt_torch.settings import require_choice
from mt_torch.syntax.trees import Trees
from mt_torch.system.folder import blaming, read_system, system_files, write_system
from mt_torch.system.inputs import Chunk, InputReader
from mt_torch.system.second_pass import SecondPass
from mt_torch.system.subtitles import SubtitleFormat, translate_subtitles
from mt_torch.tensors.batching import in_halves
from mt_torch.tune.settings import TuningSettings

if TYPE_CHECKING:
    from mt_torch.tune.loop import TuningResult

Result = TypeVar("Result")

LATTICE_WEIGHT_RATIO = 2.0  # of the arc scores' default weight to the language models'


class Translated(NamedTuple):
    """The best translation of each input of a chunk, and the lists if they were asked for."""

    tokens: list[str]
    lines: list[str]  # as ordinary text
    lists: NBest | None


class Translator(nn.Module):
    """A translation system: a list of features with their weights, and the text around them.

    Without `source` and `target` pipelines, it reads and writes tokens. Batch size, order and
    thread count never change a translation.
    """

    def __init__(
        self,
        features: Iterable[Feature],
        weights: Mapping[str, Sequence[float]] | None = None,
        search: SearchSettings | None = None,
        source: TextPipeline | None = None,
        target: TextPipeline | None = None,
        parser: str | None = None,
        table_limits: Mapping[str, int | None] | None = None,
        second_pass: SecondPass | None = None,
    ) -> None:
        """`parser` names the spaCy pipeline that gives source trees, where a feature needs them."""
        super().__init__()
        self.second_pass = second_pass and second_pass.copy()
        self.model = LogLinearModel(features, self._of_the_search(weights or {}), table_limits)
        if second_pass and (clashes := self.model.layout.keys() & second_pass.layout.keys()):
            raise InputError(f"the name {min(clashes)} is taken by a feature of the second pass")
        self.weights = weights or {}
        self.search = search or SearchSettings()
        self.source, self.target, self.parser = source, target, parser
        self.recaser = target.recaser if target else None  # So that it moves along.
        self._glossary: Glossary | None = None

    @classmethod
    def fit(
        cls,
        source: Any,
        target: Any = None,
        *,
        source_lang: str,
        target_lang: str,
        dev: Any = None,
        columns: Sequence[str] = (),
        background: Any = None,
        background_text: TextLike | None = None,
        features: Iterable[Feature] = (),
        device: Device = "auto",
        work_folder: StrPath | None = None,
        memory: str = DEFAULT_MEMORY,
        **settings: Any,
    ) -> Self:
        """Train and tune a system, as `mt-torch train` does, whose options are the `settings`.

        `source` and `target` are files, lists or columns. Or `source` is a whole DataFrame or data
        set, whose `columns` are by default named for the languages. `dev` is such a table or a
        (source, target) tuple, and so is `background`, or it is a list of them. `background_text`
        is more target text for the LM. Without `dev`, pairs are held out for tuning.
        Your own `features` are tuned with the others. A `work_folder` keeps the finished stages.
        """
        from mt_torch.system.build import fit_system  # Translating needs none of its imports.

        columns = columns or (source_lang, target_lang)
        corpus = as_corpus(source, target, columns)
        dev = None if dev is None else as_corpus(dev, None, columns)
        if not isinstance(background, list):
            background = [] if background is None else [background]
        others = [as_corpus(each, None, columns) for each in background]
        if background_text is not None:
            lines = as_lines(background_text, "the background text")
            others.append(ParallelCorpus([""] * len(lines), [lines]))
        options = {"source_lang": source_lang, "target_lang": target_lang, **settings}
        return fit_system(cls, corpus, dev, others, features, options, device, work_folder, memory)

    @classmethod
    def load(
        cls, path: StrPath, device: Device = "auto", *, features: Iterable[Feature] = ()
    ) -> Self:
        """Open a system's folder. That runs no code from it, so pass your own `features` again."""
        chosen, arguments = choose_device(device), read_system(path, features)
        with blaming(path):
            translator = cls(**arguments)
        return translator.to(chosen)

    def save(self, path: StrPath, overwrite: bool = False) -> None:
        """Write a folder. `overwrite` replaces a system's own files there, and no others."""
        settings = {"search": self.search, "parser": self.parser}
        with atomic_folder(path, system_files if overwrite else None) as folder:
            write_system(folder, self.model, self.second_pass, (self.source, self.target), settings)

    @property
    def device(self) -> torch.device:
        return self.model.device

    @property
    def features(self) -> list[Feature]:
        """The search's features, in the order of their columns in lists."""
        return list(self.model.features)

    @property
    def weights(self) -> Weights:
        """A copy of the named weights. Assign some or all of them to change the next search."""
        return self.model.weights | (self.second_pass.weights if self.second_pass else {})

    @weights.setter
    def weights(self, weights: Mapping[str, Sequence[float]]) -> None:
        model = self._with_arc_scores() if InputFeature.name in weights else self.model
        in_search, before = self._of_the_search(weights), model.weights
        model.weights = before | in_search
        if self.second_pass:
            others = {name: values for name, values in weights.items() if name not in in_search}
            try:
                self.second_pass.weights = {**self.second_pass.weights, **others}
            except InputError:
                model.weights = before
                raise
        self.model = model

    @property
    def glossary(self) -> Glossary | None:
        """Terms that every translation obeys. Assign a file, a dictionary, a `Glossary` or None."""
        return self._glossary

    @glossary.setter
    def glossary(self, terms: Glossary | Terms | None) -> None:
        self._glossary = terms if terms is None or isinstance(terms, Glossary) else Glossary(terms)

    def add_feature(self, feature: Feature) -> Self:
        """Add a feature under its first weights, and return this translator."""
        self.model = self.replace(features=[*self.features, feature]).model
        return self

    def replace(self, **changes: Any) -> Self:
        """A new translator with other arguments. Features that it shares keep their weights."""
        features = list(changes.pop("features", self.features))
        kept = {f.name for f in features if self.model.layout.get(f.name) == f.width}
        names = "search", "source", "target", "parser", "second_pass"
        arguments = {
            "weights": {name: values for name, values in self.weights.items() if name in kept},
            "table_limits": self.model.table_limits,
            **{name: getattr(self, name) for name in names},
        }
        translator = type(self)(features, **arguments | changes).to(self.device)
        translator.glossary = self.glossary
        return translator

    def translate(
        self,
        sentences: TextLike | Lattices,
        *,
        beam: int | None = None,
        trees: StrPath | None = None,
        captions: CaptionState | None = None,
        glossary: Glossary | Terms | None = None,
    ) -> list[str]:
        """One translation per sentence. With `captions`, case follows on from the line before.

        A `glossary` takes the place of the translator's own, for this call.
        """
        if glossary is not None:
            view = copy.copy(self)
            view.glossary = glossary
            return view.translate(sentences, beam=beam, trees=trees, captions=captions)
        chunks = self.chunks(sentences, trees=trees)
        return [
            line for c in chunks for line in self.translate_chunk(c, None, beam, captions).lines
        ]

    def translate_subtitles(
        self, source: StrPath, output: StrPath, format: SubtitleFormat | None = None
    ) -> None:
        """Translate an SRT or WebVTT file into the same cues. Its ending may give the `format`."""
        name = format or Path(source).suffix[1:].lower()
        require_choice("subtitle format", name, SubtitleFormat)
        refuse_clashes([source], [output])
        write_lines(output, translate_subtitles(self.translate, source, cast(SubtitleFormat, name)))

    def forward(self, sentences: TextLike | Lattices) -> list[str]:
        return self.translate(sentences)

    def nbest(
        self,
        sentences: TextLike | Lattices,
        size: int,
        *,
        distinct: bool = True,
        segmentation: bool = False,
        alignment: bool = False,
        bracketing: bool = False,
        beam: int | None = None,
        trees: StrPath | None = None,
    ) -> NBest:
        """Up to `size` translations of each sentence, as the model's tokens, with features."""
        has_paths = isinstance(sentences, Lattices)
        lists = ListSettings(size, distinct, segmentation, alignment, bracketing, has_paths)
        chunks = self.chunks(sentences, size, trees)
        parts = (self._reader().unmask(c, self.decode_lists(c.inputs, lists, beam)) for c in chunks)
        return NBest.concatenate(list(parts))

    def tune(
        self, source: Any, target: Any = None, *, trees: StrPath | None = None, **settings: Any
    ) -> "TuningResult":
        """Find the best weights for a dev set of text or lattices, and keep them.

        `target` is one reference or a list of several, and `settings` are `TuningSettings`.
        """
        from mt_torch.system.tuning import tune_on_lattices, tune_system  # As in `fit`.

        tuning = TuningSettings.of(**settings)
        if isinstance(source, Lattices):
            return tune_on_lattices(self, source, as_references(target), tuning)
        languages = [side.settings.language for side in (self.source, self.target) if side]
        return tune_system(self, as_corpus(source, target, languages), tuning, trees)

    def chunks(
        self,
        sentences: TextLike | Lattices,
        list_size: int = 1,
        trees: Trees | StrPath | None = None,
    ) -> Iterator[Chunk]:
        """The decoder's inputs, in pieces that fit in memory. They hold under any weights."""
        return self._reader().chunks(sentences, list_size, trees)

    def translate_chunk(
        self,
        chunk: Chunk,
        lists: ListSettings | None = None,
        beam: int | None = None,
        captions: CaptionState | None = None,
    ) -> Translated:
        needs_links = bool(self.source and self.source.takes_links and not chunk.inputs.is_scored)
        if lists is None and not needs_links:
            tokens = self.decode(chunk.inputs, beam)
            return Translated(tokens, self.finish(tokens, chunk.masked, captions), None)
        asked = lists or ListSettings(1, distinct=False)
        nbest = self.decode_lists(
            chunk.inputs, replace(asked, alignment=asked.alignment or needs_links), beam
        )
        tokens, links = nbest.best(), None
        if needs_links and nbest.alignment is not None:
            links = nbest.alignment.select(nbest.offsets[:-1]).tolist()
            nbest = nbest if asked.alignment else replace(nbest, alignment=None)
        lines = self.finish(tokens, chunk.masked, captions, links)
        return Translated(tokens, lines, self._reader().unmask(chunk, nbest) if lists else None)

    def decode(self, inputs: Inputs, beam: int | None = None) -> list[str]:
        """The best translation of each input, as the model's tokens."""
        if self.second_pass:
            return self.decode_lists(inputs, ListSettings(1), beam).best()
        parts = self._run(decode_best, inputs, beam)
        return [line for part in parts for line in part.lines()]

    def decode_lists(self, inputs: Inputs, lists: ListSettings, beam: int | None = None) -> NBest:
        if lists.alignment and self.source and self.source.morphology:
            lists = replace(lists, source_paths=True)  # The links count their segments.
        decode = self._decode_twice if self.second_pass else decode_nbest
        return NBest.concatenate(self._run(partial(decode, lists=lists), inputs, beam))

    def finish(
        self,
        tokens: Sequence[str],
        sources: Sequence[str | Masked] | None = None,
        captions: CaptionState | None = None,
        links: Sequence[Sequence[Link]] | None = None,
    ) -> list[str]:
        """The model's tokens as ordinary text, with the capitals, terms and markup of `sources`."""
        source, target, masker = self.source, self.target, self._reader().masker
        if target is None or not sources:
            return target.decode(tokens, None, captions) if target else list(tokens)
        masked = [one if isinstance(one, Masked) else masker.mask(one) for one in sources]
        texts = [one.text for one in masked]

        def decode(words: list[str], links: Sequence[Sequence[Link]] | None) -> list[str]:
            cues = source.case_cues(texts, words, links) if source else None
            return target.decode(words, texts, captions, cues)

        return restore_spans(masker, masked, tokens, links, decode)

    def use_arc_scores(self) -> None:
        """Give the scores of lattice arcs a weight of their own, if they have none yet."""
        self.model = self._with_arc_scores()

    def _of_the_search(self, weights: Mapping[str, Sequence[float]]) -> dict[str, Any]:
        others = self.second_pass.layout if self.second_pass else {}
        return {name: values for name, values in weights.items() if name not in others}

    def _decode_twice(
        self, model: LogLinearModel, inputs: Inputs, search: SearchSettings, lists: ListSettings
    ) -> NBest:
        assert self.second_pass is not None
        wanted = replace(
            lists,
            size=max(lists.size, self.second_pass.size),
            distinct=lists.distinct or lists.size == 1,
            alignment=True,
            source_paths=lists.source_paths
            or inputs.segments is not None
            or not inputs.lattices.is_text,
        )
        nbest = decode_nbest(model, inputs, search, wanted)
        # A user's feature would have no say on a proposal.
        may_propose = all(type(feature) in BUILT_IN.values() for feature in model.features)
        nbest = self.second_pass(nbest, inputs, may_propose).top(lists.size)
        return replace(
            nbest,
            alignment=nbest.alignment if lists.alignment else None,
            source_paths=nbest.source_paths if lists.source_paths else None,
        )

    def _reader(self) -> InputReader:
        """By default, only a system that reads words itself constrains them."""
        search, source = self.search, self.source
        reads_words = bool(source and self.target and source.reads_words)
        masker = Masker(
            self.target,
            self._number_rules if reads_words and search.keep_numbers else None,
            reads_words and search.keep_markup,
            search.moses_markup,
            self.glossary,
        )
        return InputReader(self.model, search, source, self.parser, masker)

    @cached_property
    def _number_rules(self) -> NumberRules:
        assert self.source is not None and self.target is not None
        languages = self.source.settings.language, self.target.settings.language
        words = next(iter(self.model.tables.values())).source_vocabulary
        lm = next(iter(self.model.language_models.values()))
        return NumberRules(languages, words, lm, self.source.morphology is not None)

    def _with_arc_scores(self) -> LogLinearModel:
        model = self.model
        if InputFeature.name in model.layout:
            return model
        weight = LATTICE_WEIGHT_RATIO * sum(abs(model.weight(f.name)) for f in model.ngram_features)
        return model.with_feature(InputFeature(), [weight])

    def _run(
        self,
        decode: Callable[[LogLinearModel, Inputs, SearchSettings], Result],
        inputs: Inputs,
        beam: int | None,
    ) -> list[Result]:
        model = self._with_arc_scores() if inputs.is_scored else self.model
        search = self.search if beam is None else replace(self.search, beam=beam)
        inputs = inputs.to(self.device)
        return in_halves(
            lambda *run: decode(model, inputs.slice(*run), search), 0, len(inputs.lattices)
        )
