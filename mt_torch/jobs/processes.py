"""The processes that share a job. Lightning is imported only if there are several."""

import os
from collections.abc import Callable
from datetime import timedelta
from functools import cache
from typing import NamedTuple

from mt_torch.errors import InputError
from mt_torch.jobs.resources import launched_processes

_LONGEST_WAIT = timedelta(days=7)  # A process that dies is noticed at once.


class Ranks(NamedTuple):
    own: int = 0
    size: int = 1
    wait_for_all: Callable[[], None] = lambda: None


@cache
def join_ranks() -> Ranks:
    """Meet the other processes that torchrun started."""
    size = launched_processes()
    if size == 1:
        return Ranks()
    from lightning.fabric import Fabric
    from lightning.fabric.plugins.environments import TorchElasticEnvironment
    from lightning.fabric.strategies import DDPStrategy

    # Results travel as files, so the processes' own devices play no part here.
    strategy = DDPStrategy(
        cluster_environment=TorchElasticEnvironment(),
        process_group_backend="gloo",
        timeout=_LONGEST_WAIT,
    )
    local = int(os.environ.get("LOCAL_WORLD_SIZE", size))
    if size % local:
        raise InputError("every machine must run the same number of processes")
    fabric = Fabric(accelerator="cpu", strategy=strategy, devices=local, num_nodes=size // local)
    fabric.launch()

    def wait_for_all() -> None:
        try:
            fabric.barrier()
        except RuntimeError as error:
            raise InputError("another process has stopped; run the job again to resume") from error

    return Ranks(fabric.global_rank, size, wait_for_all)
