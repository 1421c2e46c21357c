"""What the commands that choose among translations share."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    import torch

    from mt_torch.preprocess.pipeline import TextPipeline

ReferencesOption = Annotated[
    list[str], typer.Option("--reference", help="Reference translations; repeat for more.")
]
LowercaseOption = Annotated[bool, typer.Option("--lowercase", help="BLEU ignores case.")]
TokenizeOption = Annotated[
    bool, typer.Option("--tokenize", help="BLEU splits off punctuation, on both sides.")
]
EncodingSystemOption = Annotated[
    str | None, typer.Option("--system", help="Preprocess raw references as this system does.")
]
FinishingSystemOption = Annotated[
    str | None, typer.Option("--system", help="Recase and detokenize as this system does.")
]
RegularizationOption = Annotated[
    float, typer.Option("--regularization", help="How firmly weights keep to their start.")
]


def target_pipeline(system: str | None, device: "torch.device") -> "TextPipeline | None":
    if system is None:
        return None
    from mt_torch.system.translator import Translator

    return Translator.load(system, device).target


def read_references(
    paths: Sequence[str], system: str | None, device: "torch.device"
) -> list[list[str]]:
    from mt_torch.metrics.report import read_test_set

    references = read_test_set([], paths)[1]
    pipeline = target_pipeline(system, device)
    return list(map(pipeline.encode, references)) if pipeline else references
