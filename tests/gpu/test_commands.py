"""Every command, on a GPU against the CPU."""

from dataclasses import replace
from importlib.util import find_spec

import pytest
import torch

from mt_torch.kernels.launch import Kernel
from tests.benchmarks.jobs import JOBS
from tests.benchmarks.measure import Missing
from tests.gpu.outputs import assert_same_outputs, files_in

EXTRAS = {"segment, Turkish": "zemberek", "segment, Chinese": "rjieba"}
# Their libraries work on strings, or they only copy a model.
WITHOUT_KERNELS = {
    *("prepare", "tokenize", "detokenize", "parse", "maxent export"),
    *("segment, Arabic", "segment, Chinese", "segment, Turkish"),
    *("import-moses", "export-moses", "add-models", "lm convert", "lattice", "rescore rerank"),
}
# Rounding changes the course of their optimizers. Their own tests judge the results on a GPU.
OPTIMIZED = {
    *("demo", "train", "tune", "rescore tune", "combine tune", "maxent train", "rescore train"),
}


@pytest.mark.parametrize("job", JOBS, ids=lambda job: job.name)
def test_a_command_uses_the_gpu_and_agrees_with_the_cpu(job, on_gpu, monkeypatch):
    def bind(kernel, arguments, device, bind=Kernel._bind_cuda):
        devices.add(device)
        return bind(kernel, arguments, device)

    if job.name in EXTRAS and find_spec(EXTRAS[job.name]) is None:
        pytest.skip(f"needs {EXTRAS[job.name]}")
    devices = set()
    monkeypatch.setattr(Kernel, "_bind_cuda", bind)
    try:
        expected = job.run(replace(on_gpu, device=torch.device("cpu")))
    except Missing as reason:
        pytest.skip(str(reason))
    assert not devices
    found = job.run(on_gpu)
    assert devices == {on_gpu.device} or job.name in WITHOUT_KERNELS
    if job.name in OPTIMIZED:
        assert files_in(found) == files_in(expected)
    else:
        assert_same_outputs(found, expected)
