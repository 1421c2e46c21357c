"""Every command, on a GPU against the CPU."""

from dataclasses import replace
from importlib.util import find_spec

import pytest
import torch
from sacrebleu import corpus_bleu

from mt_torch import ReorderingModel
from mt_torch.corpus.lines import read_lines
from mt_torch.kernels.launch import Kernel
from tests.benchmarks.job_inputs import SYSTEMS, run_command
from tests.benchmarks.jobs import JOBS
from tests.benchmarks.measure import Missing
from tests.gpu.outputs import assert_same_outputs

EXTRAS = {"segment, Turkish": "zemberek", "segment, Chinese": "rjieba"}
# Their libraries work on strings, or they only copy a model.
WITHOUT_KERNELS = {
    *("prepare", "tokenize", "detokenize", "parse", "maxent export"),
    *("segment, Arabic", "segment, Chinese", "segment, Turkish"),
    *("import-moses", "export-moses", "add-models", "lm convert", "lattice", "rescore rerank"),
    "rescore convert",
}
MAX_BLEU_GAP = 3  # Between runs of the tuner that take different courses.


def dev_bleu(command, reference="dev.fr"):
    """The BLEU of what a command prints when it is given the tuned weights, on the CPU."""

    def measure(inputs, tuned):
        printed = inputs.folder / "measured"
        run_command([*inputs.words(command, tuned), "--device", "cpu"], printed)
        return corpus_bleu(read_lines(printed), [inputs.lines(reference)], force=True).score

    return measure, {"abs": MAX_BLEU_GAP}


def training_loss(inputs, model):
    corpus = (inputs[f"train.{side}"] for side in ("en", "fr", "align"))
    reports = ReorderingModel.load(model, "cpu").evaluate(*corpus)
    return [report.log_loss for report in reports.values()]


# Rounding changes the course of these optimizers, so the value that they reach is compared in place
# of the weights. MaxEnt is convex, and must reach the same one.
OPTIMIZED = {
    "demo": dev_bleu("translate OUT --input @test.raw.en", "test.raw.fr"),
    "train": dev_bleu("translate OUT --input @dev.raw.en", "dev.raw.fr"),
    "tune": dev_bleu("translate OUT --input @dev.en"),
    "rescore tune": dev_bleu("rescore rerank --nbest @dev.nbest --weights OUT"),
    "combine tune": dev_bleu(f"combine run {SYSTEMS} --weights OUT"),
    "maxent train": (training_loss, {"rel": 0.01}),
}
WITH_WEIGHTS = {"stdout", "output", "system.json"}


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
        assert_same_outputs(found, expected, apart_from=WITH_WEIGHTS)
        measure, tolerance = OPTIMIZED[job.name]
        reached, wanted = (measure(on_gpu, folder / "output") for folder in (found, expected))
        assert reached == pytest.approx(wanted, **tolerance)
    else:
        assert_same_outputs(found, expected)
