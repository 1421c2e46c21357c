"""The device that holds the tensors: choosing it, and sizing batches for it."""

import logging
import os
import re
import warnings
from collections.abc import Callable
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor

from mt_torch.errors import InputError

logger = logging.getLogger(__name__)

Device = str | torch.device
CPU = torch.device("cpu")
_SET_UP = (
    "`make setup` in a fresh environment picks the builds for this card and driver "
    "(CUDA 12 for a card before Turing, or a driver before 580)"
)


def choose_device(name: Device = "auto") -> torch.device:
    """Resolve `auto`, `cpu`, `cuda` or `cuda:N` to a device on which kernels can run."""
    kind, _, number = str(name).partition(":")
    if kind not in ("auto", "cpu", "cuda") or (number and not number.isdecimal()):
        raise InputError(f"unknown device '{name}'; use auto, cpu, cuda or cuda:N")
    if kind == "cpu":
        return CPU
    with warnings.catch_warnings(action="ignore"):  # Torch's own advice would come before ours.
        if kind == "auto" and not _has_gpu():
            return CPU
        try:
            device = _find_gpu(number)
            _check_toolkit(device)
            return device
        except (InputError, RuntimeError) as obstacle:
            if kind == "cuda":
                raise InputError(f"cannot run on {name}: {obstacle}") from None
            _warn_once(f"Running on the CPU although there is a GPU: {obstacle}.")
            return CPU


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
    is_hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    return torch.cuda.is_available() or (Path("/dev/nvidiactl").exists() and not is_hidden)


def _find_gpu(number: str) -> torch.device:
    if not _has_gpu() or torch.version.hip:
        raise InputError("no NVIDIA GPU was found")
    if not torch.cuda.is_available():
        build = f"needs a driver for CUDA {torch.version.cuda}"
        cause = build if torch.version.cuda else "is a CPU build"
        raise InputError(f"torch {torch.__version__} {cause}; {_SET_UP}")
    count, rank = torch.cuda.device_count(), os.environ.get("LOCAL_RANK")
    if number and int(number) >= count:
        raise InputError(f"there are {count} GPUs")
    if number:
        return torch.device("cuda", int(number))
    # Under torchrun each process takes its own GPU. Slurm may show it no other.
    return torch.device("cuda", int(rank) % count if rank else torch.cuda.current_device())


def _check_toolkit(device: torch.device) -> None:
    """Raise unless both torch and the kernels' compiler have code for this card."""
    major, minor = torch.cuda.get_device_capability(device)
    card, built_for = 10 * major + minor, str(torch.version.cuda).partition(".")[0]
    extra = f"install mt-torch with its '{'cuda12' if built_for == '12' else 'cuda'}' extra"
    older = f"the card has compute capability {major}.{minor}, which"
    # Machine code runs on later cards of its generation, and PTX on all later ones.
    codes = re.findall(r"(sm|compute)_(\d+)", " ".join(torch.cuda.get_arch_list()))
    fits = [int(n) <= card and (form == "compute" or int(n) // 10 == major) for form, n in codes]
    if codes and not any(fits):
        raise InputError(f"{older} torch {torch.__version__} does not support; {_SET_UP}")
    if find_spec("numba_cuda") is None:
        raise InputError(f"numba-cuda is missing; {extra}")
    try:
        version, oldest_card = _compiler()
    except (ImportError, OSError, RuntimeError) as error:
        cause = str(error).partition("\n")[0].partition(": No such file")[0]
        raise InputError(f"CUDA's compiler cannot be loaded ({cause}); {extra}") from None
    if card < oldest_card:
        raise InputError(f"{older} CUDA {version} does not support; {_SET_UP}")
    if torch.version.cuda and version > int(built_for):
        raise InputError(f"the compiler is CUDA {version}, but torch has CUDA {built_for}; {extra}")


@cache
def _compiler() -> tuple[int, int]:
    """Load the compiler's libraries. Its major version, and the oldest card that it knows."""
    from cuda.bindings import nvjitlink, nvrtc, nvvm

    nvvm.version()
    nvjitlink.version()
    return nvrtc.nvrtcVersion()[1], min(nvrtc.nvrtcGetSupportedArchs()[1])


@cache
def _warn_once(message: str) -> None:
    logger.warning(message)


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
