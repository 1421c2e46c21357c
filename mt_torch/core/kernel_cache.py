"""Keeps compiled kernels in the user's cache folder.

Numba's own cache misses a change to a callee in another file, so each kernel gets a folder named
for a hash of all the source that it can reach.
"""

import inspect
import logging
import os
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
import xxhash
from numba.core import event

from mt_torch.core.atomic import atomic_file

logger = logging.getLogger(__name__)

_COMPILING = "Compiling kernels for this machine. Later runs reuse them."
_numba_config_lock = threading.Lock()


def cache_folder() -> Path:
    """`$MT_TORCH_CACHE`, or else `mt_torch` in the user's cache folder."""
    user_cache = os.environ.get("XDG_CACHE_HOME") or Path("~/.cache").expanduser()
    return Path(os.environ.get("MT_TORCH_CACHE") or Path(user_cache, "mt_torch"))


def cache_on_disk(dispatcher: Any, body: Callable[..., None]) -> Any:
    """Turn on caching for the dispatcher that runs `body`."""
    if (folder := _folder_of(body)) is None:
        return dispatcher
    with _numba_config_lock:
        theirs, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(folder)
        try:
            dispatcher.enable_caching()
        finally:
            numba.config.CACHE_DIR = theirs
    dispatcher.targetctx = _LoadingContext(dispatcher.targetctx)
    return dispatcher


class _LoadingContext:
    """Numba's context, less the 0.3 s that it spends on its library before it reads the cache.

    A compiled kernel needs none of that, and compiling sets the real context up anyway.
    """

    def __init__(self, context: Any) -> None:
        self._context = context

    def __getattr__(self, name: str) -> Any:
        return getattr(self._context, name)

    def refresh(self) -> None:
        pass


def cached_binary(body: Callable[..., None], key: str, compile_now: Callable[[], bytes]) -> bytes:
    """Machine code for `body`, one file for each `key`."""
    folder = _folder_of(body)
    compiler = Path(__file__).with_name("cuda_compiler.py").read_bytes()
    path = folder and folder / f"{xxhash.xxh3_64_hexdigest(key.encode() + compiler)}.cubin"
    if path and path.exists():
        return path.read_bytes()
    _log_once(_COMPILING)
    binary = compile_now()
    if path:
        with atomic_file(path) as temporary:
            temporary.write_bytes(binary)
    return binary


def _folder_of(body: Callable[..., None]) -> Path | None:
    folder = cache_folder() / f"{body.__name__}-{_source_hash(body.__module__)}"
    with suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
    if os.access(folder, os.W_OK):
        return folder
    _log_once(f"Cannot keep compiled kernels in {folder.parent}; set MT_TORCH_CACHE.")
    return None


@cache
def _source_hash(root: str) -> str:
    """Hash a module, its numeric constants, and the modules of its device functions and tuples."""
    digest = xxhash.xxh3_64(f"{root} {numba.__version__} {numba.config.BOUNDSCHECK}".encode())
    modules = [root, "mt_torch.core.kernels", "mt_torch.core.kernel_compiler"]
    for name in modules:
        module = sys.modules[name]
        digest.update(Path(inspect.getfile(module)).read_bytes())
        for key, value in vars(module).items():
            if isinstance(value, int | float) or type(value).__module__ == "numpy":
                digest.update(f"{key}={value}".encode() if key.isupper() else b"")
            elif (home := _home_module(value)) and home not in modules:
                modules.append(home)
    return digest.hexdigest()


def _home_module(value: Any) -> str | None:
    if isinstance(value, type):
        return value.__module__ if issubclass(value, tuple) else None
    return value.__module__ if type(value).__module__.startswith("numba.") else None


@cache
def _log_once(message: str) -> None:
    logger.warning(message)


class _CompileNotice(event.Listener):
    def on_start(self, started: Any) -> None:
        if started.data["dispatcher"].py_func.__module__.startswith("mt_torch."):
            _log_once(_COMPILING)

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _CompileNotice())
