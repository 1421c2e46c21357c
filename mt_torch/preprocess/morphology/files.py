"""What `mt-torch segment` does for a language with morphology."""

from collections.abc import Iterable
from dataclasses import replace

from mt_torch.corpus.lines import open_output, read_blocks, read_lines
from mt_torch.errors import InputError, StrPath
from mt_torch.kernels.devices import Device
from mt_torch.lattice.formats import format_plf
from mt_torch.preprocess.morphology.model import Morphology, check_notation
from mt_torch.preprocess.morphology.settings import MorphologySettings, notation_name
from mt_torch.preprocess.pipeline import TextPipeline, TextSettings
from mt_torch.tensors.text import Text
from mt_torch.tensors.tokens import join_lines


def fit_segmenter(
    language: str, settings: MorphologySettings, lines: Iterable[str] = (), device: Device = "cpu"
) -> TextPipeline:
    """A pipeline whose `encode` lowercases and segments. Arabic learns its stems from `lines`."""
    resolved = settings.resolve(language, lattices=bool(settings.schemes))
    if resolved is None:
        raise InputError(
            f"there is nothing to segment '{language}' with; the languages are tr, ar and zh, "
            "or any with --analysed"
        )
    text = TextSettings(language, settings.analysed, "keep" if settings.analysed else "lower")
    words = TextPipeline(text).words(lines)
    return TextPipeline(text, morphology=Morphology.fit(words, language, resolved, device))


def with_schemes(pipeline: TextPipeline | None, schemes: tuple[str, ...]) -> TextPipeline:
    """A system's source pipeline, under other schemes if any are named."""
    if pipeline is None or pipeline.morphology is None:
        raise InputError("this system does not segment its source")
    morphology = pipeline.morphology
    settings = MorphologySettings(schemes or morphology.schemes, morphology.analysed)
    resolved = settings.resolve(pipeline.settings.language)
    if resolved is None:
        raise InputError("there is nothing to do under --scheme none")
    return replace(pipeline, morphology=replace(morphology, schemes=resolved.schemes))


def segment_file(
    language: str,
    settings: MorphologySettings,
    source: StrPath,
    output: StrPath = "-",
    corpus: StrPath | None = None,
    analyse_only: bool = False,
    device: Device = "cpu",
) -> None:
    """Arabic without a treebank learns from `corpus`, or else from the whole of `source`."""
    learns = notation_name(language, settings.analysed) == "arabic" and not settings.treebank
    if corpus is not None and not learns:
        raise InputError("--corpus is for raw Arabic text, in place of --treebank")
    if analyse_only and notation_name(language, settings.analysed) != "turkish":
        raise InputError("--analyse-only is for Turkish")
    lines = read_lines(corpus or source) if learns else []
    pipeline = fit_segmenter(language, settings, lines, device)
    blocks = [lines] if learns and corpus is None else read_in_blocks(source)
    write_segments(pipeline, blocks, output, analyse_only)


def read_in_blocks(source: StrPath) -> Iterable[list[str]]:
    return (block.lines() for block in read_blocks(source))


def write_segments(
    pipeline: TextPipeline, blocks: Iterable[list[str]], output: StrPath, analyse_only: bool = False
) -> None:
    """One line per raw line: its segments, or under several schemes its lattice in PLF."""
    morphology = pipeline.morphology
    assert morphology is not None
    with open_output(output) as stream:
        for number, lines in enumerate(blocks):
            if number == 0:
                check_notation(lines, pipeline.settings.language, morphology.analysed)
            analyses = morphology.analyse(pipeline.words(lines))
            if analyse_only:
                stream.write(join_lines(analyses))
            elif len(morphology.schemes) == 1:
                stream.write(join_lines(morphology.segment(analyses)))
            else:
                stream.write(format_plf(morphology.lattices(Text.from_lines(analyses)), False))
            stream.flush()
