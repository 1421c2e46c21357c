"""A batch that runs out of memory is halved, and the result stays the same."""

import shutil

import pytest
import torch

from mt_torch.kernels.devices import BatchSize, batch_bytes
from mt_torch.tensors import batching
from tests.benchmarks.jobs import JOBS
from tests.gpu.outputs import assert_same_outputs

HALVING = [
    *("translate", "translate, 100-best", "translate, lattices", "translate, BTG", "align"),
    *("mix-tables", "select", "fragments", "lm score", "rescore score", "rescore mbr"),
    "combine run",
]


def fail_above(size):
    def list_items(first, stop):
        if stop - first > size:
            raise torch.OutOfMemoryError
        return list(range(first, stop))

    return list_items


def test_runs_are_halved_until_they_fit():
    assert batching.in_halves(fail_above(2), 3, 10) == [[3], [4, 5], [6, 7], [8, 9]]
    with pytest.raises(torch.OutOfMemoryError):
        batching.in_halves(fail_above(0), 3, 10)


@pytest.mark.parametrize("lines", [[b"a"], [b"long line", b""], [b"", b"", b"long line"]])
def test_text_is_halved_between_lines(lines):
    def one_line(data):
        if data.count(b"\n") > 1:
            raise torch.OutOfMemoryError
        return data

    ended = [line + b"\n" for line in lines]
    assert batching.halving_lines(one_line, b"".join(ended)) == ended


def test_batch_sizes_follow_the_free_memory(on_gpu):
    room = batch_bytes(on_gpu.device, 0)
    assert BatchSize(7, 64, item_bytes=room // 20).on(on_gpu.device) == 16
    assert BatchSize(7, 64).on(on_gpu.device) == 64
    assert BatchSize(7, 64, item_bytes=room).on(torch.device("cpu")) == 7


@pytest.mark.parametrize("job", [j for j in JOBS if j.name in HALVING], ids=lambda job: job.name)
def test_a_command_survives_a_lack_of_memory(job, on_gpu, monkeypatch, tmp_path):
    def fail_at_first(function, batch, halve, halving=batching._halving):
        def compute(part):
            result = function(part)  # As late as it can fail.
            if part is batch and halve(batch) and len(failures) < 4:
                failures.append(batch)
                raise torch.OutOfMemoryError
            return result

        return halving(compute, batch, halve)

    expected, failures = shutil.copytree(job.run(on_gpu), tmp_path / "expected"), []
    monkeypatch.setattr(batching, "_halving", fail_at_first)
    assert_same_outputs(job.run(on_gpu), expected)
    assert failures
