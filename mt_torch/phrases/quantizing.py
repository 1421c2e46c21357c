"""Log scores in one byte each: code c stands for 1 - 2^(c / 38).

The scale needs no data, so a table's parts agree on it. It holds 0 and -1 exactly, and any other
score s within 0.92% of 1 + |s|: finest for the likely pairs, which decide translations.
"""

from functools import cache

import torch
from torch import Tensor

from mt_torch.kernels.devices import CPU
from mt_torch.kernels.launch import Array, device_function

LOG_FLOOR = -100.0
_CODES_PER_DOUBLING = 38


@cache
def _levels(device: torch.device) -> Tensor:
    codes = torch.arange(256, dtype=torch.float64, device=CPU)
    return (1 - (codes / _CODES_PER_DOUBLING).exp2()).clamp(min=LOG_FLOOR).float().to(device)


def is_quantized(stored: Tensor) -> bool:
    return stored.dtype == torch.uint8


def quantize(scores: Tensor) -> Tensor:
    """The uint8 code of each float32 log score. Those above 0 count as 0."""
    codes = (1 - scores).clamp_(min=1).log2_().mul_(_CODES_PER_DOUBLING)
    return codes.round_().clamp_(max=255).to(torch.uint8)


def dequantize(stored: Tensor) -> Tensor:
    """Float32 scores, from codes or from themselves."""
    if not is_quantized(stored):
        return stored
    return _levels(stored.device).index_select(0, stored.flatten().int()).view(stored.shape)


def levels_for(stored: Tensor) -> Tensor:
    """What `score_of` needs to read a cell of `stored`."""
    return _levels(stored.device)[: 256 * is_quantized(stored)]


@device_function
def score_of(levels: Array, cell: float) -> float:
    return levels[int(cell)] if len(levels) else cell
