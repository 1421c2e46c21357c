"""The host waits for the GPU once per stage or batch, never once per sentence or word."""

from dataclasses import replace

import pytest
import torch
from torch.overrides import TorchFunctionMode

from tests.benchmarks.job_inputs import LARGE
from tests.benchmarks.jobs import JOBS
from tests.gpu.test_commands import OPTIMIZED, WITHOUT_KERNELS

# Calls whose answer, or the size of whose answer, the host needs.
WAITING = {"item", "tolist", "cpu", "__int__", "__float__", "__bool__", "__index__", "equal"}
WAITING |= {"nonzero", "unique", "unique_consecutive", "bincount"}
ITERATED = {*OPTIMIZED, "cluster", "rescore train"}  # More data takes more rounds.


class WaitCounter(TorchFunctionMode):
    waits = 0

    def __torch_function__(self, function, types, args=(), kwargs=None):
        self.waits += function.__name__ in WAITING and args[0].is_cuda
        return function(*args, **(kwargs or {}))


def count_waits(job, inputs):
    job.start(inputs)
    threads = torch.get_num_threads()
    torch.set_num_threads(1)  # A mode holds for one thread only.
    try:
        with WaitCounter() as counter:
            job.run(inputs)
    finally:
        torch.set_num_threads(threads)
    return counter.waits


@pytest.mark.parametrize(
    "job",
    [job for job in JOBS if job.name not in ITERATED | WITHOUT_KERNELS],
    ids=lambda job: job.name,
)
def test_ten_times_the_input_adds_few_waits(job, on_gpu):
    few, many = (count_waits(job, replace(on_gpu, scale=scale)) for scale in (1, LARGE))
    assert 0 < many < 1.5 * few + 20
