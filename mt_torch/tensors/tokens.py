"""Splits UTF-8 text into tokens, without a Python object per token.

One rule holds everywhere: only `\\n` ends a line, and only space and tab separate tokens.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from mt_torch.kernels.intrinsics import load_int64, trailing_zeros
from mt_torch.kernels.launch import Array, device_function, kernel
from mt_torch.tensors.hashing import mix
from mt_torch.tensors.ragged import Ragged

NEWLINE, SPACE, TAB = b"\n \t"
_STARTS, _ENDS, _NEWLINES = range(3)
_EACH_BYTE, _LOW_BITS = np.uint64(0x0101010101010101), np.uint64(0x7F7F7F7F7F7F7F7F)
_GATHER = np.uint64(0x0102040810204080)  # Times this, each byte's low bit lands in the top byte.
_LENGTH_SPREAD = 0x2545F4914F6CDD1D  # Keeps a length from cancelling against a word's first byte.


def split_words(line: str) -> list[str]:
    """The same rule for one Python string."""
    return [word for word in line.replace("\t", " ").split(" ") if word]


def join_lines(lines: Iterable[str]) -> bytes:
    """Encode one line per string. A line break inside a string counts as a space."""
    if isinstance(lines, str):
        raise TypeError("expected a list of sentences, not one string")
    rows = [*map(str.encode, lines), b""]
    data = b"\n".join(rows)
    if b"\r" in data or np.count_nonzero(np.frombuffer(data, np.uint8) == NEWLINE) >= len(rows):
        return b"\n".join([row.rstrip(b"\r\n").replace(b"\n", b" ") for row in rows])
    return data


def byte_tensor(data: bytes | bytearray) -> Tensor:
    """A uint8 CPU tensor of the bytes."""
    return torch.from_numpy(np.frombuffer(bytearray(data), dtype=np.uint8))


def byte_lines(data: bytes, padding: bytes = b"") -> Ragged:
    """Each line's bytes with its newline, on the CPU. The padding follows the last."""
    ends = np.flatnonzero(np.frombuffer(data, np.uint8) == NEWLINE) + 1
    text = np.frombuffer(bytearray().join([data, padding]), np.uint8)
    return Ragged(torch.from_numpy(text), torch.from_numpy(np.append(0, ends)))


class Tokens(NamedTuple):
    """The N tokens of L lines, on the text's device. A token is known by its 64-bit hash."""

    text: Array  # [bytes] uint8
    starts: Array  # [N] int64 offsets into `text`
    ends: Array  # [N] int64
    hashes: Array  # [N] int64
    offsets: Array  # [L + 1] int64: the first token of each line

    @staticmethod
    def split(text: Tensor) -> "Tokens":
        """Split uint8 text in which every line, the last too, ends with a newline."""
        # A copy in whole 64-byte blocks, with room to read past the last token.
        blocks = len(text) // 64 + 1
        padded = torch.cat([text, text.new_full((64 * blocks + 64 - len(text),), SPACE)])
        masks, counts = text.new_empty((2, 3, blocks), dtype=torch.int64)
        _mark_block(blocks, padded, masks, counts)
        totals = counts.cumsum(1)
        token_count, _, line_count = totals[:, -1].tolist()
        starts, ends, hashes = (masks.new_empty(token_count) for _ in range(3))
        offsets = masks.new_zeros(line_count + 1)
        _list_marks(blocks, masks, totals, starts, ends, offsets)
        _hash_tokens(token_count, padded, starts, ends, hashes)
        return Tokens(text, starts, ends, hashes, offsets)


@device_function
def _find_byte(text: Array, block: int, byte: int) -> int:
    """A bit for each place in the block that holds this byte."""
    found = 0
    for place in range(0, 64, 8):
        differences = np.uint64(load_int64(text, 64 * block + place)) ^ np.uint64(byte) * _EACH_BYTE
        carried = (differences & _LOW_BITS) + _LOW_BITS  # Only a zero keeps its top bit clear.
        are_equal = (~(carried | differences) >> np.uint64(7)) & _EACH_BYTE
        found |= int(np.int64((are_equal * _GATHER) >> np.uint64(56))) << place
    return found


@device_function
def _count_bits(bits: int) -> int:
    count = 0
    while bits:  # The compiler makes one instruction of this.
        bits &= bits - 1
        count += 1
    return count


@kernel(grain=8192)
def _mark_block(block: int, text: Array, masks: Array, counts: Array) -> None:
    """Masks of one bit per byte find the tokens without a branch for each."""
    newlines = _find_byte(text, block, NEWLINE)
    in_token = ~(newlines | _find_byte(text, block, SPACE) | _find_byte(text, block, TAB))
    after_token = in_token << 1 | (block > 0 and text[64 * block - 1] not in (NEWLINE, SPACE, TAB))
    masks[_STARTS, block], masks[_ENDS, block] = in_token & ~after_token, after_token & ~in_token
    masks[_NEWLINES, block] = newlines
    for kind in range(3):
        counts[kind, block] = _count_bits(masks[kind, block])


@device_function
def _list_bits(bits: int, block: int, stop: int, positions: Array) -> None:
    for cell in range(stop - _count_bits(bits), stop):
        positions[cell] = 64 * block + trailing_zeros(bits)
        bits &= bits - 1


@kernel(grain=8192)
def _list_marks(
    block: int, masks: Array, totals: Array, starts: Array, ends: Array, offsets: Array
) -> None:
    """`totals` [3, blocks] counts each kind of mark up to the end of each block."""
    _list_bits(masks[_STARTS, block], block, totals[_STARTS, block], starts)
    _list_bits(masks[_ENDS, block], block, totals[_ENDS, block], ends)
    newlines, stop = masks[_NEWLINES, block], totals[_NEWLINES, block]
    for line in range(stop - _count_bits(newlines), stop):
        later_starts = masks[_STARTS, block] & (-1 << trailing_zeros(newlines))
        offsets[line + 1] = totals[_STARTS, block] - _count_bits(later_starts)
        newlines &= newlines - 1


@device_function
def _eight_bytes(text: Array, start: int, end: int) -> int:
    """The bytes from `start` as one integer, with zeros from `end` on."""
    half = 4 * min(max(end - start, 0), 8)  # A shift by all 64 bits would be undefined.
    return load_int64(text, start) & ~(-1 << half << half)


@device_function
def hash_token(text: Array, start: int, end: int) -> int:
    """The text must go on for 16 bytes after the token."""
    digest = mix((end - start) * _LENGTH_SPREAD, _eight_bytes(text, start, end))
    while True:  # Nearly every word leaves after one turn, so the branch is predictable.
        start += 8
        digest = mix(digest, _eight_bytes(text, start, end))
        if start + 8 >= end:
            return digest


@kernel(grain=32768)
def _hash_tokens(token: int, text: Array, starts: Array, ends: Array, hashes: Array) -> None:
    hashes[token] = hash_token(text, starts[token], ends[token])
