"""The processes that share a job. Lightning is imported only if there are several."""

import os
from collections.abc import Callable, Sequence
from datetime import timedelta
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

import torch

from mt_torch.errors import InputError
from mt_torch.jobs.resources import launched_processes

if TYPE_CHECKING:
    from lightning.fabric import Fabric
    from lightning.fabric.loggers import Logger

_LONGEST_WAIT = timedelta(days=7)  # A process that dies is noticed at once.


class Ranks(NamedTuple):
    own: int = 0
    size: int = 1
    wait_for_all: Callable[[], None] = lambda: None


def start_fabric(
    accelerator: str = "cpu", devices: int | None = None, loggers: Sequence["Logger"] = ()
) -> "Fabric":
    """Run this program in `devices` processes on this machine, or else join torchrun's.

    Each keeps this one's thread count. Results travel as files, so gloo serves any accelerator.
    """
    from lightning.fabric import Fabric
    from lightning.fabric.plugins.environments import LightningEnvironment, TorchElasticEnvironment
    from lightning.fabric.strategies import DDPStrategy

    size = devices or launched_processes()
    local = devices or int(os.environ.get("LOCAL_WORLD_SIZE", size))
    if size % local:
        raise InputError("every machine must run the same number of processes")
    if size > 1:  # Without this variable, Fabric sets a count of its own.
        os.environ["OMP_NUM_THREADS"] = str(torch.get_num_threads())
    fabric = Fabric(
        accelerator=accelerator,
        strategy=DDPStrategy(process_group_backend="gloo", timeout=_LONGEST_WAIT)
        if size > 1
        else "auto",
        devices=local,
        num_nodes=size // local,
        # Named, since Fabric would otherwise take a surrounding Slurm job's tasks for ours.
        plugins=[LightningEnvironment() if devices or size == 1 else TorchElasticEnvironment()],
        loggers=list(loggers),
    )
    fabric.launch()
    return fabric


@cache
def join_ranks() -> Ranks:
    """Meet the other processes that torchrun started."""
    size = launched_processes()
    if size == 1:
        return Ranks()
    fabric = start_fabric()

    def wait_for_all() -> None:
        try:
            fabric.barrier()
        except RuntimeError as error:
            raise InputError("another process has stopped; run the job again to resume") from error

    return Ranks(fabric.global_rank, size, wait_for_all)
