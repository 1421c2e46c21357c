"""Options of the commands that can work in parts."""

from typing import Annotated

import typer

from mt_torch.jobs.resources import Resources, parse_memory

MemoryOption = Annotated[
    str,
    typer.Option(
        "--memory", metavar="SIZE", help="Work in parts on disk beyond it: 2G, 1500M or unlimited."
    ),
]
WorkFolderOption = Annotated[
    str | None,
    typer.Option(
        "--work-folder",
        metavar="DIR",
        help="Where the parts wait. Under torchrun, all machines must see it.",
        show_default="beside the output",
    ),
]


def job_resources(work_folder: str | None, memory: str = "unlimited") -> Resources:
    """A command shares its job with the processes that torchrun started beside it."""
    return Resources(parse_memory(memory), work_folder, distributed=True)
