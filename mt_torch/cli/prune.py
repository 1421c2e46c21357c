"""`mt-torch prune`"""

from typing import Annotated

import typer

from mt_torch.cli.job_options import MemoryOption
from mt_torch.cli.options import DeviceOption, ThreadsOption, start_torch
from mt_torch.jobs.resources import DEFAULT_MEMORY, Resources, parse_memory
from mt_torch.phrases.settings import TableFormat


def prune(
    model: Annotated[str, typer.Argument(help="A system, a folder from `extract`, or a table.")],
    output: Annotated[str, typer.Option(help="The folder to make.")],
    text: Annotated[
        str | None,
        typer.Option(help="Keep only this source text's phrases. For a table, it is tokenized."),
    ] = None,
    limit: Annotated[
        int | None, typer.Option(min=1, help="Keep so many translations of a phrase, by p(e|f).")
    ] = None,
    min_probability: Annotated[
        float, typer.Option(min=0, max=1, help="Drop less likely translations, but for the best.")
    ] = 0,
    format: Annotated[TableFormat, typer.Option(help="As in `extract`.")] = "native",
    memory: MemoryOption = DEFAULT_MEMORY,
    device: DeviceOption = "auto",
    threads: ThreadsOption = None,
) -> None:
    """Prune a phrase table, or filter it to a text.

    \b
    Examples:
      mt-torch prune en-fr --limit 30 --output en-fr-small
      mt-torch prune model --text test.en --format moses --output filtered
    """
    resources = Resources(parse_memory(memory))
    chosen = start_torch(device, threads)
    from mt_torch.system.shrinking import Shrinking, shrink_files

    shrink_files(model, output, Shrinking(text, limit, min_probability), format, chosen, resources)
