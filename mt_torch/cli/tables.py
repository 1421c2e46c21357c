"""The commands that lead from tokenized text to phrase tables."""

from typing import Annotated

import typer

from mt_torch.align.settings import AlignerSettings, LinkSettings
from mt_torch.cli.commands import Commands
from mt_torch.cli.options import (
    Hardware,
    MemoryOption,
    WeightsOption,
    WorkFolderOption,
    job_resources,
)
from mt_torch.errors import InputError
from mt_torch.jobs.resources import DEFAULT_MEMORY, Resources, parse_memory
from mt_torch.phrases.settings import PhraseSettings, Shrinking, TableFormat
from mt_torch.settings import parse_weights

app = Commands()


@app.command()
def align(
    *,
    source: Annotated[str, typer.Argument(help="Tokenized source text.")],
    target: Annotated[str, typer.Argument(help="Tokenized target text.")],
    output: Annotated[str, typer.Option(help="Where the links go.", metavar="FILE")] = "-",
    links: LinkSettings,
    model: Annotated[
        str | None, typer.Option(help="Use this saved aligner and do not train.", metavar="FILE")
    ] = None,
    save_model: Annotated[
        str | None, typer.Option(help="Keep the aligner for other text.", metavar="FILE")
    ] = None,
    settings: AlignerSettings,
    memory: MemoryOption = DEFAULT_MEMORY,
    work_folder: WorkFolderOption = None,
    hardware: Hardware,
) -> None:
    """Align words, as one line of "0-0 1-2" links per pair.

    \b
    Examples:
      mt-torch align train.en train.fr --save-model aligner.safetensors > train.align
      mt-torch align new.en new.fr --model aligner.safetensors --heuristic grow-diag
    """
    if model is not None and settings != AlignerSettings():
        raise InputError("a saved aligner keeps its settings; drop --model or the training options")
    if links.threshold != LinkSettings.threshold and links.heuristic != "posterior":
        raise InputError("--threshold applies only to --heuristic posterior")
    resources = job_resources(work_folder, memory)
    chosen = hardware.start()
    from mt_torch.align.aligner import align_files

    align_files(source, target, output, model or settings, links, save_model, chosen, resources)


@app.command()
def extract(
    *,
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
    text: Annotated[
        str | None, typer.Option(help="Keep only the phrases of this tokenized source text.")
    ] = None,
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

    extract_files(
        source, target, alignments, output, settings, table_format, chosen, resources, text
    )


@app.command()
def prune(
    *,
    model: Annotated[str, typer.Argument(help="A system, a folder from `extract`, or a table.")],
    output: Annotated[str, typer.Option(help="The folder to make.")],
    settings: Shrinking,
    format: Annotated[TableFormat, typer.Option(help="As in `extract`.")] = "native",
    memory: MemoryOption = DEFAULT_MEMORY,
    hardware: Hardware,
) -> None:
    """Prune a phrase table, or filter it to a text.

    \b
    Examples:
      mt-torch prune en-fr --limit 30 --output en-fr-small
      mt-torch prune model --text test.en --format moses --output filtered
    """
    resources = Resources(parse_memory(memory))
    chosen = hardware.start()
    from mt_torch.system.shrinking import shrink_files

    shrink_files(model, output, settings, format, chosen, resources)


@app.command()
def mix_tables(
    *,
    tables: Annotated[
        list[str], typer.Argument(metavar="TABLE...", help="Folders from `extract`, or files.")
    ],
    output: Annotated[str, typer.Option(help="The folder to make.")],
    weights: WeightsOption = None,
    format: Annotated[TableFormat, typer.Option(help="As in `extract`.")] = "native",
    hardware: Hardware,
) -> None:
    """Interpolate phrase tables linearly. The weights are equal by default.

    \b
    Example:
      mt-torch mix-tables ted europarl --weights 0.7,0.3 --output mixed
    """
    shares = parse_weights(weights, len(tables), "phrase tables")
    chosen = hardware.start()
    from mt_torch.jobs.writing import atomic_folder
    from mt_torch.phrases import mixture
    from mt_torch.phrases.scoring import save_table
    from mt_torch.phrases.table import PhraseTable

    with atomic_folder(output) as folder:
        loaded = [PhraseTable.load(path, chosen) for path in tables]
        save_table(mixture.mix_tables(loaded, shares), folder, format)
