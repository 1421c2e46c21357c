"""Options that every command that computes shares."""

from typing import TYPE_CHECKING, Annotated

import typer

from mt_torch.cli.commands import Commands
from mt_torch.settings import MAX_THREADS, Settings, setting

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


command_group = Commands


class Hardware(Settings):
    device: str = setting("auto", "auto, cpu, cuda or cuda:N.")
    threads: int | None = setting(None, "CPU threads.", shown="all cores", ge=1, le=MAX_THREADS)

    def start(self) -> "torch.device":
        """Import torch, which `--help` must not wait for, and apply both options."""
        return start_torch(self.device, self.threads)


def start_torch(device: str, threads: int | None) -> "torch.device":
    """Import torch, which `--help` must not wait for, and apply both options."""
    import torch

    from mt_torch.kernels.devices import choose_device

    if threads is not None:
        torch.set_num_threads(threads)
    return choose_device(device)
