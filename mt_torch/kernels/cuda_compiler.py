"""Compiles a kernel to a GPU's machine code. No other module imports numba-cuda."""

import re
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from cuda.bindings import nvjitlink
from numba import cuda

_MAX_PARAMETERS = 512  # CUDA takes 4 kB of them.

# NumPy 2.5 dropped this name, without which numba-cuda 0.30 compiles nothing.
vars(np).setdefault("row_stack", np.vstack)


def compile_kernel(
    body: Any, sample: tuple, capability: tuple[int, int], parameters: int
) -> tuple[bytes, list[int]]:
    """A cubin whose entry is named as `body`, and the numbers of the parameters that it takes.

    The launcher makes `parameters` scalars of a lane count and arguments like `sample`, which Numba
    must agree with. Most of an array's are never read, and are dropped.
    """
    signature = (numba.int64, numba.typeof(sample))
    ptx, _ = cuda.compile_ptx(_entry_point(body), signature, cc=capability)
    ((name, listed),) = re.findall(r"\.entry (\S+)\(([^)]*)\)", ptx)
    ptx, declared = ptx.replace(listed, "PARAMETERS"), listed.split(",")
    used = sorted(set(map(int, re.findall(rf"{re.escape(name)}_param_(\d+)", ptx))))
    if len(declared) != parameters or len(used) > _MAX_PARAMETERS:
        raise RuntimeError(f"cannot pass {parameters} parameters to {body.__name__}")
    if "NRT_" in ptx:
        raise RuntimeError(f"{body.__name__} allocates memory")
    ptx = ptx.replace("PARAMETERS", ",".join(declared[number] for number in used))
    return _assemble(ptx.replace(name, body.__name__).encode(), capability), used


def _entry_point(body: Any) -> Callable[[int, tuple], None]:
    def run_lane(lanes: int, arguments: tuple) -> None:
        lane = cuda.grid(1)
        if lane < lanes:
            body(lane, *arguments)

    return run_lane


def _assemble(ptx: bytes, capability: tuple[int, int]) -> bytes:
    """The driver would refuse the PTX of a compiler newer than itself, but it takes a cubin."""
    linker = nvjitlink.create(1, ["-arch=sm_{}{}".format(*capability)])
    try:
        nvjitlink.add_data(linker, nvjitlink.InputType.PTX, ptx, len(ptx), "kernel")
        nvjitlink.complete(linker)
        cubin = bytearray(nvjitlink.get_linked_cubin_size(linker))
        nvjitlink.get_linked_cubin(linker, cubin)
    finally:
        nvjitlink.destroy(linker)
    return bytes(cubin)
