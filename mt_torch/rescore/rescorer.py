"""The rescorer that users hold: it adds named features to n-best lists from any decoder."""

import json
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, NamedTuple, TypeVar, cast

import torch
from torch import Tensor, nn

from mt_torch.align.table import TranslationTable
from mt_torch.corpus.arguments import TextLike, as_corpus, as_lines
from mt_torch.corpus.json_files import read_settings, settings_path
from mt_torch.corpus.lines import write_lines
from mt_torch.errors import InputError, StrPath
from mt_torch.jobs.storage import FORMAT_VERSION, stored_checksum
from mt_torch.jobs.writing import atomic_folder
from mt_torch.kernels.devices import CPU, BatchSize, Device, choose_device
from mt_torch.kernels.threads import map_threads, stream_threads
from mt_torch.lm.model import NGramModel
from mt_torch.maxent.reordering import ReorderingModel
from mt_torch.nbest.fields import check_subwords
from mt_torch.nbest.lists import NBest
from mt_torch.nbest.settings import Subwords
from mt_torch.rescore.batch import (
    ListBatch,
    UnknownWords,
    Vocabularies,
    encode,
    refuse_long,
    text_settings,
    tokens_per_list,
)
from mt_torch.rescore.features import FEATURES, MODELS, compute_features, train_models
from mt_torch.rescore.language_models import WordLMs
from mt_torch.rescore.maxent import MaxEntOrder
from mt_torch.rescore.model import Model, load_vocabularies, save_vocabularies
from mt_torch.rescore.settings import RescorerSettings
from mt_torch.rescore.word_translation import IBM1
from mt_torch.tensors.batching import split_runs
from mt_torch.tensors.text import Text
from mt_torch.tensors.vocabulary import Vocabulary

# Takes H sources and their H hypotheses, and gives [H] or [H, columns].
FeatureFunction = Callable[[list[str], list[str]], Tensor | Sequence[float]]
Family = TypeVar("Family", bound=Model)

BATCH_TOKENS = BatchSize(1 << 19, 1 << 22, item_bytes=400)
_ANY_LANGUAGE = RescorerSettings("und", "und")
_NAME = re.compile(r"[^\s=:|,]+")


class Lists(NamedTuple):
    """Consecutive sentences with their lists."""

    sentences: Sequence[str]
    nbest: NBest
    first_sentence: int = 0


class Rescorer(nn.Module):
    """Adds features to n-best lists. `Rescorer()` has those that need no model, and your own."""

    anchor: Tensor  # Empty; it follows `.to(device)` even where no model is loaded.

    def __init__(
        self,
        settings: RescorerSettings = _ANY_LANGUAGE,
        vocabularies: Vocabularies | None = None,
        models: Sequence[Model] = (),
    ) -> None:
        super().__init__()
        self.settings = settings
        self.vocabularies = vocabularies or (Vocabulary.from_words([]), Vocabulary.from_words([]))
        self.models = nn.ModuleDict({model.name: model for model in models})
        self.functions: dict[str, FeatureFunction] = {}
        self.register_buffer("anchor", torch.empty(0, device=CPU), persistent=False)

    @staticmethod
    def fit(
        source: Any = None,
        target: Any = None,
        language_models: Sequence[NGramModel | StrPath] = (),
        *,
        columns: Sequence[str] = (),
        device: Device = "auto",
        **settings: Any,
    ) -> "Rescorer":
        """Train all models on two texts, or on a table or corpus that holds both.

        `settings` are the options of `rescore train`; a `RescorerSettings` may follow a corpus in
        their place. Ready `language_models` add columns to `WordLM`, and need no corpus.
        """
        if isinstance(target, RescorerSettings):
            own, target = target.updated(**settings), None
        else:
            own = RescorerSettings.of(**settings)
        chosen, languages = choose_device(device), (own.source_language, own.target_language)
        corpus = None if source is None else as_corpus(source, target, columns or languages)
        ready = [
            lm if isinstance(lm, NGramModel) else NGramModel.load(lm, CPU) for lm in language_models
        ]
        return Rescorer(own, *train_models(corpus, own, ready, chosen)).to(chosen)

    @staticmethod
    def load(
        path: StrPath, device: Device = "auto", features: Sequence[str] | None = None
    ) -> "Rescorer":
        """With `features`, only the models that they need are loaded."""
        chosen = choose_device(device)
        return Rescorer(*read_models(path, features)).to(chosen)

    def save(self, path: StrPath, overwrite: bool = False) -> None:
        """Write a folder. Functions from `add_feature` are not part of it."""
        models = cast(list[Model], list(self.models.values()))
        write_models(path, self.settings, self.vocabularies, models, overwrite)

    @property
    def device(self) -> torch.device:
        return self.anchor.device

    @property
    def feature_names(self) -> list[str]:
        """All that this rescorer can compute."""
        built_in = [
            name
            for name, feature in FEATURES.items()
            if all(model.name in self.models for model in feature.models)
        ]
        return [*built_in, *self.functions]

    @property
    def has_word_models(self) -> bool:
        return WordLMs.name in self.models and IBM1.name in self.models

    @property
    def language_model(self) -> NGramModel:
        """The first word LM."""
        return self.model(WordLMs).language_models[0]

    @property
    def direct_ibm1(self) -> TranslationTable:
        """t(target | source)"""
        return self.model(IBM1).direct

    @property
    def inverse_ibm1(self) -> TranslationTable:
        """t(source | target)"""
        return self.model(IBM1).inverse

    def model(self, family: type[Family]) -> Family:
        if family.name not in self.models:
            raise InputError(f"the rescoring models include no {family.name}; train on a corpus")
        return cast(Family, self.models[family.name])

    def add_feature(self, name: str, function: FeatureFunction) -> "Rescorer":
        """`function(sources, hypotheses)` gets the text as given, one entry per hypothesis."""
        if not _NAME.fullmatch(name) or name in FEATURES or name in self.functions:
            raise InputError(f"a new feature needs a new name without spaces or =:|, not {name!r}")
        self.functions[name] = function
        return self

    def add_maxent(self, model: ReorderingModel) -> "Rescorer":
        """Add the feature `MaxEntOrder`. Without other models, it says what the tokens are."""
        source, target = model.lexicon.words.values()
        if not self.models and not any(self.vocabularies):
            is_cased = any(word != word.lower() for word in (*source.words, *target.words))
            self.settings = self.settings.updated(casing="keep" if is_cased else "lower")
            self.vocabularies = source, target
        model.require_words(self.vocabularies[0] or source, self.vocabularies[1])
        self.models[MaxEntOrder.name] = MaxEntOrder(model).to(self.device)
        return self

    def encode(
        self, sentences: TextLike, nbest: NBest, tokenized: bool = False
    ) -> tuple[Text, NBest]:
        """The sources and the lists in the models' tokens, on the models' device."""
        batch = self._batch(Lists(as_lines(sentences), nbest), tokenized, UnknownWords())
        return batch.source, batch.nbest

    def score(
        self,
        sentences: TextLike,
        nbest: NBest | Iterable[Iterable[str]],
        features: Sequence[str] | None = None,
        *,
        subwords: Subwords | None = None,
        tokenized: bool = False,
    ) -> NBest:
        """The same lists with more columns: the named `features`, or all that they lack.

        `tokenized` says that the sources and the hypotheses must not be tokenized again.
        """
        sources, lists = as_lines(sentences, "the sources"), NBest.of(nbest)
        names, tokens = self.choose_features(features, lists.layout), BATCH_TOKENS.on(self.device)
        if len(sources) != len(lists):
            raise InputError(f"there are {len(sources)} sentences, but {len(lists)} lists")
        check_subwords(lists.hypotheses, subwords or "none")
        words = lists.to(CPU).join_subwords(subwords)
        parts = (
            Lists(sources[first:stop], words.slice(first, stop), first)
            for first, stop in split_runs(tokens_per_list(words), tokens) or [(0, 0)]
        )
        found = list(self.score_blocks(parts, names, tokenized))
        columns = {name: torch.cat([each[name] for each in found]) for name in names}
        values = torch.cat([lists.features, *(c.to(lists.device) for c in columns.values())], 1)
        layout = lists.layout | {name: each.shape[1] for name, each in columns.items()}
        return replace(lists, features=values, layout=layout)

    forward = score

    def choose_features(
        self, features: Sequence[str] | None, given: Collection[str] = ()
    ) -> list[str]:
        """Check the names. None means all, less the built-in ones that are `given` already."""
        if isinstance(features, str):
            raise TypeError("expected a list of names, not one string")
        known = self.feature_names
        lacking = [name for name in known if name in self.functions or name not in given]
        names = lacking if features is None else list(dict.fromkeys(features))
        if repeated := [name for name in names if name in given]:
            raise InputError(f"the lists already have a feature called {repeated[0]}")
        if missing := [name for name in names if name not in known]:
            cause = "no model for" if missing[0] in FEATURES else "no feature called"
            raise InputError(f"there is {cause} '{missing[0]}'; choose from {', '.join(known)}")
        return names

    def score_blocks(
        self, blocks: Iterable[Lists], names: Sequence[str], tokenized: bool = False
    ) -> Iterator[dict[str, Tensor]]:
        """Stream each block's float32 CPU columns [H, columns], then report the unknown words."""

        def compute_built_in(batch: ListBatch) -> dict[str, Tensor]:
            built_in = list(filter(FEATURES.__contains__, names))
            found = compute_features(dict(self.models), built_in, batch)
            return {name: columns.cpu() for name, columns in found.items()}

        def compute(lists: Lists) -> tuple[Lists, dict[str, Tensor], UnknownWords]:
            unknown = UnknownWords()
            if not any(name in FEATURES for name in names):
                return lists, {}, unknown
            parts = self._batch(lists, tokenized, unknown).map(compute_built_in)
            return lists, {name: torch.cat([p[name] for p in parts]) for name in parts[0]}, unknown

        total = UnknownWords()
        for lists, columns, unknown in stream_threads(compute, blocks):
            total.update(unknown)
            yield {
                name: columns[name] if name in columns else self._call(name, lists)
                for name in names
            }
        total.report()

    def _batch(self, lists: Lists, tokenized: bool, unknown: UnknownWords) -> ListBatch:
        settings = replace(self.settings, tokenized=self.settings.tokenized or tokenized)
        source_settings, target_settings = text_settings(settings)
        source_words, target_words = self.vocabularies
        nbest = lists.nbest.to(CPU)
        source, _ = encode(Text.from_lines(lists.sentences), source_settings, source_words)
        hypotheses, is_as_given = encode(nbest.hypotheses, target_settings, target_words)
        numbers = torch.arange(len(source), device=CPU) + lists.first_sentence
        refuse_long(source, numbers, "the source")
        refuse_long(hypotheses, numbers[nbest.sentence_ids()], "a hypothesis")

        if len(source_words):
            unknown.count("source tokens", source, source_words)
        if len(target_words):
            unknown.count("hypothesis tokens", hypotheses, target_words)
        if WordLMs.name in self.models:
            for number, model in enumerate(self.model(WordLMs).language_models[1:], 2):
                unknown.count(f"hypothesis tokens in LM {number}", hypotheses, model.vocabulary)
        nbest, device = replace(nbest, hypotheses=hypotheses, verbatim=None), self.device
        return ListBatch(
            source.to(device), nbest.to(device), self.vocabularies, is_as_given.to(device)
        )

    def _call(self, name: str, lists: Lists) -> Tensor:
        """A user's function runs in the caller's thread."""
        sources = [lists.sentences[number] for number in lists.nbest.sentence_ids().tolist()]
        values = self.functions[name](sources, lists.nbest.strings())
        return lists.nbest.as_columns(name, values).float().cpu()


SETTINGS_FILE = "rescorer.json"


def rescorer_files(folder: Path) -> list[str]:
    """The names of the files that saved rescoring models consist of."""
    if not (folder / SETTINGS_FILE).is_file():
        return []
    saved = read_settings(folder / SETTINGS_FILE)
    if "checksums" in saved:
        return [SETTINGS_FILE, *saved["checksums"]]
    # The earliest folders list only their models, after which the files are named.
    names = "|".join(map(re.escape, ["words", *map(str, saved.get("models", ()))]))
    own = re.compile(rf"({names})(-\d+)?\.safetensors")
    return [SETTINGS_FILE, *filter(own.fullmatch, (file.name for file in folder.iterdir()))]


def write_models(
    path: StrPath,
    settings: RescorerSettings,
    vocabularies: Vocabularies,
    models: Sequence[Model],
    overwrite: bool,
) -> None:
    description = {
        "format_version": FORMAT_VERSION,
        "settings": asdict(settings),
        "models": [model.name for model in models],
    }
    with atomic_folder(path, rescorer_files if overwrite else None) as folder:
        save_vocabularies(folder, vocabularies)
        for model in models:
            model.save(folder)
        description["checksums"] = {
            file.name: stored_checksum(file) for file in sorted(folder.iterdir())
        }
        write_lines(folder / SETTINGS_FILE, [json.dumps(description, indent=2)])


def read_models(
    path: StrPath, features: Sequence[str] | None
) -> tuple[RescorerSettings, Vocabularies, list[Model]]:
    """Map the models that these features need, or all, into the CPU's memory."""
    folder = Path(path)
    settings, families = _read_description(folder)
    chosen = [FEATURES[name] for name in features or () if name in FEATURES]
    needed = {model for feature in chosen for model in (*feature.models, *feature.optional)}
    # A name that is not built in may be a mistake, whose message lists all that there is.
    if features is not None and all(name in FEATURES for name in features):
        families = [family for family in families if family in needed]
    vocabularies = load_vocabularies(folder)
    models = map_threads(lambda family: family.load(folder, vocabularies), families)
    return settings, vocabularies, models


def _read_description(folder: Path) -> tuple[RescorerSettings, list[type[Model]]]:
    path = settings_path(folder, SETTINGS_FILE, "make rescoring models with `rescore train`")
    description = read_settings(path)
    try:
        families = [MODELS[name] for name in description["models"]]
        # The models share word ids, so one from another training would index out of bounds.
        for name, checksum in description.get("checksums", {}).items():
            if stored_checksum(folder / name) not in (checksum, None):
                raise ValueError(f"{name} comes from another training")
        return RescorerSettings(**{"tokenizer": "moses", **description["settings"]}), families
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError(f"is damaged ({error}); restore or rebuild it", path) from error
