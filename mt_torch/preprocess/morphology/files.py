"""Pipelines that segment the lines of a file or a list, apart from any system."""

from dataclasses import replace

from mt_torch.corpus.arguments import TextLike, as_lines
from mt_torch.errors import InputError
from mt_torch.kernels.devices import Device
from mt_torch.lattice.formats import format_plf
from mt_torch.preprocess.morphology.model import Morphology
from mt_torch.preprocess.morphology.settings import MorphologySettings
from mt_torch.preprocess.pipeline import TextPipeline, TextSettings
from mt_torch.tensors.text import Text
from mt_torch.tensors.tokens import join_lines


def fit_segmenter(
    language: str, settings: MorphologySettings, lines: TextLike = (), device: Device = "cpu"
) -> TextPipeline:
    """A pipeline whose `encode` lowercases and segments. Arabic learns its stems from `lines`."""
    resolved = settings.resolve(language, lattices=bool(settings.schemes))
    if resolved is None:
        raise InputError(
            f"there is nothing to segment '{language}' with; the languages are tr, ar and zh, "
            "or any whose text is analysed"
        )
    text = TextSettings(language, settings.analysed, "keep" if settings.analysed else "lower")
    words = TextPipeline(text).words(as_lines(lines))
    return TextPipeline(text, morphology=Morphology.fit(words, language, resolved, device))


def with_schemes(pipeline: TextPipeline | None, schemes: tuple[str, ...]) -> TextPipeline:
    """A system's source pipeline, under other schemes if any are named."""
    if pipeline is None or pipeline.morphology is None:
        raise InputError("this system does not segment its source")
    morphology = pipeline.morphology
    settings = MorphologySettings(schemes or morphology.schemes, morphology.analysed)
    resolved = settings.resolve(pipeline.settings.language)
    if resolved is None:
        raise InputError("there is nothing to do under the scheme none")
    return replace(pipeline, morphology=replace(morphology, schemes=resolved.schemes))


def format_segments(pipeline: TextPipeline, lines: list[str], analyse_only: bool = False) -> bytes:
    """One line per raw line: its segments, or under several schemes its lattice in PLF."""
    morphology = pipeline.morphology
    assert morphology is not None
    analyses = morphology.analyse(pipeline.words(lines))
    if analyse_only or len(morphology.schemes) == 1:
        return join_lines(analyses if analyse_only else morphology.segment(analyses))
    return format_plf(morphology.lattices(Text.from_lines(analyses)), False)
