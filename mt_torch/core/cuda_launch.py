"""The launcher's CUDA branch, and the only module that imports numba-cuda."""

from collections.abc import Callable
from functools import cache
from typing import Any

import torch
from numba import cuda
from torch import Tensor

_MAX_BLOCK = 128

# A batch's last steps have few lanes by design.
cuda.config.CUDA_LOW_OCCUPANCY_WARNINGS = False


def view(tensor: Tensor) -> Any:
    """The tensor's memory as a device array, without a copy or a wait."""
    with cuda.gpus[tensor.device.index]:
        return cuda.as_cuda_array(tensor, sync=False)


def launch(body: Any, lanes: int, grain: int, views: tuple, device: torch.device) -> None:
    """Queue one thread per lane on torch's current stream."""
    if lanes == 0:
        return
    # Heavy lanes branch apart, so they get small blocks rather than a share of a warp.
    block = min(grain, _MAX_BLOCK)
    with cuda.gpus[device.index]:
        stream = cuda.external_stream(torch.cuda.current_stream(device).cuda_stream)
        _compiled(body)[-(-lanes // block), block, stream](lanes, views)


def entry_point(body: Any) -> Callable[[int, tuple], None]:
    """The CUDA kernel that runs `body` for this thread's lane."""

    def run_lane(lanes: int, arguments: tuple) -> None:
        lane = cuda.grid(1)
        if lane < lanes:
            body(lane, *arguments)

    return run_lane


@cache
def _compiled(body: Any) -> Any:
    # With nothing to link, link-time optimization would only compile everything a second time.
    return cuda.jit(entry_point(body), lto=False)
