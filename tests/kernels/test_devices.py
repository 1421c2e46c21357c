import pytest
import torch

from mt_torch.errors import InputError
from mt_torch.kernels import devices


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
