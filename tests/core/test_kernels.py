import os
import subprocess
import sys
from importlib.util import find_spec
from typing import NamedTuple

import pytest
import torch

from mt_torch.core.kernels import Array, device_function, kernel
from mt_torch.core.threads import available_threads, map_threads


class Line(NamedTuple):
    slopes: Array
    intercept: float


@device_function
def _at(line, lane, x):
    return line.slopes[lane] * x + line.intercept


@kernel(grain=4)
def _evaluate(lane, line, values, x):
    values[lane] = _at(line, lane, x)


def run_python(script, **environment):
    return subprocess.Popen(
        [sys.executable, script],
        env=os.environ | environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


@pytest.mark.parametrize("lanes", [0, 1, 1001])
def test_each_lane_runs_once(device, lanes):
    slopes = torch.arange(1001.0, device=device)
    values = torch.zeros_like(slopes)
    _evaluate(lanes, Line(slopes, 0.5), values, 2)
    assert values.tolist() == [2 * lane + 0.5 if lane < lanes else 0 for lane in range(1001)]


def test_tensors_must_be_contiguous_and_on_one_device():
    values = torch.zeros(4)
    with pytest.raises(ValueError, match="contiguous"):
        _evaluate(2, Line(values[::2], 0.0), values, 1)
    with pytest.raises(ValueError, match="one device"):
        _evaluate(2, Line(values.to("meta"), 0.0), values, 1)


def test_the_pool_keeps_order_raises_errors_and_never_nests():
    threads = torch.get_num_threads()
    assert map_threads(lambda n: (n, available_threads()), range(9)) == [(n, 1) for n in range(9)]
    with pytest.raises(ZeroDivisionError):
        map_threads(lambda n: 1 / n, range(9))
    assert torch.get_num_threads() == threads


def test_compiled_kernels_are_shared_and_follow_their_callees(tmp_path):
    callee = "from mt_torch.core.kernels import device_function\n"
    callee += "@device_function\ndef answer(): return {}\n"
    (tmp_path / "callee.py").write_text(callee.format(1))
    (tmp_path / "caller.py").write_text(
        "import torch\n"
        "from callee import answer\n"
        "from mt_torch.core.kernels import kernel\n"
        "@kernel(grain=1)\n"
        "def fill(lane, values): values[lane] = answer()\n"
        "values = torch.zeros(1)\n"
        "fill(1, values)\n"
        "print(int(values))\n"
    )

    def start():
        cache = str(tmp_path / "cache")
        return run_python(tmp_path / "caller.py", MT_TORCH_CACHE=cache, PYTHONDONTWRITEBYTECODE="1")

    at_once = [process.communicate()[0] for process in [start(), start()]]
    assert all(output.endswith("1\n") for output in at_once)
    assert any(output.startswith("Compiling kernels") for output in at_once)
    assert start().communicate()[0] == "1\n"
    (tmp_path / "callee.py").write_text(callee.format(2))
    assert start().communicate()[0].endswith("2\n")


SIMULATED_LAUNCH = """
import collections, types
from unittest import mock
import torch
from numba import cuda
from mt_torch.core import kernels

Pair = collections.namedtuple("Pair", "values factor")

@kernels.kernel(grain=4)
def scale(lane, pair, scaled, shift):
    scaled[lane] = pair.values[lane] * pair.factor + shift

# The simulator runs Python, on host memory, and lacks these parts of the real interface.
scale.body = scale.body.py_func
cuda.as_cuda_array = lambda tensor, sync: tensor.numpy()
cuda.external_stream = mock.Mock(return_value=cuda.stream())
cuda.gpus = mock.MagicMock()
cuda.jit = lambda function, lto, jit=cuda.jit: jit(function)
torch.cuda.current_stream = lambda device: types.SimpleNamespace(cuda_stream=77)
kernels._common_device = lambda arguments: torch.device("cuda", 1)

scaled = torch.zeros(11)
scale(10, Pair(torch.arange(11.0), 2), scaled, 1)
assert scaled.tolist() == [*range(1, 21, 2), 0]
cuda.external_stream.assert_called_once_with(77)
cuda.gpus.__getitem__.assert_called_with(1)
"""


@pytest.mark.skipif(find_spec("numba_cuda") is None, reason="needs the cuda extra")
def test_the_cuda_branch_in_the_simulator(tmp_path):
    (tmp_path / "launch.py").write_text(SIMULATED_LAUNCH)
    process = run_python(tmp_path / "launch.py", NUMBA_ENABLE_CUDASIM="1")
    assert (process.communicate()[0], process.returncode) == ("", 0)
