"""The device that holds the tensors: choosing it, and sizing batches for it."""

import logging
import os
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor

from mt_torch.errors import InputError

logger = logging.getLogger(__name__)

Device = str | torch.device
CPU = torch.device("cpu")


def choose_device(name: Device = "auto") -> torch.device:
    """Resolve `auto`, `cpu`, `cuda` or `cuda:N` to a device on which kernels can run."""
    kind, _, number = str(name).partition(":")
    if kind not in ("auto", "cpu", "cuda") or (number and not number.isdecimal()):
        raise InputError(f"unknown device '{name}'; use auto, cpu, cuda or cuda:N")
    if kind == "cpu" or (kind == "auto" and not _has_gpu()):
        return CPU
    if obstacle := _cuda_obstacle():
        if kind == "cuda":
            raise InputError(f"cannot run on {name}: {obstacle}")
        logger.warning("Running on the CPU although there is a GPU: %s.", obstacle)
        return CPU
    number = number or os.environ.get("LOCAL_RANK", "")  # Under torchrun, one GPU per process.
    index = int(number) if number else torch.cuda.current_device()
    if index >= torch.cuda.device_count():
        raise InputError(f"cannot run on {name}: there are {torch.cuda.device_count()} GPUs")
    return torch.device("cuda", index)


def batch_bytes(device: torch.device, on_cpu: int) -> int:
    """Working memory for one batch: a share of a GPU's free memory, or else `on_cpu`."""
    if device.type != "cuda":
        return on_cpu
    cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    return (torch.cuda.mem_get_info(device)[0] + cached) // 4


class BatchSize(NamedTuple):
    """How many items to work on at once."""

    on_cpu: int  # for its caches
    on_gpu: int  # enough to fill one
    item_bytes: int = 0  # An item's working memory; 0 where all runs and processes must cut alike.

    def on(self, device: torch.device) -> int:
        """On a GPU, halved until a batch fits its share of the free memory."""
        if device.type != "cuda":
            return self.on_cpu
        size, room = self.on_gpu, batch_bytes(device, 0) if self.item_bytes else 0
        while size > 1 and size * self.item_bytes > room:
            size //= 2
        return size


def _has_gpu() -> bool:
    # A CPU build of torch sees no GPU, but the driver's device file is still there.
    return torch.cuda.is_available() or Path("/dev/nvidiactl").exists()


def _cuda_obstacle() -> str | None:
    if not _has_gpu():
        return "no NVIDIA GPU was found"
    if not torch.cuda.is_available():
        return f"torch {torch.__version__} cannot use it (install a CUDA build for your driver)"
    if find_spec("numba_cuda") is None:
        return "numba-cuda is missing (install mt-torch with its 'cuda' extra)"
    return None


def map_tensors(convert: Callable[[Tensor], Any], value: Any) -> Any:
    if isinstance(value, Tensor):
        return convert(value)
    if isinstance(value, tuple):
        return getattr(value, "_make", tuple)([map_tensors(convert, item) for item in value])
    return value


def common_device(arguments: tuple) -> torch.device:
    devices: set[torch.device] = set()

    def check(tensor: Tensor) -> None:
        if not tensor.is_contiguous():
            raise ValueError(f"a kernel needs contiguous tensors, not strides {tensor.stride()}")
        devices.add(tensor.device)

    map_tensors(check, arguments)
    if len(devices) != 1:
        raise ValueError(f"a kernel needs its tensors on one device, not on {devices}")
    return devices.pop()
