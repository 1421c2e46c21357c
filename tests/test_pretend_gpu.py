"""The stand-in must refuse what CUDA refuses. On a real GPU, these check that the two agree."""

import pytest
import torch

REFUSED = {
    "arithmetic": lambda gpu, cpu: gpu + cpu,
    "a GPU scalar": lambda gpu, cpu: cpu * gpu.sum(),
    "joining": lambda gpu, cpu: torch.cat([gpu.new_zeros(1), cpu]),
    "index_select": lambda gpu, cpu: gpu.index_select(0, cpu),
    "GPU indices": lambda gpu, cpu: cpu[torch.zeros_like(gpu)],
    "CPU values": lambda gpu, cpu: gpu.index_put((gpu,), cpu),
    "numpy": lambda gpu, cpu: gpu.sort().values[1:].numpy(),
    "generator": lambda gpu, cpu: gpu.float().uniform_(generator=torch.Generator()),
    "integer product": lambda gpu, cpu: gpu[None] @ gpu[:, None],
}


@pytest.fixture
def tensors(device):
    if device.type != "cuda":
        pytest.skip("needs a GPU or --kernel-checks")
    return torch.arange(3, device=device), torch.arange(3)


@pytest.mark.parametrize("name", REFUSED)
def test_what_cuda_refuses(tensors, name):
    with pytest.raises((RuntimeError, TypeError)):
        REFUSED[name](*tensors)


def test_what_cuda_allows(tensors, device):
    gpu, cpu = tensors
    results = [gpu[cpu], gpu * cpu[1], cpu.to(device), cpu.cuda(), gpu.to(torch.int32)]
    assert all(result.device == device and result.tolist() == [0, 1, 2] for result in results)
    gpu.cpu().zero_()
    assert cpu.zero_().copy_(gpu).numpy().tolist() == [0, 1, 2]
