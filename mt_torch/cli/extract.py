"""`mt-torch extract`"""

from typing import Annotated

import typer

from mt_torch.cli.job_options import MemoryOption, WorkFolderOption, job_resources
from mt_torch.cli.options import Hardware
from mt_torch.jobs.resources import DEFAULT_MEMORY
from mt_torch.phrases.settings import PhraseSettings, TableFormat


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
    *,
    settings: PhraseSettings,
    memory: MemoryOption = DEFAULT_MEMORY,
    work_folder: WorkFolderOption = None,
    hardware: Hardware,
) -> None:
    """Build phrase and reordering tables from aligned text.

    \b
    Example:
      mt-torch extract train.en train.fr train.align --output model --format moses
    """
    resources = job_resources(work_folder, memory)
    chosen = hardware.start()
    from mt_torch.phrases.scoring import extract_files

    extract_files(source, target, alignments, output, settings, table_format, chosen, resources)
