import ctypes
import multiprocessing
import struct
import sys
from importlib.util import find_spec
from typing import NamedTuple
from unittest import mock

import numpy as np
import pytest
import torch

from mt_torch.kernels.intrinsics import wait_for_team
from mt_torch.kernels.launch import Array, device_function, kernel
from mt_torch.kernels.teams import Teams, member_of
from mt_torch.kernels.threads import available_threads, map_threads


class Line(NamedTuple):
    slopes: Array
    intercept: float


@device_function
def _at(line, lane, x):
    return line.slopes[lane] * x + line.intercept


@kernel(grain=4)
def _evaluate(lane, line, values, x):
    values[lane] = _at(line, lane, x)


@pytest.mark.parametrize("lanes", [0, 1, 1001])
def test_each_lane_runs_once(device, lanes):
    slopes = torch.arange(1001.0, device=device)
    values = torch.zeros_like(slopes)
    _evaluate(lanes, Line(slopes, 0.5), values, 2)
    assert values.tolist() == [2 * lane + 0.5 if lane < lanes else 0 for lane in range(1001)]


@kernel(grain=1)
def _pass_round(lane, teams, cells, first, stop):
    """In each round, every member takes the value of the next one."""
    member = member_of(teams, lane)
    neighbour = lane - member.number + (member.number + 1) % member.team_size
    for turn in range(first, stop):
        cells[~turn & 1, lane] = cells[turn & 1, neighbour]
        wait_for_team()


def test_a_member_sees_its_teams_earlier_rounds(device):
    teams = Teams.on(device)
    cells = torch.arange(10 * teams.team_size, device=device).view(2, -1)
    expected = cells[0].view(5, -1).roll(-50, 1).view(-1).tolist()
    _pass_round(5 * teams.team_size, teams, cells, 0, 50)
    assert cells[0].tolist() == expected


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


@pytest.mark.skipif(find_spec("numba_cuda") is None, reason="needs the cuda extra")
def test_what_the_driver_is_given(monkeypatch):
    from mt_torch.kernels import cuda_launch

    def record(function, blocks, _, __, threads, *rest):
        *_, stream, addresses, _ = rest
        cells = (ctypes.c_void_p * 16).from_address(addresses)
        launches.append((blocks * threads, stream, b"".join(ctypes.string_at(c, 8) for c in cells)))
        return (success,)

    launches, success = [], cuda_launch.driver.CUresult.CUDA_SUCCESS
    used = np.delete(np.arange(17), 8)  # A kernel that never reads the intercept.
    driver = mock.Mock(CUresult=cuda_launch.driver.CUresult, cuLaunchKernel=record)
    driver.cuCtxPushCurrent.return_value = (success,)
    monkeypatch.setattr(cuda_launch, "driver", driver)
    monkeypatch.setattr(cuda_launch, "_open", lambda device: ("context", 2))
    monkeypatch.setattr(cuda_launch, "_load", mock.Mock(return_value=("function", used)))
    monkeypatch.setattr(torch.cuda, "current_stream", lambda device: mock.Mock(cuda_stream=77))
    slopes, values = torch.zeros(7), torch.zeros(7, dtype=torch.float64)
    launch = cuda_launch.bind(_evaluate.body, (Line(slopes, 0.5), values), torch.device("cuda", 9))
    launch(7, 3), launch(0, 3), launch(7, 3)

    arrays = [(0, 0, 7, n, t.data_ptr(), 7, n) for t, n in ((slopes, 4), (values, 8))]
    assert launches == 2 * [(8, 77, struct.pack("16q", 7, *arrays[0], *arrays[1], 3))]
    assert cuda_launch._load.call_count == 1
    assert driver.cuCtxPopCurrent.call_count == 2

    driver.cuLaunchKernel = mock.Mock(return_value=(success,))
    cuda_launch.bind(_pass_round.body, (Teams(96), slopes), torch.device("cuda", 9))(192, 0, 1)
    assert driver.cuLaunchKernel.call_args.args[1:7] == (2, 1, 1, 96, 1, 1)


def _sum_in_parallel(size):
    values = torch.zeros(size)
    _evaluate(size, Line(torch.ones(size), 0.0), values, 2)
    return int((values + 1).sum())


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
def test_a_forked_worker_does_not_wait_for_its_parents_threads():
    threads = torch.get_num_threads()
    torch.set_num_threads(2)
    try:
        expected = _sum_in_parallel(1 << 20)
        with multiprocessing.get_context("fork").Pool(1) as pool:
            assert pool.apply_async(_sum_in_parallel, [1 << 20]).get(timeout=120) == expected
    finally:
        torch.set_num_threads(threads)
