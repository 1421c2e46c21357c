"""`pytest --kernel-checks`: what can be proved of the CUDA path without a GPU.

It reruns the tests that take the `device` fixture, and meanwhile

- adds a pretend GPU, which takes the CUDA branches and refuses what CUDA would refuse;
- runs each kernel's lanes in shuffled order with bounds checks on, which exposes races;
- fills `torch.empty` tensors with garbage, which exposes unwritten cells;
- sends tensors made without `device=` to the meta device, where any use of them fails;
- compiles each kernel to a GPU's machine code, for every signature that is launched there.
"""

import sys
from types import SimpleNamespace
from unittest import mock

import numba
import numpy as np
import pytest
import torch
from torch.overrides import TorchFunctionMode
from torch.utils._device import _device_constructors

from mt_torch.kernels.launch import Kernel
from tests.pretend_gpu import pretend_gpu

MAX_SHUFFLED_PARTS = 64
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


@pytest.fixture(scope="session", autouse=True)
def kernel_checks(request):
    if not request.config.getoption("--kernel-checks"):
        yield
        return
    random = np.random.default_rng(0)

    def run_shuffled(kernel, lanes, views):
        bounds = np.linspace(0, lanes, min(lanes, MAX_SHUFFLED_PARTS) + 1).astype(int).tolist()
        for part in random.permutation(len(bounds) - 1):
            kernel._cpu_loop(bounds[part], bounds[part + 1], views)

    with mock.patch.object(Kernel, "_run_on_cpu", run_shuffled), pretend_gpu(), StrictTensors():
        yield
