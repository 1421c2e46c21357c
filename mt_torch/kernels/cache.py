"""Keeps compiled kernels in the user's cache folder, one file for each, named for its source.

The cache never stops a command. A damaged file is compiled again, and a folder that cannot be
written is only read. Numba's own cache has an index that processes overwrite for each other, and
misses a change to a callee in another file.
"""

import inspect
import logging
import os
import pickle
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import numba
import numpy as np
import xxhash
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.registry import CPUDispatcher
from numba.core.serialize import dumps

logger = logging.getLogger(__name__)

Compiled = TypeVar("Compiled")

_LONGEST_WAIT = 120  # seconds for another process's compiler, which may have been suspended
_CHECKSUM_BYTES = 8
_STARTED = time.time()


def cache_folder() -> Path:
    """`$MT_TORCH_CACHE`, or else `mt_torch` in the user's cache folder."""
    user_cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111
    return Path(os.environ.get("MT_TORCH_CACHE") or Path(user_cache, "mt_torch"))


def cached(
    body: Callable[..., None],
    key: str,
    compile_now: Callable[[], Compiled],
    to_bytes: Callable[[Compiled], bytes],
    from_bytes: Callable[[bytes], Compiled],
) -> Compiled:
    """The machine code of `body` for `key`. Of several processes, one compiles and others wait."""
    source, files = _hash_source(body.__module__)
    if body.__closure__ or not all(map(_is_as_imported, files)):
        return compile_now()
    digest = xxhash.xxh3_64_hexdigest(f"{source} {body.__code__.co_firstlineno} {key}".encode())
    path = cache_folder() / f"{body.__name__}-{digest}.kernel"
    if (compiled := _read(path, from_bytes)) is None:
        with _locked(path):
            if (compiled := _read(path, from_bytes)) is None:
                _log_once("Compiling kernels for this machine. Later runs reuse them.")
                compiled = compile_now()
                _write(path, to_bytes(compiled))
    return compiled


def cache_on_disk(dispatcher: Any, body: Callable[..., None]) -> Any:
    """Turn on caching for the CPU dispatcher that runs `body`."""
    dispatcher._cache = _DispatcherCache(dispatcher, body)
    return dispatcher


class _DispatcherCache(NullCache):
    """It never misses, since it compiles what it lacks while it holds the lock.

    Unlike Numba's, it does not spend 0.3 s on setting the compiler up before it reads a file.
    """

    def __init__(self, dispatcher: Any, body: Callable[..., None]) -> None:
        self.compiler, self.body = dispatcher._compiler, body

    def load_overload(self, signature: tuple, context: Any) -> Any:
        machine = context.codegen().magic_tuple(), sys.implementation.cache_tag
        return cached(
            self.body,
            f"{[*map(_describe, signature)]} {machine}",
            lambda: self.compiler.compile(signature, None),
            lambda compiled: dumps(compiled._reduce()),
            lambda stored: CompileResult._rebuild(context, *pickle.loads(stored)),
        )


def _describe(kind: Any) -> str:
    """Numba's own name for a named tuple leaves out its module and the order of its fields."""
    if not isinstance(kind, numba.types.BaseTuple):
        return str(kind)
    named = getattr(kind, "instance_class", tuple)
    return f"{named} {getattr(named, '_fields', '')} ({', '.join(map(_describe, kind))})"


def _read(path: Path, from_bytes: Callable[[bytes], Compiled]) -> Compiled | None:
    with suppress(Exception):  # Even a whole file may name a class that has since moved.
        stored = path.read_bytes()
        if stored[:_CHECKSUM_BYTES] == xxhash.xxh3_64_digest(stored[_CHECKSUM_BYTES:]):
            return from_bytes(stored[_CHECKSUM_BYTES:])
    return None


def _write(path: Path, code: bytes) -> None:
    """In place: to a reader, an unfinished file is a damaged one, so it waits for the lock."""
    try:
        path.unlink(missing_ok=True)
        path.write_bytes(xxhash.xxh3_64_digest(code) + code)
    except OSError:
        _log_once(f"Cannot keep compiled kernels in {path.parent}; set MT_TORCH_CACHE.")


@contextmanager
def _locked(path: Path) -> Iterator[None]:
    """Where no lock can be had, the worst outcome is that a kernel is compiled twice."""
    from filelock import FileLock

    with ExitStack() as stack:
        with suppress(OSError, NotImplementedError):
            stack.enter_context(FileLock(path.with_suffix(".lock"), _LONGEST_WAIT))
        yield


def _is_as_imported(file: str) -> bool:
    """Code from a notebook has no file, and a file that is edited meanwhile is not what runs."""
    return Path(file).is_file() and not _STARTED < Path(file).stat().st_mtime <= time.time()


@cache
def _hash_source(root: str) -> tuple[str, list[str]]:
    """Hash a module, its constants and named tuples, and the modules of its device functions.

    Also lists the files of those modules.
    """
    digest = xxhash.xxh3_64(f"{root} {numba.__version__} {numba.config.BOUNDSCHECK}".encode())
    modules, files = [root, "mt_torch.kernels.launch", "mt_torch.kernels.cpu_compiler"], []
    for name in modules:
        try:
            module = sys.modules[name]
            files.append(inspect.getfile(module))
            digest.update(Path(files[-1]).read_bytes())
        except (KeyError, TypeError, OSError):
            return "", [""]
        for key, value in list(vars(module).items()):
            if _is_constant(value):
                whole = value.tolist() if isinstance(value, np.ndarray) else value
                digest.update(f"{key}={whole}".encode())
            elif isinstance(value, type) and hasattr(value, "_fields"):
                digest.update(f"{key}={value._fields}".encode())
            elif (home := _home_module(value)) and home not in modules:
                modules.append(home)
    return digest.hexdigest(), files


def _is_constant(value: Any) -> bool:
    if isinstance(value, tuple):
        return all(map(_is_constant, value))
    return isinstance(value, int | float | np.generic | np.ndarray)


def _home_module(value: Any) -> str | None:
    if inspect.ismodule(value):  # A kernel may call `module.function`.
        members = list(vars(value).values())
        return value.__name__ if any(type(each) is CPUDispatcher for each in members) else None
    return value.__module__ if type(value).__module__.startswith("numba.") else None


@cache
def _log_once(message: str) -> None:
    logger.warning(message)
