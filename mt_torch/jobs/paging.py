"""Tensors that live in files, and keeping their pages from piling up in a process.

The system takes such pages back only when the whole machine runs short. Under a budget, a thread
gives them back earlier. A page that is needed again is simply read again.
"""

import ctypes
import mmap
import os
import sys
import tempfile
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

import numpy as np

from mt_torch.errors import StrPath

_USAGE = Path("/proc/self/statm")
_NO_RESERVE = 0x4000  # Linux's flag that lets a file be larger than the memory.
_POLL_SECONDS = 0.004
_HIGH_WATER = 0.85  # of the budget
_watched: ContextVar[list[weakref.ref[mmap.mmap]] | None] = ContextVar("watched", default=None)


def map_file(path: StrPath) -> np.ndarray:
    """A file's bytes. Changes never reach the file, and under `limit_pages` they may be lost."""
    with Path(path).open("rb") as file:
        if sys.platform == "linux":
            return _as_array(mmap.mmap(file.fileno(), 0, flags=mmap.MAP_PRIVATE | _NO_RESERVE))
        return _as_array(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY))


def scratch_bytes(size: int, folder: Path) -> np.ndarray:
    """Writable zeros, in a nameless file that goes when the array does."""
    with tempfile.TemporaryFile(dir=folder) as file:
        file.truncate(size)
        if hasattr(os, "posix_fallocate"):  # Otherwise a full disk would be a crash later on.
            os.posix_fallocate(file.fileno(), 0, size)
        return _as_array(mmap.mmap(file.fileno(), size))


def allow_many_files() -> None:
    """Each mapping holds a file open, and the usual limit is 1,024."""
    with suppress(ImportError, ValueError):  # Windows has neither the module nor the limit.
        import resource

        highest = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (highest, highest))


def trim_heap() -> None:
    """Hand back what glibc keeps of freed memory."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)


@contextmanager
def limit_pages(budget: int | None) -> Iterator[None]:
    """On Linux, drop the pages of files mapped from now on whenever the process nears `budget`."""
    if budget is None or _watched.get() is not None or not _USAGE.exists():
        yield
        return
    mappings: list[weakref.ref[mmap.mmap]] = []
    finished = threading.Event()
    thread = threading.Thread(target=_watch, args=(budget, mappings, finished), daemon=True)
    token = _watched.set(mappings)
    thread.start()
    try:
        yield
    finally:
        finished.set()
        thread.join()
        _watched.reset(token)


def _watch(budget: int, mappings: list[weakref.ref[mmap.mmap]], finished: threading.Event) -> None:
    def is_high() -> bool:
        return int(_USAGE.read_bytes().split()[1]) * mmap.PAGESIZE > _HIGH_WATER * budget

    while not finished.wait(_POLL_SECONDS):
        if is_high():
            for reference in list(mappings):
                if (mapping := reference()) is not None:
                    mapping.madvise(mmap.MADV_DONTNEED)
            mapping = None
            if is_high():
                trim_heap()


def _as_array(mapping: mmap.mmap) -> np.ndarray:
    if (mappings := _watched.get()) is not None:
        mappings.append(weakref.ref(mapping))
    return np.frombuffer(mapping, dtype=np.uint8)
