"""Options that every command that computes shares."""

from typing import TYPE_CHECKING, Annotated

import typer

from mt_torch.settings import MAX_THREADS

if TYPE_CHECKING:
    import torch

DeviceOption = Annotated[str, typer.Option("--device", help="auto, cpu, cuda or cuda:N.")]
ThreadsOption = Annotated[
    int | None,
    typer.Option(
        "--threads", min=1, max=MAX_THREADS, help="CPU threads.", show_default="all cores"
    ),
]
SeedOption = Annotated[
    int, typer.Option("--seed", min=0, max=2**63 - 1, help="Makes a run repeatable.")
]
OverwriteOption = Annotated[
    bool, typer.Option("--overwrite", help="Replace the system that is at the output.")
]
TreesOption = Annotated[
    str | None, typer.Option("--trees", help="Source trees, for the lar and bracket variants.")
]
ParserOption = Annotated[
    str | None, typer.Option("--parser", help="A spaCy pipeline that makes those trees.")
]


def command_group(summary: str, example: str) -> typer.Typer:
    return typer.Typer(no_args_is_help=True, help=f"{summary}\n\n\b\nExample:\n  {example}")


def start_torch(device: str, threads: int | None) -> "torch.device":
    """Import torch, which `--help` must not wait for, and apply both options."""
    import torch

    from mt_torch.kernels.devices import choose_device

    if threads is not None:
        torch.set_num_threads(threads)
    return choose_device(device)
