"""A kernel's arguments: tensors, numbers, and (named) tuples of those."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor


def map_tensors(convert: Callable[[Tensor], Any], value: Any) -> Any:
    if isinstance(value, Tensor):
        return convert(value)
    if isinstance(value, tuple):
        return getattr(value, "_make", tuple)([map_tensors(convert, item) for item in value])
    return value


def common_device(arguments: tuple) -> torch.device:
    devices: set[torch.device] = set()

    def check(tensor: Tensor) -> None:
        if not tensor.is_contiguous():
            raise ValueError(f"a kernel needs contiguous tensors, not strides {tensor.stride()}")
        devices.add(tensor.device)

    map_tensors(check, arguments)
    if len(devices) != 1:
        raise ValueError(f"a kernel needs its tensors on one device, not on {devices}")
    return devices.pop()
