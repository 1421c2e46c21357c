"""Reading and writing lines of UTF-8 text: plain, `.gz`, `.xz`, `.bz2`, or `-` for a pipe.

Only `\\n` ends a line. A byte order mark, CRLF and a missing final newline make no difference.
"""

import codecs
import re
import struct
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import chain
from pathlib import Path
from typing import BinaryIO, NamedTuple
from weakref import WeakSet

from xopen import xopen

from mt_torch.errors import InputError, StrPath
from mt_torch.jobs.writing import atomic_file

BLOCK_BYTES = 1 << 22
_LARGE_BYTES = 1 << 20  # Less would not repay the import of pyarrow.
_CARRIAGE_RETURNS = re.compile(rb"(?<!\r)\r++\n")
_used_inputs: WeakSet[BinaryIO] = WeakSet()


class Block(NamedTuple):
    """Whole lines of valid UTF-8, each ending with a newline."""

    data: bytes
    first_line: int  # counted from 1

    def lines(self) -> list[str]:
        return self.data.decode().split("\n")[:-1]


def read_blocks(path: StrPath, size: int = BLOCK_BYTES) -> Iterator[Block]:
    """Stream a file in blocks of about `size` bytes. A pipe's lines come as they arrive."""
    return (clean_block(block, path) for block in raw_blocks(path, size))


def raw_blocks(path: StrPath, size: int, takes_mac_ends: bool = False) -> Iterator[Block]:
    """The first half of `read_blocks`. Each block still needs `clean_block`, in any thread."""
    import numpy as np  # `--help` must not wait for it.

    first_line = 1
    for data in _whole_lines(path, size):
        if first_line == 1:
            data = data.removeprefix(codecs.BOM_UTF8)
            if b"\0" in data.partition(b"\n")[0]:
                raise InputError("is not UTF-8 text, but UTF-16, an archive or a model", path, 1)
            if b"\n" not in data and takes_mac_ends:  # Excel for the Mac ends rows with CR.
                data = data.replace(b"\r", b"\n")
            if b"\n" not in data and b"\r" in data.rstrip(b"\r"):
                raise InputError("has carriage returns but no line feeds; save it with LF", path)
        if data:
            yield Block(data if data.endswith(b"\n") else data + b"\n", first_line)
            first_line += int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n")))


def clean_block(block: Block, path: StrPath) -> Block:
    data = block.data.replace(b"\r\n", b"\n") if b"\r" in block.data else block.data
    if b"\r" in data:  # A file that was converted to CRLF twice has more.
        data = _CARRIAGE_RETURNS.sub(b"\n", data)
    try:
        if len(data) < _LARGE_BYTES or not _is_utf8(data):
            data.decode()
    except UnicodeDecodeError as error:
        line = block.first_line + data.count(b"\n", 0, error.start)
        raise InputError("is not UTF-8; save the file as UTF-8", path, line) from None
    return Block(data, block.first_line)


def _is_utf8(data: bytes) -> bool:
    """Unlike `bytes.decode`, this lets other threads run."""
    import pyarrow

    buffers = map(pyarrow.py_buffer, [struct.pack("2q", 0, len(data)), data])
    with suppress(pyarrow.ArrowInvalid):
        pyarrow.LargeStringArray.from_buffers(1, *buffers).validate(full=True)
        return True
    return False


def read_lines(path: StrPath) -> list[str]:
    """The lines of a UTF-8 file, which may be compressed, without their ends."""
    return list(stream_lines(path))


def stream_lines(path: StrPath, takes_mac_ends: bool = False) -> Iterator[str]:
    blocks = raw_blocks(path, BLOCK_BYTES, takes_mac_ends)
    return chain.from_iterable(clean_block(block, path).lines() for block in blocks)


def one_line(text: str) -> str:
    """Line ends inside the text become spaces, and those at its end go."""
    return text.rstrip("\r\n").replace("\r\n", " ").replace("\n", " ")


@contextmanager
def open_output(path: StrPath) -> Iterator[BinaryIO]:
    """Write bytes, compressed if the name says so. The file appears only when it is complete."""
    if path == "-":
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
        return
    with atomic_file(path) as file, xopen(file, "wb", threads=0) as stream:
        yield stream


def write_lines(path: StrPath, lines: Iterable[str]) -> None:
    with open_output(path) as stream:
        stream.writelines(f"{line}\n".encode() for line in lines)


@contextmanager
def open_input(path: StrPath) -> Iterator[BinaryIO]:
    """Read bytes, decompressed if need be."""
    if path == "-":
        if sys.stdin.buffer in _used_inputs:
            raise InputError("only one file can come from standard input")
        _used_inputs.add(sys.stdin.buffer)
        yield sys.stdin.buffer
        return
    with Path(path).open("rb") as file:
        try:
            with xopen(file, "rb", threads=0) as stream:
                yield stream
        except InputError:
            raise
        except Exception as error:  # Each decompressor that xopen may pick has its own class.
            raise InputError(f"is truncated or damaged ({error})", path) from error


def _whole_lines(path: StrPath, size: int) -> Iterator[bytes]:
    with open_input(path) as stream:
        read = stream.read1 if path == "-" else stream.read  # type: ignore[attr-defined]
        while data := read(size):
            yield data if data.endswith(b"\n") else data + stream.readline()
