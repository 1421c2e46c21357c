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
from mt_torch.core.kernels import Array, device_function, kernel
from mt_torch.core.ragged import offsets_of

NEWLINE, SPACE, TAB = b"\n \t"


def split_words(line: str) -> list[str]:
    """The same rule for one Python string."""
    return [word for word in line.replace("\t", " ").split(" ") if word]


def join_lines(lines: Iterable[str]) -> bytes:
    """Encode one line per string. A line break inside a string counts as a space."""
    if isinstance(lines, str):
        raise TypeError("expected a list of sentences, not one string")
    return "".join(line.rstrip("\r\n").replace("\n", " ") + "\n" for line in lines).encode()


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
        line_starts = torch.from_numpy(np.append(0, np.flatnonzero(text.numpy() == NEWLINE) + 1))
        counts = torch.empty(len(line_starts) - 1, dtype=torch.int64, device=CPU)
        _count_tokens(len(counts), text, line_starts, counts)
        offsets = offsets_of(counts)
        starts, ends, hashes = torch.empty((3, int(offsets[-1])), dtype=torch.int64, device=CPU)
        tokens = Tokens(text, starts, ends, hashes, offsets)
        _hash_tokens(len(counts), line_starts, tokens)
        return tokens


@device_function
def _separates(byte: int) -> bool:
    return (byte == SPACE) | (byte == TAB) | (byte == NEWLINE)


@kernel(grain=4096)
def _count_tokens(line: int, text: Array, line_starts: Array, counts: Array) -> None:
    count = 0
    for position in range(line_starts[line] + 1, line_starts[line + 1]):
        count += _separates(text[position]) & (not _separates(text[position - 1]))
    counts[line] = count


@kernel(grain=512)
def _hash_tokens(line: int, line_starts: Array, tokens: Tokens) -> None:
    position = line_starts[line]
    for token in range(tokens.offsets[line], tokens.offsets[line + 1]):
        while _separates(tokens.text[position]):
            position += 1
        start, digest, chunk = position, 0, 0
        while not _separates(tokens.text[position]):
            chunk = (chunk << 8) | tokens.text[position]
            position += 1
            if (position - start) % 7 == 0:
                digest, chunk = mix(digest, chunk), 0
        tokens.starts[token] = start
        tokens.ends[token] = position
        tokens.hashes[token] = mix(digest, (chunk << 8) | ((position - start) & 255))
