"""A stand-in for `cuda:0` that computes on the CPU and refuses what CUDA would refuse.

A tensor is on it if its storage carries a mark, so views follow by themselves.
"""

from contextlib import ExitStack, contextmanager
from unittest import mock

import numba
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from mt_torch.kernels.devices import CPU, map_tensors
from mt_torch.kernels.teams import TEAM_SIZES, Teams

GPU = torch.device("cuda", 0)
FREE_BYTES = 1 << 30
CAPABILITY = (9, 0)
TEAM_SIZE = 3

HOST_ONLY = {"numpy", "__array__", "apply_", "map_", "histogram"}
FLOATS_ONLY = {"matmul", "__matmul__", "mm", "bmm", "mv", "dot", "addmm", "einsum", "tensordot"}
INDEXING = {"__getitem__", "__setitem__", "index_put", "index_put_"}
MAY_MIX = {"copy_", "expand_as", "view_as", "__set__", "_has_compatible_shallow_copy_type"}
NO_CPU_SCALARS = {"cat", "stack", "searchsorted", "bucketize", "index_select", "gather", "equal"}

compiled = set()


def on_gpu(tensor):
    return hasattr(tensor.untyped_storage(), "on_gpu")


def tensors_in(value):
    if isinstance(value, tuple | list):
        return [tensor for item in value for tensor in tensors_in(item)]
    return [value] if isinstance(value, Tensor) else []


def mark(result):
    for tensor in tensors_in(result):
        tensor.untyped_storage().on_gpu = True
    return result


class PretendGpu(TorchFunctionMode):
    def __torch_function__(self, function, types, args=(), kwargs=None):
        name, kwargs = function.__name__, dict(kwargs or {})
        if name == "__get__" and on_gpu(args[0]):
            answers = {"device": GPU, "is_cuda": True, "is_cpu": False}
            field = getattr(function.__self__, "__name__", None)
            return answers[field] if field in answers else mark(function(*args))
        if name in ("to", "cpu", "cuda"):
            return move(name, *args, **kwargs)
        inputs = tensors_in([*args, *kwargs.values()])
        if kwargs.get("device") is not None:
            is_gpu = torch.device(kwargs["device"]).type == "cuda"
            kwargs["device"] = CPU if is_gpu else kwargs["device"]
            if name == "as_tensor":
                return move("to", function(*args, **kwargs), GPU if is_gpu else kwargs["device"])
        elif name in MAY_MIX or not any(map(on_gpu, inputs)):
            return function(*args, **kwargs)
        elif name in INDEXING:
            check_indexing(*args[:3])
            is_gpu = on_gpu(args[0])
        else:
            check_operation(name, inputs)
            is_gpu = True
        if is_gpu and kwargs.get("generator") is not None:
            raise RuntimeError(f"{name} got a CPU generator for a GPU tensor")
        result = function(*args, **kwargs)
        return mark(result) if is_gpu else result


def move(name, tensor, *args, copy=False, **kwargs):
    device, dtype, *_ = torch._C._nn._parse_to(*(args if name == "to" else [name]), **kwargs)
    if tensors_in(args) and on_gpu(args[0]):
        device = GPU
    is_gpu = on_gpu(tensor) if device is None else device.type == "cuda"
    moved = tensor.to(CPU if is_gpu else device, dtype, copy=copy or is_gpu != on_gpu(tensor))
    return mark(moved) if is_gpu else moved


def check_operation(name, inputs):
    if name in HOST_ONLY:
        raise TypeError(f"{name} needs a tensor on the CPU")
    if name in FLOATS_ONLY and not inputs[0].is_floating_point():
        raise NotImplementedError(f"CUDA has no {name} for {inputs[0].dtype}")
    if name.startswith("scatter_reduce") and inputs[0].dtype == torch.bool:
        raise NotImplementedError(f"CUDA has no {name} for torch.bool")
    if name == "tensor_split":
        if any(map(on_gpu, inputs[1:])):
            raise RuntimeError("tensor_split needs its indices on the CPU")
        return
    is_in_place = name.endswith("_") and not name.endswith("__")
    for tensor in inputs:
        is_written = is_in_place and tensor is inputs[0]
        if not on_gpu(tensor) and (tensor.ndim or is_written or name in NO_CPU_SCALARS):
            raise RuntimeError(f"{name} got tensors on both the CPU and the GPU")


def check_indexing(tensor, index, values=None):
    """Slices and single numbers work across devices, and so do CPU indices into a GPU tensor."""
    indices = [part for part in tensors_in(index) if part.ndim]
    if not on_gpu(tensor) and any(map(on_gpu, indices)):
        raise RuntimeError("a CPU tensor got indices on the GPU")
    if indices and isinstance(values, Tensor) and values.ndim and on_gpu(values) != on_gpu(tensor):
        raise RuntimeError("an indexed assignment got values on another device")


def bind_on_cpu(kernel, arguments, device):
    """In place of `Kernel._bind_cuda`: compile for a GPU, and run on the CPU."""
    from mt_torch.kernels import cuda_launch

    with torch._C.DisableTorchFunction():
        views = map_tensors(Tensor.numpy, arguments)

    def launch(lanes, *numbers):
        with torch._C.DisableTorchFunction(), mock.patch.object(numba.config, "BOUNDSCHECK", None):
            if (key := (kernel, cuda_launch.kinds_of(arguments + numbers))) not in compiled:
                compiled.add(key)
                assert cuda_launch.build(kernel.body, arguments + numbers, CAPABILITY)
        run_in_rounds(kernel, lanes, views + numbers)

    return launch


def run_in_rounds(kernel, lanes, views, run=None):
    """A CPU has no barrier, so teams take a launch for each round."""
    run = run or type(kernel)._run_on_cpu
    if isinstance(views[0], Teams):
        for turn in range(*views[-2:]):
            run(kernel, lanes, (*views[:-2], turn, turn + 1))
    else:
        run(kernel, lanes, views)


@contextmanager
def pretend_gpu():
    from mt_torch.jobs.trainers import _trainer_on

    replacements = {
        "numba.cuda.dispatcher.get_current_device": lambda: mock.Mock(
            compute_capability=CAPABILITY
        ),
        "torch.cuda.current_device": lambda: 0,
        "torch.backends.cudnn.is_acceptable": lambda tensor: False,
        "torch.cuda.device_count": lambda: 1,
        "torch.cuda.get_device_name": lambda device: "a pretend GPU",
        "lightning.fabric.accelerators.CUDAAccelerator.setup_device": lambda self, device: None,
        "torch.cuda.mem_get_info": lambda device: (FREE_BYTES, FREE_BYTES),
        "torch.cuda.memory_allocated": lambda device: 0,
        "torch.cuda.memory_reserved": lambda device: 0,
        "mt_torch.kernels.devices._has_gpu": lambda: True,
        "mt_torch.kernels.devices._find_gpu": lambda number: GPU,
        "mt_torch.kernels.devices._check_toolkit": lambda device: None,
        "mt_torch.kernels.launch.Kernel._bind_cuda": bind_on_cpu,
        "mt_torch.kernels.threads.available_threads": lambda: (
            1
        ),  # A mode holds for one thread only.
        "mt_torch.jobs.trainers._trainer_on": lambda _, **options: _trainer_on(CPU, **options),
    }
    with ExitStack() as stack, PretendGpu(), mock.patch.dict(TEAM_SIZES, cuda=TEAM_SIZE):
        for target, replacement in replacements.items():
            stack.enter_context(mock.patch(target, replacement))
        yield
