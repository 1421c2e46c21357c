"""The launcher's CUDA branch: queues a compiled kernel on torch's current stream.

It calls the driver itself. Numba's dispatcher keeps no kernel of ours on disk, and works out the
type of every array again at each launch, which takes longer than most kernels run.
"""

import pickle
import struct
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from cuda.bindings import driver
from torch import Tensor

from mt_torch.kernels.cache import cached
from mt_torch.kernels.devices import map_tensors

_CELL = 8  # bytes of each scalar parameter
_MAX_BLOCK = 128
_WARPS_PER_PROCESSOR = 16

_functions: dict[tuple, Any] = {}


def bind(body: Any, arguments: tuple, device: torch.device) -> Callable[..., None]:
    """A function that runs `body(lane, *arguments, *numbers)` in one thread per lane."""
    packed, kinds = pack(arguments), kinds_of(arguments)
    loaded = _functions.setdefault((body, kinds, device), {})
    context, warps = _open(device)
    team_size = getattr(arguments[0], "team_size", None)  # of `Teams`, each of which is one block

    def launch(lanes: int, *numbers: float) -> None:
        if lanes == 0:
            return
        cells = np.frombuffer(pack(lanes) + packed + pack(numbers), np.int64)
        # The lanes of a warp wait for each other at every branch, so a few lanes are spread thin.
        block = team_size or min(1 << ((lanes - 1) // warps).bit_length(), _MAX_BLOCK)
        shape = (-(-lanes // block), 1, 1, block, 1, 1)
        stream = torch.cuda.current_stream(device).cuda_stream
        _check(driver.cuCtxPushCurrent(context))
        try:
            if kinds_of(numbers) not in loaded:
                loaded[kinds_of(numbers)] = _load(body, arguments + numbers, device)
            function, used = loaded[kinds_of(numbers)]
            addresses = cells.ctypes.data + _CELL * used
            _check(driver.cuLaunchKernel(function, *shape, 0, stream, addresses.ctypes.data, 0))
        finally:
            driver.cuCtxPopCurrent()

    return launch


def pack(value: Any) -> bytes:
    """Arguments as Numba passes them: flattened to scalars, each here in a cell of its own."""
    if isinstance(value, Tensor):
        size = value.element_size()
        strides = [size * stride for stride in value.stride()]
        fields = (0, 0, value.numel(), size, value.data_ptr(), *value.shape, *strides)
        return struct.pack(f"{len(fields)}q", *fields)  # The zeros: no owner and no parent.
    if isinstance(value, tuple):
        return b"".join(map(pack, value))
    return struct.pack("d" if isinstance(value, float) else "q", value)


def build(body: Any, arguments: tuple, capability: tuple[int, int]) -> tuple[bytes, list[int]]:
    """What `compile_kernel` gives for arguments of these kinds, from the cache if it is there."""

    def compile_now() -> tuple[bytes, list[int]]:
        from mt_torch.kernels.cuda_compiler import compile_kernel

        def stand_in(tensor: Tensor) -> np.ndarray:
            return torch.empty([0] * tensor.ndim, dtype=tensor.dtype, device="cpu").numpy()

        parameters = 1 + len(pack(arguments)) // _CELL
        return compile_kernel(body, map_tensors(stand_in, arguments), capability, parameters)

    compiler = Path(__file__).with_name("cuda_compiler.py").read_bytes()
    key = repr((kinds_of(arguments), capability, torch.version.cuda, compiler))
    return cached(body.py_func, key, compile_now, pickle.dumps, pickle.loads)


def kinds_of(value: Any) -> tuple:
    """All that compiled code depends on."""
    if isinstance(value, Tensor):
        return value.dtype, value.ndim
    if isinstance(value, tuple):
        return type(value), getattr(value, "_fields", ()), *map(kinds_of, value)
    return (type(value),)


@cache
def _open(device: torch.device) -> tuple[Any, int]:
    """The context that torch uses on the device, and how many warps keep it busy."""
    processors = torch.cuda.get_device_properties(device).multi_processor_count
    (handle,) = _check(driver.cuDeviceGet(device.index))
    (context,) = _check(driver.cuDevicePrimaryCtxRetain(handle))
    return context, processors * _WARPS_PER_PROCESSOR


def _load(body: Any, arguments: tuple, device: torch.device) -> tuple[Any, np.ndarray]:
    cubin, used = build(body, arguments, torch.cuda.get_device_capability(device))
    (module,) = _check(driver.cuModuleLoadData(cubin))
    (function,) = _check(driver.cuModuleGetFunction(module, body.__name__.encode()))
    return function, np.array(used, np.int64)


def _check(answer: tuple) -> tuple:
    status, *values = answer
    if status == driver.CUresult.CUDA_ERROR_OUT_OF_MEMORY:
        raise torch.OutOfMemoryError("the GPU has no memory left for a kernel")
    if status != driver.CUresult.CUDA_SUCCESS:
        raise RuntimeError(f"the CUDA driver reports {status.name}")
    return tuple(values)
