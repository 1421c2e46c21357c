"""The options of `train` that add out-of-domain corpora."""

from collections.abc import Sequence
from typing import Annotated

import typer

from mt_torch.cli.corpus_options import CorpusFormat, CorpusReader
from mt_torch.corpus.parallel import ParallelCorpus, read_sentences
from mt_torch.errors import InputError
from mt_torch.system.settings import LMCombination, TableCombination

BackgroundSourcesOption = Annotated[
    list[str] | None,
    typer.Option("--background-source", help="An out-of-domain corpus; repeat for more."),
]
BackgroundTargetsOption = Annotated[
    list[str] | None, typer.Option("--background-target", help="Its target file, one for each.")
]
BackgroundTextsOption = Annotated[
    list[str] | None,
    typer.Option("--background-text", help="Target-language text for the LM; repeat for more."),
]
CombineTablesOption = Annotated[
    TableCombination, typer.Option("--combine-tables", help="How the corpora's tables combine.")
]
CombineLMsOption = Annotated[
    LMCombination | None,
    typer.Option(
        "--combine-lms", help="How their LMs combine.", show_default="linear; log-linear for --lm"
    ),
]


def read_background(
    reader: CorpusReader, sources: Sequence[str], targets: Sequence[str], texts: Sequence[str]
) -> list[ParallelCorpus]:
    """The parallel corpora in the reader's format, then the plain texts with empty sources."""
    holds_both_sides = reader.format in (CorpusFormat.TSV, CorpusFormat.DATASET)
    if len(targets) != len(sources) and (targets or not holds_both_sides):
        raise InputError(
            "give one --background-target for each --background-source; "
            "text without a source is --background-text"
        )
    corpora = [reader.read(source, targets[n : n + 1]) for n, source in enumerate(sources)]
    for lines in map(read_sentences, texts):
        corpora.append(ParallelCorpus([""] * len(lines), [lines]))
    return corpora
