"""Fused kernels: written once, and launched on the device where their tensors lie.

A kernel is a function of one lane index and of tensors, numbers and (named) tuples of those:

    @kernel(grain=4096)
    def _double(lane: int, values: Array, doubled: Array) -> None:
        doubled[lane] = 2 * values[lane]

    _double(len(values), values, doubled)

Lanes run in any order, so none may read or write a cell that another writes, except through
`atomic_add`. A kernel allocates nothing, raises nothing, and calls only `math`, numpy's scalar
types and device functions. A computed index is never negative: it does not wrap around.
"""

from collections.abc import Callable
from functools import cached_property
from types import FunctionType
from typing import Any, TypeAlias, TypeVar

import numba
import torch
from torch import Tensor

from mt_torch.kernels.cache import cache_on_disk
from mt_torch.kernels.cpu_compiler import KernelCompiler
from mt_torch.kernels.devices import common_device, map_tensors
from mt_torch.kernels.threads import available_threads, map_threads

Array: TypeAlias = Any  # A tensor outside a kernel, and a view of its memory inside.
Function = TypeVar("Function", bound=Callable[..., Any])

_PARTS_PER_THREAD = 4  # Evens out lanes of unequal cost.
# Without Numba's runtime there is no reference counting, which would dominate short functions.
_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


def device_function(function: Function) -> Function:
    """Mark a function that kernels call. It cannot be called from Python."""
    return numba.njit(
        function,
        pipeline_class=KernelCompiler,
        forceinline=True,
        no_cpython_wrapper=True,
        **_OPTIONS,
    )


def kernel(grain: int) -> Callable[[Callable[..., None]], "Kernel"]:
    """Mark a kernel. `grain` lanes should take about 100 µs: less is not worth a thread."""
    return lambda body: Kernel(body, grain)


class Kernel:
    """Call it with the number of lanes in place of the lane index."""

    def __init__(self, body: Callable[..., None], grain: int) -> None:
        self.body: Any = device_function(body)
        self.grain = grain
        self.__doc__ = body.__doc__

    def __call__(self, lanes: int, *arguments: Any) -> None:
        if lanes > 0:
            self.bind(*arguments)(lanes)

    def bind(self, *arguments: Any) -> Callable[..., None]:
        """Convert the leading arguments once, for a loop that calls `launch(lanes, *numbers)`."""
        device = common_device(arguments)
        if device.type == "cuda":
            return self._bind_cuda(arguments, device)
        views = map_tensors(Tensor.numpy, arguments)
        return lambda lanes, *numbers: self._run_on_cpu(lanes, views + numbers)

    def _bind_cuda(self, arguments: tuple, device: torch.device) -> Callable[..., None]:
        from mt_torch.kernels import cuda_launch

        return cuda_launch.bind(self.body, arguments, device)

    def _run_on_cpu(self, lanes: int, views: tuple) -> None:
        loop, threads = self._cpu_loop, available_threads()
        parts = min(lanes // self.grain, threads * _PARTS_PER_THREAD)
        if threads == 1 or parts <= 1:
            loop(0, lanes, views)
        else:
            bounds = [lanes * part // parts for part in range(parts + 1)]
            map_threads(lambda part: loop(bounds[part], bounds[part + 1], views), range(parts))

    @cached_property
    def _cpu_loop(self) -> Any:
        # The body is a global of this copy of the loop: Numba cannot cache a closure over it.
        loop = FunctionType(_run_lanes.__code__, {"_body": self.body, "__name__": __name__})
        loop.__qualname__ = self.body.__name__
        return cache_on_disk(numba.njit(loop, **_OPTIONS), self.body.py_func)


_body: Any = None


def _run_lanes(first: int, stop: int, arguments: tuple) -> None:
    for lane in range(first, stop):
        _body(lane, *arguments)
