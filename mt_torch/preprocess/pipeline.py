"""All that happens to one side's text between the user and the models."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import torch

from mt_torch.corpus.arguments import TextLike, as_lines
from mt_torch.corpus.json_files import read_json
from mt_torch.corpus.lines import write_lines
from mt_torch.errors import InputError, StrPath
from mt_torch.jobs.parts import ONE_PROCESS, Job
from mt_torch.jobs.writing import atomic_folder
from mt_torch.kernels.devices import Device, choose_device
from mt_torch.kernels.threads import available_threads
from mt_torch.languages import base_language
from mt_torch.preprocess.casing import (
    CaptionState,
    Cues,
    Truecaser,
    capitalize_sentences,
    is_in_capitals,
    lowercase,
    starts_with_capitals,
    uppercase,
)
from mt_torch.preprocess.detokenizer import Writer, detokenize, typography_class
from mt_torch.preprocess.source_case import Link, SourceCase
from mt_torch.preprocess.tokenizer import DEFAULT_TOKENIZER, Tokenizer, tokenize
from mt_torch.settings import Settings
from mt_torch.tensors.text import Text
from mt_torch.tensors.tokens import join_lines

if TYPE_CHECKING:
    from mt_torch.preprocess.morphology.model import Morphology
    from mt_torch.preprocess.recaser import Recaser

Casing = Literal["lower", "truecase", "keep"]
Side = Literal["source", "target"]

_NAME = "text"
_ENDINGS = "json", "forms.safetensors", "case-lm.safetensors", "clitics.safetensors"


class TextSettings(Settings):
    """How one side's text becomes tokens."""

    language: str
    tokenized: bool = False  # Text comes and goes as tokens, which only `casing` changes.
    casing: Casing = "lower"
    side: Side = "source"  # A source may lose distinctions; a target learns to restore them.
    tokenizer: Tokenizer = DEFAULT_TOKENIZER

    def check(self) -> None:
        base_language(self.language)

    @staticmethod
    def from_stored(stored: Mapping[str, Any]) -> "TextSettings":
        """The settings that a model's file holds, with the defaults of its version."""
        return TextSettings(**{"tokenizer": "moses", **stored})


@dataclass(frozen=True)
class TextPipeline:
    """Encodes raw text as tokens, and decodes tokens as ordinary text.

    `TextPipeline(settings)` applies the rules alone; `fit` also learns from a corpus.
    """

    settings: TextSettings
    typography: Writer | None = None
    capitalizes: bool = False  # whether `decode` starts sentences with a capital
    truecaser: Truecaser | None = None
    recaser: "Recaser | None" = None
    morphology: "Morphology | None" = None  # splits a source's words further
    source_case: SourceCase | None = None

    @staticmethod
    def fit(
        text: TextLike,
        settings: TextSettings,
        device: Device = "auto",
        job: Job = ONE_PROCESS,
        translations: Sequence[str] | None = None,
    ) -> tuple["TextPipeline", Text]:
        """Learn from raw training text. Also returns that text encoded, on `device`.

        From its raw `translations`, a source that is lowercased learns which capitals to keep.
        """
        pipeline, lines, device = TextPipeline(settings), as_lines(text), choose_device(device)
        tokens = pipeline._tokenize(lines)
        is_target = settings.side == "target"
        if is_target:
            pipeline = pipeline.with_typography(lines)
        if is_target and settings.casing != "keep":
            pipeline = replace(pipeline, capitalizes=starts_with_capitals(tokens))
        if settings.casing == "truecase":
            pipeline = replace(
                pipeline, truecaser=Truecaser.fit(tokens, _count_words(tokens), pipeline._language)
            )
        if is_target and settings.casing == "lower":
            pipeline = replace(
                pipeline, recaser=_fit_recaser(tokens, pipeline._language, device, job)
            )
        if translations is not None and _reads_capitals(settings):
            case = SourceCase.fit(tokens, translations, pipeline._language)
            pipeline, tokens = replace(pipeline, source_case=case), case.apply(tokens, False)
        else:
            tokens = pipeline.apply_casing(tokens)
        return pipeline, Text.from_lines(tokens).to(device)

    def with_typography(self, lines: Sequence[str]) -> "TextPipeline":
        """The same, but `decode` writes spaces, quotes and apostrophes as these raw lines do."""
        if self.settings.tokenized:
            return self
        learn = typography_class(self.settings.tokenizer).fit
        return replace(self, typography=learn(lines, self._language))

    def encode(self, lines: Iterable[str]) -> list[str]:
        """Raw lines to the tokens that the models know. Of several schemes, the finest applies."""
        words, morphology = self.words(lines), self.morphology
        return morphology.segment(morphology.analyse(words)) if morphology else words

    @property
    def reads_words(self) -> bool:
        """Whether its input is ordinary words, in which numbers and markup can be found."""
        is_analysed = self.morphology is not None and self.morphology.analysed
        return self.settings.tokenizer != "characters" and not is_analysed

    def words(self, lines: Iterable[str]) -> list[str]:
        """Raw lines to tokens, short of morphology."""
        return self.apply_casing(self._tokenize(lines))

    @property
    def takes_links(self) -> bool:
        """Whether `case_cues` has a use for word links."""
        return (
            self.source_case is not None and self.source_case.has_capitals and not self.morphology
        )

    def case_cues(
        self,
        sources: Sequence[str],
        translations: Sequence[str],
        links: Sequence[Sequence[Link]] | None = None,
    ) -> list[Cues] | None:
        """What the raw sources tell of the case of their translations' tokens.

        `links` count the tokens of `words(sources)`. Without them, only names carry over.
        """
        if self.source_case is None:
            return None
        links = links or [()] * len(sources)
        return list(map(self.source_case.carry_over, self._tokenize(sources), translations, links))

    def decode(
        self,
        lines: Sequence[str],
        sources: Sequence[str] | None = None,
        captions: CaptionState | None = None,
        cues: Sequence[Cues] | None = None,
    ) -> list[str]:
        """The models' tokens to ordinary text.

        Unknown words take their case from `sources`, the raw lines that these translate, and so
        do lines in capitals. `cues` come from the source's `case_cues`. Only with `captions` does
        a line depend on the one before.
        """
        if self.recaser is not None:
            lines = self.recaser.recase(lines, sources, cues)
        if self.capitalizes and sources:
            lines = [
                uppercase(line, self._language) if is_in_capitals(source) else line
                for line, source in zip(lines, sources, strict=True)
            ]
        if self.capitalizes:
            lines = capitalize_sentences(lines, self._language, captions)
        if self.settings.tokenized:
            return list(lines)
        return detokenize(lines, self._language, self.typography, tokenizer=self.settings.tokenizer)

    def to(self, device: Device) -> "TextPipeline":
        """Move the recaser in place, as a `torch.nn.Module` moves."""
        if self.recaser is not None:
            self.recaser.to(device)
        return self

    def save(self, path: StrPath, overwrite: bool = False) -> None:
        """Write a folder. `overwrite` replaces a pipeline, but never another kind of folder."""
        with atomic_folder(path, partial(self.files, name=_NAME) if overwrite else None) as folder:
            self.write_into(folder, _NAME)

    @staticmethod
    def load(path: StrPath, device: Device = "auto") -> "TextPipeline":
        """Open the folder that `save` wrote."""
        return TextPipeline.read_from(path, _NAME, choose_device(device))

    @staticmethod
    def files(folder: StrPath, name: str) -> list[str]:
        """The names of the files that `write_into` has left in a folder."""
        names = [f"{name}.{ending}" for ending in _ENDINGS]
        return [each for each in names if Path(folder, each).is_file()]

    def write_into(self, folder: StrPath, name: str) -> None:
        """Write `NAME.json`, and `NAME.*.safetensors` files for a recaser or a clitic segmenter."""
        if self.recaser is not None:
            self.recaser.write_into(folder, name)
        description = {
            "settings": asdict(self.settings),
            "typography": self.typography and asdict(self.typography),
            "capitalizes": self.capitalizes,
            "recaser": self.recaser is not None,
            "usual_forms": self.truecaser and list(self.truecaser.usual_forms.values()),
            "source_case": self.source_case and self.source_case.describe(),
            "morphology": self.morphology and self.morphology.save(_clitics_path(folder, name)),
        }
        text = json.dumps(description, ensure_ascii=False, indent=1)
        write_lines(Path(folder, f"{name}.json"), [text])

    @staticmethod
    def read_from(folder: StrPath, name: str, device: Device = "cpu") -> "TextPipeline":
        path = Path(folder, f"{name}.json")
        saved = read_json(path)
        try:
            settings, typography = TextSettings.from_stored(saved["settings"]), saved["typography"]
            if typography is not None:
                typography = typography_class(settings.tokenizer)(**typography)
            pipeline = TextPipeline(settings, typography, saved["capitalizes"])
            language, has_recaser = pipeline._language, saved["recaser"]
            if saved["usual_forms"] is not None:
                forms = {lowercase(form, language): form for form in saved["usual_forms"]}
                pipeline = replace(pipeline, truecaser=Truecaser(language, forms))
            if saved.get("source_case"):
                case = SourceCase.from_description(saved["source_case"], language)
                pipeline = replace(pipeline, source_case=case)
            if saved.get("morphology"):
                from mt_torch.preprocess.morphology.model import Morphology

                morphology = Morphology.load(saved["morphology"], _clitics_path(folder, name))
                pipeline = replace(pipeline, morphology=morphology)
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise InputError(f"is damaged ({error}); restore or rebuild it", path) from error
        if not has_recaser:
            return pipeline
        from mt_torch.preprocess.recaser import Recaser

        return replace(pipeline, recaser=Recaser.read_from(folder, name, device))

    @property
    def _language(self) -> str:
        return base_language(self.settings.language)

    def _tokenize(self, lines: Iterable[str]) -> list[str]:
        if self.settings.tokenized:
            return join_lines(lines).decode().split("\n")[:-1]
        folds = self.settings.side == "source"
        return tokenize(lines, self._language, folds, available_threads(), self.settings.tokenizer)

    def apply_casing(self, lines: list[str]) -> list[str]:
        if self.source_case is not None:
            return self.source_case.apply(lines)
        if self.settings.casing == "lower":
            language = self._language
            return [lowercase(line, language) for line in lines]
        return lines if self.truecaser is None else self.truecaser.apply(lines)


def _reads_capitals(settings: TextSettings) -> bool:
    """Tokens that are given, or are Moses', are lowercased throughout."""
    is_own = settings.tokenizer == "unicode" and not settings.tokenized
    return is_own and settings.casing == "lower" and settings.side == "source"


def _count_words(lines: list[str]) -> dict[str, int]:
    text = Text.from_lines(lines)
    return dict(zip(text.vocabulary.words, torch.bincount(text.ids.values).tolist(), strict=True))


def _fit_recaser(lines: list[str], language: str, device: Device, job: Job) -> "Recaser | None":
    """Capitals that only start a sentence are left to a rule. Text without any needs no model."""
    from mt_torch.preprocess.recaser import Recaser

    if all(line == line.lower() for line in lines):
        return None
    counts = _count_words(lines)
    truecased = Truecaser.fit(lines, counts, language).with_first_words(lines, counts).apply(lines)
    return Recaser.fit(truecased, language, device=device, job=job)


def _clitics_path(folder: StrPath, name: str) -> Path:
    return Path(folder, f"{name}.clitics.safetensors")
