"""The data modules of the BTEC recipes: a user's copy, or an open stand-in."""

import re
from collections.abc import Sequence
from math import ceil
from pathlib import Path
from typing import Self

from btec_settings import ArabicSettings, BtecSettings, ChineseSettings
from mt_torch.corpus.lines import read_lines
from mt_torch.corpus.parallel import ParallelCorpus
from mt_torch.corpus.phrasebook import read_phrasebook_into_english
from mt_torch.errors import InputError, require_extra
from mt_torch.experiment.data import CorpusData, Splits, find_files, split_disjointly
from mt_torch.kernels.devices import CPU
from mt_torch.languages import find_language
from mt_torch.lm.classes import MAX_CLASSES
from mt_torch.lm.settings import MAX_ORDER
from mt_torch.preprocess.morphology.model import check_notation
from mt_torch.preprocess.pipeline import TextPipeline
from mt_torch.rescore.features import FEATURES
from mt_torch.settings import require_choice
from mt_torch.system.inputs import load_parser
from mt_torch.system.stages import text_settings

_MOST_OFFICIAL_SHARE = 0.15  # of the training set
_BTEC_ID = re.compile(r"\S+\\\d+\\")


class BtecData(CorpusData):
    """`train`, `dev` and `test`, and `official` if the folder has a second test set."""

    settings: BtecSettings

    def __init__(self, settings: BtecSettings) -> None:
        super().__init__(settings)
        self.notes: list[str] = []

    def joined_by(self, names: Sequence[str]) -> Self:
        """A copy that also trains on these sets, each of whose references gives a pair."""
        added = (as_pairs(self.splits[name]) for name in names)
        return self.with_splits(train=ParallelCorpus.concatenate([self.train, *added]))

    def read_folder(self, folder: Path) -> Splits:
        own = self.corpus_folder(folder)
        for path in find_files(own, f"dev.{self.languages[0]}"):
            if self.settings.format == "text" and _BTEC_ID.match("".join(read_lines(path)[:1])):
                raise InputError("starts with BTEC's id\\number\\; add format=btec", path)
        names = ["train", "dev", "test", *["official"] * self._has(own, "official")]
        splits = {name: self.read_split(own, name, self.settings.format) for name in names}
        return splits | {"train": as_pairs(splits["train"])}

    def read_hub(self) -> Splits:
        return self.hub_splits(self.settings.stand_in, self._sizes("dev", "test"))

    def read_toy(self) -> Splits:
        phrasebook = read_phrasebook_into_english(self.languages[0])
        return split_disjointly(phrasebook, self._sizes("dev", "test"))

    def setup(self, stage: str | None = None) -> None:
        super().setup(stage)
        self.notes = []
        self._check_preprocessing()

    def describe(self) -> str:
        return " ".join([super().describe(), *self.notes])

    def _sizes(self, *names: str) -> dict[str, int]:
        return dict.fromkeys(names, self.settings.held_out)

    def _has(self, folder: Path, name: str) -> bool:
        return any(find_files(folder, f"{name}.{side}", numbered=True) for side in self.languages)

    def corpus_folder(self, folder: Path) -> Path:
        """The folder itself, or the one within it that is named for the languages."""
        inner = sorted(folder.glob(f"*{'-'.join(self.languages)}/"))
        if self._has(folder, "train") or not inner:
            return folder
        if len(inner) > 1:
            raise InputError(f"has both {inner[0].name} and {inner[1].name}; name one", folder)
        return inner[0]

    def _check_preprocessing(self) -> None:
        """So that a missing extra or a wrong notation shows before any training."""
        training, language = self.settings.training, self.languages[0]
        morphology = training.source_morphology()
        for corpus in self.splits.values():
            check_notation(corpus.source, language, training.morphology.analysed)
        if morphology is None:
            TextPipeline(text_settings(training, "source")).encode(self.dev.source[:1])
        elif morphology.treebank:
            from mt_torch.preprocess.morphology.arabic_tagger import read_cuts

            read_cuts(morphology.treebank)
        elif find_language(language).morphology == "turkish" and not morphology.analysed:
            require_extra("turkish", "give analyses, with training.morphology.analysed=true")


class ArabicData(BtecData):
    """With `news`, the second table's corpus, unless there is none to be had."""

    settings: ArabicSettings

    def setup(self, stage: str | None = None) -> None:
        super().setup(stage)
        if self.settings.second_table == "none" or (found := self._read_news()) is None:
            return
        news, origin = as_pairs(found[0]), found[1]
        sides = (side for c in self.test_sets.values() for side in (c.source, *c.references))
        tested = {line for side in sides for line in side}
        pairs = enumerate(zip(news.source, news.target, strict=True))
        news = news.select(n for n, pair in pairs if all(pair) and tested.isdisjoint(pair))
        if not len(news):
            raise InputError(f"{origin} gives no pairs for a second table; set second_table=none")
        self.splits["news"] = news
        self.notes.append(f"The news set is {origin}.")
        if len(news) < len(self.train):
            self.notes.append("It is far smaller than the paper's, so it cannot test that finding.")

    def _read_news(self) -> tuple[ParallelCorpus, str] | None:
        folder = self.settings.data
        if self.settings.second_table == "dataset" or not (folder or self.settings.toy):
            hub = self.settings.news
            return self.hub_splits(hub, {})["train"], Path(hub.path).name
        if folder is None:
            parts = split_disjointly(self.train, self._sizes("news"))
            self.splits["train"] = parts["train"]
            return parts["news"], "more of the phrasebook"
        if self._has(own := self.corpus_folder(folder), "news"):
            return self.read_split(own, "news"), "the folder's own"
        for path in sorted(folder.glob(f"treebanks/{self.languages[0]}_*.conllu*")):
            if len(translated := _read_translated_sentences(path, self.languages[1])):
                return translated, f"the translated sentences of {path.name}"
        return None


class ChineseData(BtecData):
    """Always with `official`, which is drawn from the training set if the folder has none."""

    settings: ChineseSettings

    def setup(self, stage: str | None = None) -> None:
        self._check_models()
        super().setup(stage)
        if "official" not in self.splits:
            size = min(self.settings.held_out, ceil(_MOST_OFFICIAL_SHARE * len(self.train)))
            self.splits |= split_disjointly(self.train, {"official": size})
            self.notes.append("There was no official test set, so one was taken out of training.")

    def _check_models(self) -> None:
        """They are needed late in the run."""
        settings, models = self.settings, self.settings.rescoring
        order = max(models.lm_order, models.class_lm_order)
        if max(models.classes) > MAX_CLASSES or order > MAX_ORDER:
            raise InputError(f"rescoring takes {MAX_CLASSES} classes and order {MAX_ORDER} at most")
        for name in settings.features:
            require_choice("feature", name, FEATURES)
        if settings.training.parser:
            load_parser(settings.training.parser, CPU)


def as_pairs(corpus: ParallelCorpus) -> ParallelCorpus:
    """One pair for each distinct reference of each sentence. A blank one is missing."""
    rows = zip(corpus.source, *corpus.references, strict=True)
    pairs = [
        (source, target)
        for source, *targets in rows
        for target in dict.fromkeys(filter(str.strip, targets)) or [""]
    ]
    return ParallelCorpus([source for source, _ in pairs], [[target for _, target in pairs]])


def _read_translated_sentences(path: Path, language: str) -> ParallelCorpus:
    """From the comments `# text = ...` and `# text_en = ...` of a CoNLL-U file."""
    sources, targets = [], []
    for sentence in "\n".join(read_lines(path)).split("\n\n"):
        comments = dict(re.findall(r"^# (\w+) = (.*)", sentence, re.MULTILINE))
        if "text" in comments and f"text_{language}" in comments:
            sources.append(comments["text"])
            targets.append(comments[f"text_{language}"])
    return ParallelCorpus(sources, [targets])
