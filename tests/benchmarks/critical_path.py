"""The longest lane of each launch, summed over the launches: what bounds a GPU with lanes to spare.

It is measured on the CPU, with a GPU's teams and batches. A team's lane lasts as long as the
slowest member of each of its rounds together.
"""

from collections import Counter
from functools import cache
from time import perf_counter
from unittest import mock

import numba
import numpy as np
import torch
from llvmlite import ir
from numba.extending import intrinsic

from mt_torch.kernels.launch import _OPTIONS, Kernel
from mt_torch.kernels.teams import TEAM_SIZES, Teams

RUNS = 3  # Each lane counts with its least time, since interrupts would be the longest lanes.


def critical_path(call):
    """Seconds by kernel."""
    first_tick, start = _read_clock(), perf_counter()
    runs = [_time_lanes(call) for _ in range(RUNS)]
    tick, seconds = (perf_counter() - start) / (_read_clock() - first_tick), Counter()
    for launch in zip(*runs, strict=True):
        names, ticks = zip(*launch, strict=True)
        seconds[names[0]] += float(np.min(ticks, 0).sum(1).max() * tick)
    return seconds


def _time_lanes(call):
    """Each launch's kernel, and its ticks: [lanes, 1] or [teams, rounds]."""
    launches, threads = [], torch.get_num_threads()

    def run(kernel, lanes, views):
        if isinstance(views[0], Teams):
            ticks = np.zeros((lanes // views[0].team_size, views[-1] - views[-2]), np.int64)
            _round_timer(kernel.body)(ticks, views[-2], views[:-2])
        else:
            ticks = np.zeros((lanes, 1), np.int64)
            _lane_timer(kernel.body)(ticks, views)
        launches.append((kernel.body.__name__, ticks))

    with (
        mock.patch.object(Kernel, "_run_on_cpu", run),
        mock.patch.dict(TEAM_SIZES, cpu=TEAM_SIZES["cuda"]),
        mock.patch("mt_torch.decode.search.CPU_BATCH_BYTES", 1 << 40),
    ):
        torch.set_num_threads(1)
        call()
        torch.set_num_threads(threads)
    return launches


@intrinsic
def _clock(_):
    def generate(context, builder, signature, arguments):
        shape = ir.FunctionType(ir.IntType(64), [])
        return builder.call(
            builder.module.declare_intrinsic("llvm.readcyclecounter", (), shape), []
        )

    return numba.int64(), generate


@numba.njit
def _read_clock():
    return _clock()


@cache
def _lane_timer(body):
    @numba.njit(**_OPTIONS)
    def run(ticks, views):
        for lane in range(len(ticks)):
            start = _clock()
            body(lane, *views)
            ticks[lane, 0] = _clock() - start

    return run


@cache
def _round_timer(body):
    @numba.njit(**_OPTIONS)
    def run(ticks, first, views):
        size = views[0].team_size
        for team in range(ticks.shape[0]):
            for turn in range(ticks.shape[1]):
                for lane in range(team * size, (team + 1) * size):
                    start = _clock()
                    body(lane, *views, first + turn, first + turn + 1)
                    ticks[team, turn] = max(ticks[team, turn], _clock() - start)

    return run
