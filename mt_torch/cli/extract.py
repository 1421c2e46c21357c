"""`mt-torch extract`"""

from typing import Annotated

import typer

from mt_torch.cli.job_options import MemoryOption, WorkFolderOption, job_resources
from mt_torch.cli.options import DeviceOption, ThreadsOption, start_torch
from mt_torch.jobs.resources import DEFAULT_MEMORY
from mt_torch.phrases.settings import PhraseSettings, ReorderingPrior, Smoothing, TableFormat


def extract(
    source: Annotated[str, typer.Argument(help="Tokenized source text.")],
    target: Annotated[str, typer.Argument(help="Tokenized target text.")],
    alignments: Annotated[
        list[str],
        typer.Argument(help="Lines of 0-0 1-2; several give one table."),
    ],
    output: Annotated[str, typer.Option("--output", help="The folder to make.")],
    table_format: Annotated[
        TableFormat,
        typer.Option("--format", help="moses writes phrase-table.gz and reordering-table.gz."),
    ] = "native",
    max_length: Annotated[
        int, typer.Option(help="The most words in a phrase.")
    ] = PhraseSettings.max_length,
    smoothing: Annotated[
        Smoothing, typer.Option(help="Of p(f|e) and p(e|f).")
    ] = PhraseSettings.smoothing,
    count_features: Annotated[
        int, typer.Option(help="Add scores that mark the pairs seen once, twice, ... this often.")
    ] = PhraseSettings.count_features,
    reordering_prior: Annotated[
        ReorderingPrior, typer.Option(help="What orientations are smoothed with.")
    ] = PhraseSettings.reordering_prior,
    reordering_smoothing: Annotated[
        float, typer.Option(help="How many occurrences the prior is worth.")
    ] = PhraseSettings.reordering_smoothing,
    memory: MemoryOption = DEFAULT_MEMORY,
    work_folder: WorkFolderOption = None,
    device: DeviceOption = "auto",
    threads: ThreadsOption = None,
) -> None:
    """Build phrase and reordering tables from aligned text.

    \b
    Example:
      mt-torch extract train.en train.fr train.align --output model --format moses
    """
    settings = PhraseSettings(
        max_length, smoothing, count_features, reordering_prior, reordering_smoothing
    )
    resources = job_resources(work_folder, memory)
    chosen = start_torch(device, threads)
    from mt_torch.phrases.files import extract_files

    extract_files(source, target, alignments, output, settings, table_format, chosen, resources)
