"""A source language's morphology, as a system carries it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Any, TypeAlias

from mt_torch.errors import StrPath
from mt_torch.jobs.storage import load_tensors, save_tensors
from mt_torch.kernels.devices import Device
from mt_torch.kernels.threads import available_threads
from mt_torch.lattice.batch import Lattices
from mt_torch.lattice.union import Paths, segmentation_lattices, weigh_segmentations
from mt_torch.preprocess.arabic.clitics import ARABIC_WORD
from mt_torch.preprocess.arabic.stems import StemSegmenter
from mt_torch.preprocess.morphology.notations import NOTATIONS
from mt_torch.preprocess.morphology.settings import SCHEMES, MorphologySettings, notation_name
from mt_torch.preprocess.turkish.analyser import analyse_turkish
from mt_torch.tensors.text import Text
from mt_torch.tensors.tokens import split_words

if TYPE_CHECKING:
    from mt_torch.preprocess.arabic.tagger import CliticTagger

CliticModel: TypeAlias = "StemSegmenter | CliticTagger"

_KIND = "clitic segmenter"


@dataclass(frozen=True)
class Morphology:
    """Its lines are tokenized, and cased as the models are."""

    notation: str
    schemes: tuple[str, ...]  # from least to most segmented
    analysed: bool = False  # Lines come analysed.
    approximate: bool = False
    clitics: "CliticModel | None" = None  # for Arabic

    @staticmethod
    def fit(
        lines: Sequence[str], language: str, settings: MorphologySettings, device: Device = "cpu"
    ) -> "Morphology":
        """`settings` are resolved. Only Arabic learns: from `lines`, or from a treebank."""
        notation = notation_name(language, settings.analysed)
        assert notation is not None
        clitics: CliticModel | None = None
        if settings.treebank:
            from mt_torch.preprocess.arabic.tagger import CliticTagger
            from mt_torch.preprocess.arabic.treebank import read_cuts

            clitics = CliticTagger.fit(read_cuts(settings.treebank), device)
        elif notation == "arabic":
            clitics = StemSegmenter.fit(lines)
        return Morphology(
            notation, settings.schemes, settings.analysed, settings.approximate, clitics
        )

    def analyse(self, lines: list[str]) -> list[str]:
        """One token per word, which serves all schemes."""
        if self.analysed:
            return lines
        if self.clitics is None:
            return analyse_turkish(lines, available_threads())
        words = list(filter(ARABIC_WORD.fullmatch, dict.fromkeys(" ".join(lines).split(" "))))
        splits = zip(words, self.clitics.split(words), strict=True)
        analyses = {word: split.analysis(word) for word, split in splits}
        return _replace_tokens(lines, lambda word: analyses.get(word, word))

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
        clitics = _load_clitics(path) if notation == "arabic" else None
        return Morphology(notation, schemes, saved["analysed"], saved["approximate"], clitics)


def _load_clitics(path: StrPath) -> CliticModel:
    state, stored = load_tensors(path, _KIND)
    if stored["method"] == "stems":
        return StemSegmenter.from_state(state)
    from mt_torch.preprocess.arabic.tagger import CliticTagger

    return CliticTagger.from_state(state)


def _replace_tokens(lines: Sequence[str], replacement: Callable[[str], str]) -> list[str]:
    """`replacement` is asked once per distinct token."""
    replace = cache(replacement)
    return [" ".join(map(replace, split_words(line))) for line in lines]
