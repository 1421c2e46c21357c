"""`pytest --kernel-checks`: what can be proved of the CUDA path without a GPU.

It reruns the tests that take the `device` fixture, and meanwhile

- gives them a pretend GPU, which takes the CUDA branches and refuses what CUDA would refuse;
- runs each kernel's lanes in shuffled order with bounds checks on;
- runs a team's members side by side, a round at a time;
- runs two halves of the lanes apart and then together, which exposes a cell that they share;
- fills `torch.empty` tensors with garbage, which exposes unwritten cells;
- sends tensors made without `device=` to the meta device, where any use of them fails;
- compiles each kernel to a GPU's machine code, for every signature that is launched there.
"""

import ctypes
import sys
from collections import Counter
from contextlib import contextmanager
from types import SimpleNamespace
from unittest import mock

import llvmlite.binding
import numba
import numpy as np
import pytest
import torch
from llvmlite import ir
from torch.overrides import TorchFunctionMode
from torch.utils._device import _device_constructors

from mt_torch.kernels.cache import cache_folder
from mt_torch.kernels.launch import Kernel
from mt_torch.kernels.teams import Teams
from tests.pretend_gpu import pretend_gpu

MAX_SHUFFLED_PARTS = 64
RACED_LAUNCHES, RACED_ROUNDS = 8, 32  # of each kernel in each test
MAX_RACED_BYTES = 1 << 24
ATOMICS_ON = ctypes.c_int64(1)
UNINITIALIZED = {torch.empty, torch.empty_like, torch.Tensor.new_empty}


def pytest_addoption(parser):
    parser.addoption("--kernel-checks", action="store_true", help=__doc__.splitlines()[0])
    parser.addoption("--gpu-only", action="store_true", help="only the tests that run on the GPU")


def pytest_configure(config):
    if config.getoption("--gpu-only") and not torch.cuda.is_available():
        raise pytest.UsageError("--gpu-only needs a GPU, and torch finds none")
    if config.getoption("--kernel-checks"):
        mock.patch.dict("os.environ", NUMBA_BOUNDSCHECK="1").start()
        numba.config.reload_config()
        torch.set_num_threads(1)  # A torch function mode holds for one thread only.


def pytest_collection_modifyitems(config, items):
    if config.getoption("--kernel-checks"):
        items[:] = [item for item in items if "device" in item.fixturenames]
    if config.getoption("--gpu-only"):
        specs = [getattr(item, "callspec", SimpleNamespace(params={})) for item in items]
        items[:] = [
            i for i, s in zip(items, specs, strict=True) if s.params.get("device") == "cuda"
        ]


class StrictTensors(TorchFunctionMode):
    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        ours = sys._getframe(1).f_globals["__name__"].startswith("mt_torch.")
        if ours and function in _device_constructors() and kwargs.get("device") is None:
            kwargs["device"] = "meta"
        result = function(*args, **kwargs)
        if ours and function in UNINITIALIZED:
            poison = True if result.dtype == torch.bool else float("nan")
            if not result.is_floating_point() and result.dtype != torch.bool:
                poison = torch.iinfo(result.dtype).max - 1
            result.fill_(poison)
        return result


def switchable_atomics(builder, operation, cell, amount, ordering, emit=ir.IRBuilder.atomic_rmw):
    """In place of the compiler's atomic add: one that adds nothing while ATOMICS_ON is 0."""
    if not builder.module.triple.startswith("nvptx"):
        module, name = builder.module, "mt_torch_atomics_on"
        switch = module.globals.get(name) or ir.GlobalVariable(module, amount.type, name)
        amount = builder.mul(amount, builder.load(switch))
    return emit(builder, operation, cell, amount, ordering)


def cells_of(value):
    """Each array among a kernel's arguments, as integers so that NaN equals itself."""
    if isinstance(value, tuple):
        return [cells for item in value for cells in cells_of(item)]
    return [value.view(f"u{value.itemsize}")] if isinstance(value, np.ndarray) else []


def refuse_shared_cells(kernel, parts, views):
    """What a half of the lanes writes must not depend on whether the other half has run."""
    arrays = cells_of(views)
    before = [array.copy() for array in arrays]

    def outcome(chosen):
        for first, stop in chosen:
            kernel._cpu_loop(first, stop, views)
        after = [array.copy() for array in arrays]
        for array, old in zip(arrays, before, strict=True):
            np.copyto(array, old, where=array != old)
        return after

    one, other = parts[::2], parts[1::2]
    ATOMICS_ON.value = 0
    try:
        outcomes = [outcome(chosen) for chosen in (one, other, one + other, other + one)]
    finally:
        ATOMICS_ON.value = 1
    for old, first, second, *orders in zip(before, *outcomes, strict=True):
        expected = [np.where(first != old, first, second), np.where(second != old, second, first)]
        for cells in (*orders, expected[1]):
            assert np.array_equal(cells, expected[0]), f"{kernel.body.__name__}: lanes share a cell"


@contextmanager
def checked_lanes(launches):
    """`launches` counts each kernel's, of which only the first few are run in halves."""
    random = np.random.default_rng(0)

    def run_checked(kernel, lanes, views):
        has_teams = isinstance(views[0], Teams)
        is_raced = lanes > 1 and launches[kernel] < (RACED_ROUNDS if has_teams else RACED_LAUNCHES)
        # Racing turns atomic adds off, and a later round of the same launch would need their sums.
        is_raced &= not has_teams or views[-1] - views[-2] == 1
        most = MAX_SHUFFLED_PARTS if is_raced or not has_teams else 2
        bounds = np.linspace(0, lanes, min(lanes, most) + 1).astype(int).tolist()
        parts = [bounds[part : part + 2] for part in random.permutation(len(bounds) - 1)]
        if is_raced:
            launches[kernel] += 1
            if sum(array.nbytes for array in cells_of(views)) <= MAX_RACED_BYTES:
                refuse_shared_cells(kernel, parts, views)
        for first, stop in parts:
            kernel._cpu_loop(first, stop, views)

    llvmlite.binding.add_symbol("mt_torch_atomics_on", ctypes.addressof(ATOMICS_ON))
    with (
        mock.patch.object(Kernel, "_run_on_cpu", run_checked),
        mock.patch.object(ir.IRBuilder, "atomic_rmw", switchable_atomics),
        mock.patch("mt_torch.kernels.cache.cache_folder", lambda: cache_folder() / "checked"),
    ):
        yield


@pytest.fixture(scope="session", autouse=True)
def kernel_checks(request):
    launches = Counter()
    if not request.config.getoption("--kernel-checks"):
        yield launches
        return
    with checked_lanes(launches), pretend_gpu(), StrictTensors():
        yield launches


@pytest.fixture(autouse=True)
def race_each_test(kernel_checks):
    kernel_checks.clear()
