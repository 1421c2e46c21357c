"""The training stage that analyses the source once, and splits it under each scheme."""

from dataclasses import replace
from pathlib import Path

import torch

from mt_torch.corpus.lines import read_lines, write_lines
from mt_torch.jobs.steps import Steps, file_checksum
from mt_torch.preprocess.morphology.model import Morphology
from mt_torch.preprocess.morphology.settings import MorphologySettings
from mt_torch.preprocess.pipeline import TextPipeline
from mt_torch.tensors.text import Text

_ANALYSES_FILE = "analyses.txt.gz"


def segment_corpus(
    words: Text,
    words_folder: Path,
    settings: MorphologySettings,
    steps: Steps,
    device: torch.device,
) -> tuple[TextPipeline, list[Text], str]:
    """The pipeline with its morphology, one text per scheme, and a name for those texts.

    `words_folder` is the step that made `words`, and `settings` are resolved.
    """

    def make(folder: Path) -> None:
        pipeline, lines = TextPipeline.read_from(words_folder, "source"), words.lines()
        morphology = Morphology.fit(lines, pipeline.settings.language, settings, device)
        replace(pipeline, morphology=morphology).write_into(folder, "source")
        write_lines(folder / _ANALYSES_FILE, morphology.analyse(lines))

    treebank = settings.treebank and file_checksum(settings.treebank)
    folder = steps.run("source analysis", (words_folder.name, settings.analysed, treebank), make)
    pipeline, analyses = (
        TextPipeline.read_from(folder, "source"),
        read_lines(folder / _ANALYSES_FILE),
    )
    assert pipeline.morphology is not None
    morphology = replace(
        pipeline.morphology, schemes=settings.schemes, approximate=settings.approximate
    )
    texts = [Text.from_lines(morphology.segment(analyses, name)) for name in settings.schemes]
    name = "-".join([folder.name, *settings.schemes])
    return replace(pipeline, morphology=morphology), [text.to(device) for text in texts], name
