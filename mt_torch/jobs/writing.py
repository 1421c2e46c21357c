"""The one rule for writing: replace only what is ours, one writer at a time, and refuse early.

A new file or folder appears whole or not at all. A folder that exists is never itself replaced:
only files move in and out of it, so its mode, its owner and all else that it holds stay.
"""

import errno
import logging
import os
import secrets
import shutil
import stat
import sys
import threading
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import BinaryIO

from mt_torch.errors import InputError, StrPath

logger = logging.getLogger(__name__)

# Gives the names of the files that the model in a folder consists of, or none if there is no model.
OwnFiles = Callable[[Path], Collection[str]]

_LOCK, _PARTIAL = ".mt-torch-lock", ".mt-torch-partial"
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_WRITE_BITS = stat.S_IWUSR | stat.S_IWGRP | stat.S_IWOTH
_held: set[tuple[int, int, Path]] = set()  # process, thread and lock file


@contextmanager
def atomic_file(path: StrPath, read_only: bool = False) -> Iterator[BinaryIO]:
    """Write a file that takes the place and mode of `path` on success. A stream just goes on."""
    if is_stream(path):
        with _open_stream(path) as stream:
            yield stream
        return
    refuse_unwritable(path, read_only)
    target = Path(path).resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    temporary = target.with_name(f".partial-{secrets.token_hex(4)}{Path(path).suffix}")
    try:
        with _errors_named(path, temporary), temporary.open("xb") as stream:
            if target.exists():
                shutil.copymode(target, temporary)
            yield stream
        # Windows protects a mapped file by itself, and could not replace a read-only one.
        if read_only and os.name != "nt":
            temporary.chmod(temporary.stat().st_mode & ~_WRITE_BITS)
        temporary.replace(target)
    finally:
        temporary.unlink(missing_ok=True)


@contextmanager
def atomic_folder(path: StrPath, replaces: OwnFiles | None = None) -> Iterator[Path]:
    """Yield an empty folder, whose files appear at `path` on success.

    `path` must be free or empty, unless it holds a model whose files `replaces` names.
    """
    target = Path(path).resolve()
    with claim_folder(path, replaces):
        work = _companion(target, _PARTIAL)
        shutil.rmtree(work, ignore_errors=True)  # What a killed writer left.
        new = work / "new"
        try:
            new.mkdir(parents=True)
            with _errors_named(path, new):
                yield new
            if target.exists():
                with claim_folder(path, replaces):  # It may have changed during the work.
                    _exchange_files(target, new, replaces(target) if replaces else ())
            else:
                new.rename(target)
        finally:
            shutil.rmtree(work, ignore_errors=True)


@contextmanager
def claim_folder(path: StrPath, replaces: OwnFiles | None = None) -> Iterator[None]:
    """Hold this around all the work that ends in `atomic_folder(path, replaces)`."""
    refuse_existing(path, replaces)
    with sole_writer(path):
        refuse_existing(path, replaces)  # Another writer may just have finished.
        yield


@contextmanager
def sole_writer(folder: StrPath) -> Iterator[None]:
    """Refuse other writers of a folder, which need not exist yet. One thread may nest these."""
    from filelock import FileLock, Timeout  # `--help` must not wait for it.

    target = Path(folder).resolve()
    file = _companion(target, _LOCK)
    holder = os.getpid(), threading.get_ident(), file
    if holder in _held:
        yield
        return
    _require_writable(file.parent, folder)
    try:
        lock = FileLock(file).acquire(blocking=False)  # It ends with its process.
    except Timeout:
        cause = "is being written by another job; wait for it to end, or choose another name"
        raise InputError(cause, folder) from None
    with lock:
        try:
            _held.add(holder)
            yield
        finally:
            _held.discard(holder)
            with suppress(OSError):  # On Windows the release removes it.
                file.unlink()


def refuse_existing(path: StrPath, replaces: OwnFiles | None = None) -> None:
    """Raise unless `atomic_folder(path, replaces)` could write."""
    target = Path(path).resolve()
    if target.exists():
        is_free = target.is_dir() and {file.name for file in target.iterdir()} <= {_LOCK, _PARTIAL}
        if not (is_free or (target.is_dir() and replaces and replaces(target))):
            raise InputError("already exists; choose another name or remove it", path)
    _require_writable(target, path)


def refuse_unwritable(path: StrPath, read_only: bool = False) -> None:
    """Raise unless `atomic_file(path, read_only)` could write."""
    target = Path(path).resolve()
    if target.is_dir():
        raise InputError("is a folder, but a file name is needed", path)
    if target.exists() and not (read_only or _is_writable(target)):
        raise InputError("is read-only; choose another name", path)
    _require_writable(target.parent, path)


def refuse_clashes(inputs: Iterable[StrPath | None], outputs: Iterable[StrPath | None]) -> None:
    """Raise if an output file would replace an input or another output, or cannot be written.

    An input folder stands for the files of its models. Pipes and devices may repeat.
    """
    taken = set()
    for path in (Path(path) for path in inputs if path is not None):
        files = [*path.glob("*.json"), *path.glob("*.safetensors")] if path.is_dir() else [path]
        taken |= {file.resolve() for file in files}
    for output in outputs:
        if output is None or output == "-" or is_stream(output):
            continue
        if Path(output).resolve() in taken:
            raise InputError("is named twice and would be overwritten; choose another name", output)
        refuse_unwritable(output, read_only=_is_tensor_file(Path(output)))
        taken.add(Path(output).resolve())


def is_stream(path: StrPath) -> bool:
    """Whether it is a pipe, a device such as /dev/null, or an open file such as /dev/stdout."""
    file = Path(path)
    return file.exists() and not file.is_dir() and (not file.is_file() or _descriptor(file) >= 0)


def _is_tensor_file(path: Path) -> bool:
    if not (path.is_file() and os.access(path, os.R_OK)):
        return False
    with path.open("rb") as file:
        return file.read(64)[8:].startswith(b'{"__metadata__":{"mt_torch"')


def _descriptor(path: Path) -> int:
    """Which of this process's open files the name stands for, or -1."""
    while path.parent.resolve() != Path("/dev/fd").resolve():
        if not path.is_symlink():
            return -1
        path = path.parent / path.readlink()
    return int(path.name)


def _open_stream(path: StrPath) -> BinaryIO:
    """To open /dev/stdout anew would forget where the shell has got to in its file."""
    if (descriptor := _descriptor(Path(path))) < 0:
        return Path(path).open("wb")
    sys.stdout.flush()
    return os.fdopen(os.dup(descriptor), "wb")


def _companion(folder: Path, name: str) -> Path:
    """A hidden name inside the folder, or beside it while it does not exist."""
    return folder / name if folder.is_dir() else folder.with_name(f".{folder.name}{name}")


def _exchange_files(target: Path, new: Path, replaced: Collection[str]) -> None:
    """The settings leave first and arrive last, so that a mixture of two models never loads."""

    def settings_last(file: Path) -> tuple[bool, str]:
        return file.suffix == ".json", file.name

    old = new.with_name("old")
    old.mkdir()
    leaving = [file for file in target.iterdir() if file.name in replaced and not file.is_dir()]
    arriving = sorted(new.iterdir(), key=settings_last)
    places = [target / file.name for file in arriving]
    for file, place in zip(arriving, places, strict=True):
        if place.name in replaced and place.is_file():  # It keeps its mode, or becomes read-only.
            file.chmod(place.stat().st_mode & (0o777 if _is_writable(file) else 0o555))
    kept = [(p, _free_name(p)) for p in places if p.name not in replaced and os.path.lexists(p)]
    moves = [(file, old / file.name) for file in sorted(leaving, key=settings_last, reverse=True)]
    moves += [*kept, *zip(arriving, places, strict=True)]
    begun = []
    try:
        for origin, destination in moves:
            begun.append((origin, destination))
            shutil.move(origin, destination)
    except BaseException:
        for origin, destination in reversed(begun):
            if not os.path.lexists(origin):
                shutil.move(destination, origin)
        raise
    for origin, destination in kept:
        logger.warning("The model needs the name %s, so your file is now %s.", origin, destination)


def _free_name(file: Path) -> Path:
    names = (file.with_stem(f"{file.stem}.kept-{number}") for number in count(1))
    return next(name for name in names if not os.path.lexists(name))


def _is_writable(path: Path) -> bool:
    """Root could write anywhere, but what is marked read-only is meant to stay."""
    return os.access(path, os.W_OK) and bool(path.stat().st_mode & _WRITE_BITS)


def _require_writable(folder: Path, path: StrPath) -> None:
    nearest = next(place for place in (folder, *folder.parents) if place.exists())
    if not (nearest.is_dir() and _is_writable(nearest)):
        raise InputError(f"cannot be written, since {nearest} is not a writable folder", path)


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
