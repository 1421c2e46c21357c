"""Decimal numbers out of text and into it, without a Python object per number."""

import math

import torch
from torch import Tensor

from mt_torch.kernels.devices import CPU
from mt_torch.kernels.launch import Array, device_function, kernel
from mt_torch.tensors.ragged import Ragged, offsets_of
from mt_torch.tensors.tokens import NEWLINE, Tokens

PLUS, MINUS, POINT, ZERO, LOWER_E, UPPER_E = b"+-.0eE"
_FULL_MANTISSA = 10**17  # Further digits cannot change a float64.
_MAX_EXPONENT = 400  # Beyond it, a float64 is zero or infinite.


def parse_floats(tokens: Tokens, among: Tensor) -> Tensor:
    """The float64 values of the tokens at the int64 positions `among` [K], in the same shape.

    A token that is no decimal number gives NaN, as do `inf` and `nan`. An overflow is infinite.
    """
    values = torch.empty(among.shape, dtype=torch.float64, device=CPU)
    _parse_floats(among.numel(), tokens, among.contiguous().view(-1), values.view(-1))
    return values


def format_floats(values: Tensor, decimals: int) -> Ragged:
    """Finite values [N] as rows of bytes that end with a newline, without trailing zeros.

    A value has at most 18 digits, its decimals included.
    """
    scaled = (values.cpu().double() * 10**decimals).round_().long()
    lengths = torch.empty_like(scaled)
    _measure_numbers(len(scaled), scaled, decimals, lengths)
    offsets = offsets_of(lengths)
    lines = Ragged(torch.empty(int(offsets[-1]), dtype=torch.uint8, device=CPU), offsets)
    _write_numbers(len(scaled), scaled, decimals, lines)
    return lines


@device_function
def _skip_sign(text: Array, position: int) -> tuple[int, int]:
    byte = text[position]
    return -1 if byte == MINUS else 1, position + ((byte == MINUS) | (byte == PLUS))


@device_function
def _is_digit(byte: int) -> bool:
    return ZERO <= byte <= ZERO + 9


@kernel(grain=8192)
def _parse_floats(lane: int, tokens: Tokens, among: Array, values: Array) -> None:
    text = tokens.text  # A separator follows each token, and stops every loop.
    sign, position = _skip_sign(text, tokens.starts[among[lane]])
    mantissa, exponent, has_digits, in_fraction = 0, 0, False, False
    while True:
        if _is_digit(text[position]):
            has_digits = True
            if mantissa < _FULL_MANTISSA:
                mantissa = 10 * mantissa + (text[position] - ZERO)
                exponent -= in_fraction
            else:
                exponent += not in_fraction
        elif text[position] == POINT and not in_fraction:
            in_fraction = True
        else:
            break
        position += 1
    if text[position] == LOWER_E or text[position] == UPPER_E:
        power_sign, position = _skip_sign(text, position + 1)
        has_digits &= _is_digit(text[position])
        power = 0
        while _is_digit(text[position]):
            power = min(10 * power + (text[position] - ZERO), _FULL_MANTISSA)
            position += 1
        exponent += power_sign * power
    scale = 10.0 ** min(abs(exponent), _MAX_EXPONENT) if mantissa else 1.0
    value = sign * (mantissa / scale if exponent < 0 else mantissa * scale)
    values[lane] = value if has_digits and position == tokens.ends[among[lane]] else math.nan


@device_function
def _trim_zeros(digits: int, decimals: int) -> tuple[int, int]:
    while decimals > 0 and digits % 10 == 0:
        digits //= 10
        decimals -= 1
    return digits, decimals


@kernel(grain=16384)
def _measure_numbers(lane: int, scaled: Array, decimals: int, lengths: Array) -> None:
    digits, decimals = _trim_zeros(abs(scaled[lane]), decimals)
    count, power = 1, 10
    while power <= digits and count < 18:
        count += 1
        power *= 10
    lengths[lane] = (scaled[lane] < 0) + max(count, decimals + 1) + (decimals > 0) + 1


@kernel(grain=8192)
def _write_numbers(lane: int, scaled: Array, decimals: int, lines: Ragged) -> None:
    digits, decimals = _trim_zeros(abs(scaled[lane]), decimals)
    first, last = lines.offsets[lane], lines.offsets[lane + 1] - 1
    lines.values[last] = NEWLINE
    for position in range(last - 1, first - 1, -1):
        if decimals > 0 and position == last - 1 - decimals:
            lines.values[position] = POINT
        else:
            lines.values[position] = ZERO + digits % 10
            digits //= 10
    if scaled[lane] < 0:
        lines.values[first] = MINUS
