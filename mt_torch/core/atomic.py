"""Files and folders that appear whole or not at all."""

import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from mt_torch.core.errors import InputError, StrPath


@contextmanager
def atomic_file(path: StrPath) -> Iterator[Path]:
    """Yield a temporary name with the same ending, which replaces `path` on success."""
    if Path(path).is_dir():
        raise InputError("is a folder, but a file name is needed", path)
    if Path(path).exists() and not Path(path).is_file():  # A pipe or a device such as /dev/stdout.
        yield Path(path)
        return
    target = Path(path).resolve()
    temporary = _temporary_name(target)
    try:
        yield temporary
        temporary.replace(target)
    finally:
        temporary.unlink(missing_ok=True)


@contextmanager
def atomic_folder(path: StrPath, replace: bool = False) -> Iterator[Path]:
    """Yield a temporary folder, which becomes `path` on success."""
    target = Path(path).resolve()
    if not replace:
        refuse_existing(path)
    temporary, previous = _temporary_name(target), _temporary_name(target)
    temporary.mkdir()
    try:
        yield temporary
        if replace and target.is_dir():
            target.rename(previous)
        temporary.rename(target)
    finally:
        if previous.exists() and not target.exists():
            previous.rename(target)
        shutil.rmtree(temporary, ignore_errors=True)
        shutil.rmtree(previous, ignore_errors=True)


def refuse_existing(path: StrPath) -> None:
    """Raise unless `path` is free or an empty folder."""
    target = Path(path)
    if target.exists() and (not target.is_dir() or any(target.iterdir())):
        raise InputError("already exists; choose another name or remove it", path)


def _temporary_name(target: Path) -> Path:
    target.parent.mkdir(parents=True, exist_ok=True)
    return target.with_name(f".partial-{secrets.token_hex(4)}-{target.name}")
