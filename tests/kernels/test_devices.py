"""The card and its driver are stubbed: what torch says of them, and what nvidia-smi prints."""

import os
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest
import torch

from mt_torch.errors import InputError
from mt_torch.jobs.paging import allow_many_files
from mt_torch.kernels import devices

CUDA_13_CARDS = ["sm_75", "sm_80", "sm_86", "sm_90", "sm_100", "sm_120"]
needs_compiler = pytest.mark.skipif(find_spec("numba_cuda") is None, reason="needs the cuda extra")


@pytest.fixture(autouse=True)
def fresh_answers():
    devices._warn_once.cache_clear()
    devices._compiler.cache_clear()


@pytest.fixture
def card(monkeypatch):
    """Describe one visible GPU, and the build of torch and the compiler that go with it."""

    def install(capability, cuda="13.0", built_for=CUDA_13_CARDS, compiler=(13, 75)):
        monkeypatch.setattr(torch.version, "cuda", cuda)
        monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
        monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
        monkeypatch.setattr(torch.cuda, "current_device", lambda: 0)
        monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: capability)
        monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: built_for)
        monkeypatch.setattr(devices, "find_spec", lambda name: True)
        if compiler:
            monkeypatch.setattr(devices, "_compiler", lambda: compiler)

    return install


@pytest.fixture
def no_cuda(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)


def test_cuda_without_a_gpu_is_an_error(no_cuda, monkeypatch, caplog):
    monkeypatch.setattr(devices, "_has_gpu", lambda: False)
    with pytest.raises(InputError, match="cannot run on cuda: no NVIDIA GPU"):
        devices.choose_device("cuda")
    assert devices.choose_device("auto").type == "cpu"
    assert not caplog.text


def test_auto_says_when_it_passes_over_a_gpu(no_cuda, monkeypatch, caplog):
    monkeypatch.setattr(devices, "_has_gpu", lambda: True)
    assert devices.choose_device("auto").type == "cpu"
    assert "although there is a GPU" in caplog.text


@pytest.mark.parametrize("name", ["gpu", "cuda:x", ""])
def test_unknown_devices(name):
    with pytest.raises(InputError, match="unknown device"):
        devices.choose_device(name)


OLD_TORCH = {"cuda": "12.6", "built_for": ["sm_50", "sm_60", "sm_70", "sm_80", "sm_90"]}


@pytest.mark.parametrize(
    ("capability", "setup", "cause"),
    [
        ((7, 0), {}, "capability 7.0, which torch .* does not support; `make setup`"),
        ((6, 1), OLD_TORCH, "capability 6.1, which CUDA 13 does not support; `make setup`"),
        ((12, 0), OLD_TORCH, "capability 12.0, which torch"),
        ((8, 0), OLD_TORCH, "compiler is CUDA 13, but torch has CUDA 12; .*'cuda12' extra"),
    ],
)
def test_a_card_that_cannot_be_served_leaves_the_cpu(card, caplog, capability, setup, cause):
    card(capability, **setup)
    with pytest.raises(InputError, match=cause) as refusal:
        devices.choose_device("cuda")
    assert [devices.choose_device("auto").type for _ in range(2)] == ["cpu", "cpu"]
    assert caplog.text.count(str(refusal.value).partition(": ")[2]) == 1


def test_old_cards_run_under_cuda_12(card):
    card((6, 1), **OLD_TORCH, compiler=(12, 50))
    assert devices.choose_device("auto") == torch.device("cuda", 0)


@needs_compiler
def test_the_real_compiler_is_asked_and_may_be_missing(card, caplog, monkeypatch):
    from cuda.bindings import nvrtc
    from cuda.pathfinder import DynamicLibNotFoundError

    def fail():
        raise DynamicLibNotFoundError('Failure finding "libnvrtc.so"')

    card((9, 0), compiler=None)
    with monkeypatch.context() as patch:
        patch.setattr(nvrtc, "nvrtcVersion", fail)
        assert devices.choose_device("auto").type == "cpu"
    assert "libnvrtc.so" in caplog.text and "'cuda' extra" in caplog.text
    assert devices.choose_device("auto").type == "cuda"


@pytest.mark.parametrize(("visible", "index"), [(1, 0), (4, 3)])
def test_each_rank_takes_a_gpu_that_it_can_see(card, monkeypatch, visible, index):
    card((9, 0))
    monkeypatch.setattr(torch.cuda, "device_count", lambda: visible)
    monkeypatch.setenv("LOCAL_RANK", "3")
    assert devices.choose_device("cuda") == torch.device("cuda", index)
    with pytest.raises(InputError, match=f"there are {visible} GPUs"):
        devices.choose_device("cuda:4")


def test_windows_has_no_limit_on_files_to_raise(monkeypatch):
    monkeypatch.setitem(sys.modules, "resource", None)
    assert allow_many_files() is None


@pytest.mark.skipif(not shutil.which("make"), reason="needs make")
@pytest.mark.parametrize(
    ("cards", "index", "extras"),
    [
        ("9.0, 580.65.06", None, "turkish,cuda]"),
        ("12.0, 590.44\n7.5, 590.44", None, "turkish,cuda]"),
        ("9.0, 550.54.15", "cu126", "turkish,cuda12]"),
        ("8.6, 580.65.06\n6.1, 580.65.06", "cu126", "turkish,cuda12]"),
        ("3.7, 470.82.01", None, "turkish]"),
        ("NVIDIA-SMI has failed", None, "turkish]"),
    ],
)
def test_setup_picks_what_the_cards_and_driver_support(tmp_path, cards, index, extras):
    (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\necho '{cards}'\n")
    (tmp_path / "nvidia-smi").chmod(0o755)
    commands = subprocess.check_output(
        ["make", "--dry-run", "--always-make", "setup"],
        cwd=Path(__file__).parents[2],
        env={"PATH": f"{tmp_path}{os.pathsep}{os.environ['PATH']}"},
        text=True,
    )
    assert extras in commands
    assert f"/whl/{index} torch" in commands if index else "--index-url" not in commands
