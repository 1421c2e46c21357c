"""A module that is imported anew stands in for a new process, except where processes must race."""

import errno
import importlib
import multiprocessing
import os
import sys
import time
from pathlib import Path

import pytest
import torch

from mt_torch.kernels import cache

CALLEE = """
from mt_torch.kernels.launch import device_function
@device_function
def answer(): return {answer}
OFFSETS = ({offset}, 0)
"""
CALLER = """
import callee
from mt_torch.kernels.launch import kernel
OFFSETS = callee.OFFSETS
@kernel(grain=1)
def fill(lane, values): values[lane] = callee.answer() + OFFSETS[0]
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("MT_TORCH_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "callee.py").write_text(CALLEE.format(answer=1, offset=0))
    (tmp_path / "caller.py").write_text(CALLER)
    return tmp_path / "cache"


def launch(dtype=torch.float32, is_new_process=True):
    if is_new_process:
        cache._hash_source.cache_clear()
        cache._log_once.cache_clear()
        cache._STARTED = time.time()
    try:
        values = torch.zeros(1, dtype=dtype)
        importlib.import_module("caller").fill(1, values)
        return int(values)
    finally:
        del sys.modules["caller"], sys.modules["callee"]


@pytest.fixture
def run(folder, caplog):
    """The kernel's answer, and whether it had to be compiled."""

    def run(*arguments):
        caplog.clear()
        return launch(*arguments), "Compiling kernels" in caplog.text

    return run


def test_a_kernel_is_compiled_once_and_follows_its_callees_and_constants(run, folder):
    assert [run(), run()] == [(1, True), (1, False)]
    folder.with_name("callee.py").write_text(CALLEE.format(answer=2, offset=0))
    assert run() == (2, True)
    folder.with_name("callee.py").write_text(CALLEE.format(answer=2, offset=10))
    assert run() == (12, True)


def test_a_module_that_is_edited_and_reloaded_gets_new_code(run, folder):
    run()
    folder.with_name("callee.py").write_text(CALLEE.format(answer=2, offset=0))
    os.utime(folder.with_name("callee.py"), (time.time(), time.time()))  # The file's clock lags.
    assert launch(is_new_process=False) == 2


@pytest.mark.parametrize(
    "damage",
    [lambda data: b"", lambda data: data[: len(data) // 2], lambda data: data[:-9] + bytes(9)],
    ids=["empty", "cut", "changed"],
)
def test_a_damaged_file_is_compiled_again(run, folder, damage):
    run()
    (file,) = folder.glob("*.kernel")
    file.write_bytes(damage(file.read_bytes()))
    assert [run(), run()] == [(1, True), (1, False)]


def test_a_cache_that_cannot_be_made_stops_nothing(run, folder, caplog):
    folder.write_text("a file in its place")
    assert run() == (1, True)
    assert "Cannot keep compiled kernels" in caplog.text


def test_a_read_only_cache_is_used(run, folder, monkeypatch):
    """Permissions do not bind root, so the calls that would write are stubbed."""

    def refuse(*_, **__):
        raise PermissionError(errno.EROFS, "Read-only file system")

    run()
    for name in ["pathlib.Path.write_bytes", "pathlib.Path.unlink", "filelock.FileLock.acquire"]:
        monkeypatch.setattr(name, refuse)
    assert [run(), run(torch.int64)] == [(1, False), (1, True)]


def test_a_full_disk_leaves_nothing_that_a_later_run_trusts(run, monkeypatch):
    def write_half(path, data, write=Path.write_bytes):
        write(path, data[: len(data) // 2])
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_bytes", write_half)
        assert run() == (1, True)
    assert [run(), run()] == [(1, True), (1, False)]


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
def test_processes_that_start_together_compile_each_signature_once(run, folder, monkeypatch):
    def count_and_write(path, code, write=cache._write):
        with folder.with_name("compiled").open("a") as log:
            print(path.name, file=log)
        write(path, code)

    def start_together(first):
        barrier.wait()
        sys.exit(any(launch(dtype) != 1 for dtype in dtypes[first:] + dtypes[:first]))

    run(torch.int8)  # Sets the compiler up once for all.
    monkeypatch.setattr(cache, "_write", count_and_write)
    context, dtypes = multiprocessing.get_context("fork"), [torch.int32, torch.int64, torch.float64]
    barrier = context.Barrier(8)
    processes = [context.Process(target=start_together, args=[n % 3]) for n in range(8)]
    for process in processes:
        process.start()
    for process in processes:
        process.join()
    assert [process.exitcode for process in processes] == [0] * 8
    assert len(folder.with_name("compiled").read_text().split()) == len(dtypes)
    assert [run(dtype) for dtype in dtypes] == [(1, False)] * 3
