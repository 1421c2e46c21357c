"""Splits UTF-8 text into tokens, without a Python object per token.

One rule holds everywhere: only `\\n` ends a line, and only space and tab separate tokens.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from mt_torch.core.devices import CPU
from mt_torch.core.hashing import mix
from mt_torch.core.intrinsics import load_int64, trailing_zeros
from mt_torch.core.kernels import Array, device_function, kernel
from mt_torch.core.ragged import offsets_of

NEWLINE, SPACE, TAB = b"\n \t"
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


class Tokens(NamedTuple):
    """The N tokens of L lines, on the CPU. A token is identified by its 64-bit hash."""

    text: Array  # [bytes] uint8
    starts: Array  # [N] int64 offsets into `text`
    ends: Array  # [N] int64
    hashes: Array  # [N] int64
    offsets: Array  # [L + 1] int64: the first token of each line

    @staticmethod
    def split(text: Tensor) -> "Tokens":
        """Split uint8 text in which every line, the last too, ends with a newline."""
        # A copy in whole 64-byte blocks, with room to read past the last token.
        padded = np.full(len(text) // 64 * 64 + 128, SPACE, dtype=np.uint8)
        padded[: len(text)] = text.numpy()
        # Masks of one bit per byte find the tokens without a branch for each.
        newlines = _mask(padded == NEWLINE)
        in_token = ~(newlines | _mask(padded == SPACE) | _mask(padded == TAB))
        after_token = in_token << 1
        after_token[1:] |= in_token[:-1] >> 63
        is_start = in_token & ~after_token
        starts, tokens_before = _set_bits(is_start)
        ends, _ = _set_bits(after_token & ~in_token)
        line_ends = _set_bits(newlines)[0].numpy()

        blocks, earlier = line_ends >> 6, (1 << (line_ends & 63).view(np.uint64)) - 1
        offsets = np.append(0, tokens_before[blocks] + np.bitwise_count(is_start[blocks] & earlier))
        hashes = torch.empty_like(starts)
        _hash_tokens(len(hashes), torch.from_numpy(padded), starts, ends, hashes)
        return Tokens(text, starts, ends, hashes, torch.from_numpy(offsets))


def _mask(flags: np.ndarray) -> np.ndarray:
    return np.packbits(flags, bitorder="little").view(np.uint64)


def _set_bits(mask: np.ndarray) -> tuple[Tensor, np.ndarray]:
    """The positions of a mask's set bits, and how many of them come before each block."""
    offsets = offsets_of(torch.from_numpy(np.bitwise_count(mask)))
    positions = torch.empty(int(offsets[-1]), dtype=torch.int64, device=CPU)
    _list_bits(len(mask), torch.from_numpy(mask.view(np.int64)), offsets, positions)
    return positions, offsets.numpy()


@kernel(grain=16384)
def _list_bits(block: int, mask: Array, offsets: Array, positions: Array) -> None:
    bits, cell = mask[block], offsets[block]
    while bits:
        positions[cell] = 64 * block + trailing_zeros(bits)
        bits &= bits - 1
        cell += 1


@device_function
def _eight_bytes(text: Array, start: int, end: int) -> int:
    """The bytes from `start` as one integer, with zeros from `end` on."""
    half = 4 * min(max(end - start, 0), 8)  # A shift by all 64 bits would be undefined.
    return load_int64(text, start) & ~(-1 << half << half)


@kernel(grain=32768)
def _hash_tokens(token: int, text: Array, starts: Array, ends: Array, hashes: Array) -> None:
    start, end = starts[token], ends[token]
    digest = mix((end - start) * _LENGTH_SPREAD, _eight_bytes(text, start, end))
    while True:  # Nearly every word leaves after one turn, so the branch is predictable.
        start += 8
        digest = mix(digest, _eight_bytes(text, start, end))
        if start + 8 >= end:
            break
    hashes[token] = digest
