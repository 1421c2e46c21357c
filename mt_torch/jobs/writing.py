"""Files and folders that appear whole or not at all."""

import errno
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from mt_torch.errors import InputError, StrPath

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@contextmanager
def atomic_file(path: StrPath) -> Iterator[Path]:
    """Yield a temporary name with the same ending, which replaces `path` on success."""
    if is_stream(path):
        yield Path(path)
        return
    refuse_unwritable(path)
    target = Path(path).resolve()
    temporary = _temporary_name(target)
    try:
        with _errors_named(path, temporary):
            yield temporary
        if target.exists():
            shutil.copymode(target, temporary)
        temporary.replace(target)
    finally:
        temporary.unlink(missing_ok=True)


@contextmanager
def atomic_folder(path: StrPath, replace: bool = False) -> Iterator[Path]:
    """Yield a temporary folder, which becomes `path` on success.

    Of a folder that it replaces, only the tensor files and the files that are written anew go.
    """
    target = Path(path).resolve()
    if not replace:
        refuse_existing(path)
    temporary, previous = _temporary_name(target), _temporary_name(target)
    try:
        temporary.mkdir()
        with _errors_named(path, temporary):
            yield temporary
        if replace and target.is_dir():
            target.rename(previous)
        temporary.rename(target)
    finally:
        if previous.exists() and not target.exists():
            previous.rename(target)
        for other in list(previous.glob("*")):
            if other.suffix != ".safetensors" and not (target / other.name).exists():
                other.rename(target / other.name)
        shutil.rmtree(temporary, ignore_errors=True)
        shutil.rmtree(previous, ignore_errors=True)


def is_stream(path: StrPath) -> bool:
    """Whether it is a pipe, or a device such as /dev/null."""
    return Path(path).exists() and not (Path(path).is_file() or Path(path).is_dir())


def refuse_existing(path: StrPath) -> None:
    """Raise unless a new folder can take the place of `path`: it is free, or an empty folder."""
    target = Path(path).resolve()
    if target.exists() and (not target.is_dir() or any(target.iterdir())):
        raise InputError("already exists; choose another name or remove it", path)
    if target.is_mount() or target == Path.cwd():
        raise InputError("cannot be replaced; name a new folder inside it", path)
    _require_writable_parent(path)


def refuse_unwritable(path: StrPath) -> None:
    """Raise unless a file can take the place of `path`."""
    if Path(path).is_dir():
        raise InputError("is a folder, but a file name is needed", path)
    _require_writable_parent(path)


def _require_writable_parent(path: StrPath) -> None:
    parent = next(parent for parent in Path(path).resolve().parents if parent.exists())
    if not (parent.is_dir() and os.access(parent, os.W_OK)):
        raise InputError(f"cannot be written, since {parent} is not a writable folder", path)


def _temporary_name(target: Path) -> Path:
    target.parent.mkdir(parents=True, exist_ok=True)
    return target.with_name(f".partial-{secrets.token_hex(4)}-{target.name}")


@contextmanager
def _errors_named(path: StrPath, temporary: Path) -> Iterator[None]:
    """A failed write names no file, or one that the user has never seen."""
    try:
        yield
    except OSError as error:
        if error.filename:
            error.filename = str(error.filename).replace(str(temporary), str(path))
        elif error.errno in _NO_ROOM:
            error.filename = str(Path(path).resolve())
        raise
