"""A source language's morphology, as a system carries it."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

from mt_torch.errors import InputError, StrPath
from mt_torch.jobs.storage import load_tensors, save_tensors
from mt_torch.kernels.devices import Device
from mt_torch.kernels.threads import available_threads
from mt_torch.languages import find_language
from mt_torch.lattice.batch import Lattices
from mt_torch.lattice.respelling import Paths, segmentation_lattices, weigh_segmentations
from mt_torch.preprocess.morphology.arabic import (
    ARABIC_WORD,
    StemSegmenter,
    possible_roots,
    split_arabic,
    without_clitic,
)
from mt_torch.preprocess.morphology.arabic_tagger import CliticTagger, read_cuts
from mt_torch.preprocess.morphology.settings import SCHEMES, MorphologySettings, notation_name
from mt_torch.preprocess.morphology.turkish import (
    analyse_turkish,
    bare_root,
    parse_analysis,
    split_turkish,
)
from mt_torch.tensors.text import Text
from mt_torch.tensors.tokens import split_words

CliticModel = StemSegmenter | CliticTagger

_KIND = "clitic segmenter"
_MARKED_CUT = re.compile(r"(?<=[^+])(\+\+?)(?=[^+])")
_SAMPLE_LINES = 200


class Notation(NamedTuple):
    """What the language-independent steps need to know about a kind of analysis."""

    analyse: Callable[[list[str], Any], list[str]]  # tokenized lines, given what was learned
    split: Callable[[str, str], list[str]]  # an analysis under a scheme
    plain: Callable[[str], str]  # a segment as it may be copied to the translation, or ""
    roots: Callable[[str], Iterable[str]]  # Segments that share one may stand in for each other.
    pieces: Callable[[str], Sequence[str]]  # what their distance is measured in


def split_marked(analysis: str, scheme: str) -> list[str]:
    """`coarse` cuts at `+`, and `fine` also at `++`: `un++kind+ness`."""
    marks = {"words": (), "coarse": ("+",), "fine": ("+", "++")}[scheme]
    return _MARKED_CUT.sub(lambda cut: " " if cut[0] in marks else "", analysis).split(" ")


def _analyse_arabic(lines: list[str], clitics: CliticModel) -> list[str]:
    words = list(filter(ARABIC_WORD.fullmatch, dict.fromkeys(" ".join(lines).split(" "))))
    splits = zip(words, clitics.split(words), strict=True)
    analyses = {word: split.analysis(word) for word, split in splits}
    return _replace_tokens(lines, lambda word: analyses.get(word, word))


NOTATIONS = {
    "turkish": Notation(
        lambda lines, _: analyse_turkish(lines, available_threads()),
        split_turkish,
        bare_root,
        lambda segment: filter(None, [bare_root(segment)]),
        lambda segment: ["", *parse_analysis(segment)[1]],
    ),
    "arabic": Notation(_analyse_arabic, split_arabic, without_clitic, possible_roots, str),
    "marked": Notation(lambda lines, _: lines, split_marked, str, lambda segment: (), str),
}


def check_notation(lines: Sequence[str], language: str, analysed: bool) -> None:
    """Refuse a Turkish text that is plainly not what the user said it was."""
    if find_language(language).morphology != "turkish":
        return
    words = [word for line in lines[:_SAMPLE_LINES] for word in line.split()]
    tagged = sum(bool(parse_analysis(word)[1]) for word in words)
    if analysed and words and not tagged:
        raise InputError("the text has no tags such as oda+Noun+A3sg; it is not analysed")
    if not analysed and 2 * tagged > len(words):
        raise InputError("the text is already in Oflazer's notation; say that it is analysed")


@dataclass(frozen=True)
class Morphology:
    """Its lines are tokenized, and cased as the models are."""

    notation: str
    schemes: tuple[str, ...]  # from least to most segmented
    analysed: bool = False  # Lines come analysed.
    approximate: bool = False
    clitics: CliticModel | None = None  # for Arabic

    @staticmethod
    def fit(
        lines: Sequence[str], language: str, settings: MorphologySettings, device: Device = "cpu"
    ) -> "Morphology":
        """`settings` are resolved. Only Arabic learns: from `lines`, or from a treebank."""
        notation = notation_name(language, settings.analysed)
        assert notation is not None
        clitics: CliticModel | None = None
        if settings.treebank:
            clitics = CliticTagger.fit(read_cuts(settings.treebank), device)
        elif notation == "arabic":
            clitics = StemSegmenter.fit(lines)
        return Morphology(
            notation, settings.schemes, settings.analysed, settings.approximate, clitics
        )

    def analyse(self, lines: list[str]) -> list[str]:
        """One token per word, which serves all schemes."""
        return lines if self.analysed else NOTATIONS[self.notation].analyse(lines, self.clitics)

    def segment(self, analyses: Sequence[str], scheme: str | None = None) -> list[str]:
        """Analysed lines under a scheme, by default the most segmented of this system's."""
        split, scheme = NOTATIONS[self.notation].split, scheme or self.schemes[-1]
        return _replace_tokens(analyses, lambda analysis: " ".join(split(analysis, scheme)))

    def lattices(self, analyses: Text, repair: Callable[[Paths], Paths] = dict) -> Lattices:
        """Analysed lines under all schemes at once. `repair` may change each word's paths."""
        split = NOTATIONS[self.notation].split

        def paths_of(analysis: str) -> Paths:
            return repair(weigh_segmentations([split(analysis, name) for name in self.schemes]))

        return segmentation_lattices(analyses, paths_of)

    def save(self, path: StrPath) -> dict[str, Any]:
        """Write what has been learned, if anything, to `path`. Returns the rest, for JSON."""
        clitics = None
        if self.clitics is not None:
            clitics = "stems" if isinstance(self.clitics, StemSegmenter) else "tagger"
            save_tensors(path, _KIND, self.clitics.state(), {"method": clitics})
        return {
            "notation": self.notation,
            "schemes": list(self.schemes),
            "analysed": self.analysed,
            "approximate": self.approximate,
        }

    @staticmethod
    def load(saved: Mapping[str, Any], path: StrPath) -> "Morphology":
        notation, schemes = saved["notation"], tuple(saved["schemes"])
        if not schemes or not set(schemes) <= set(SCHEMES[notation]):
            raise ValueError(f"the schemes must be among {', '.join(SCHEMES[notation])}")
        clitics = None
        if notation == "arabic":
            state, stored = load_tensors(path, _KIND)
            method = StemSegmenter if stored["method"] == "stems" else CliticTagger
            clitics = method.from_state(state)
        return Morphology(notation, schemes, saved["analysed"], saved["approximate"], clitics)


def _replace_tokens(lines: Sequence[str], replacement: Callable[[str], str]) -> list[str]:
    """`replacement` is asked once per distinct token."""
    replace = cache(replacement)
    return [" ".join(map(replace, split_words(line))) for line in lines]
