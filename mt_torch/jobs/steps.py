"""Steps of a long job whose results are kept, so that a rerun does only what is missing."""

import hashlib
import json
import logging
import re
import shutil
import time
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import asdict, dataclass, field
from pathlib import Path

import xxhash
from filelock import FileLock

from mt_torch.errors import InputError, StrPath
from mt_torch.jobs.storage import FORMAT_VERSION
from mt_torch.jobs.writing import atomic_folder, is_stream

logger = logging.getLogger(__name__)

RECORD_FILE = "step.json"


@dataclass
class Record:
    """What a step's folder says about its making."""

    name: str
    seconds: float = 0  # without those of the steps that it ran or waited for
    uses: list[str] = field(default_factory=list)  # the folders of those steps

    @staticmethod
    def read(folder: Path) -> "Record":
        return Record(**json.loads((folder / RECORD_FILE).read_text("utf-8")))


_enclosing: ContextVar[Record | None] = ContextVar("enclosing_step", default=None)


def is_within_step() -> bool:
    return _enclosing.get() is not None


class Steps:
    """Each result is a folder named for the step and for a hash of its inputs.

    Processes may share the folder: the first to reach a step makes it, and the others wait.
    """

    def __init__(self, folder: StrPath, terse: bool = False) -> None:
        """`terse` logs only the first step that is made under each name."""
        self.folder, self.terse = Path(folder), terse
        self.seconds: dict[str, float] = {}  # spent in this run, by step

    def run(self, name: str, inputs: object, make: Callable[[Path], None]) -> Path:
        """Let `make` fill the step's folder, unless that is done.

        The `repr` of `inputs` must cover all that the result depends on: settings, checksums of
        files, and the names of the folders of earlier steps.
        """
        digest = xxhash.xxh3_64_hexdigest(repr((FORMAT_VERSION, inputs)).encode())
        result = self.folder / re.sub(r"[^\w+.]+", "-", f"{name}-{digest}")
        start, enclosing = time.perf_counter(), _enclosing.get()
        if not result.is_dir():
            with FileLock(self.folder / ".locks" / result.name):  # It ends with its process.
                if not result.is_dir():
                    self._make(name, result, make)
        elif not (self.terse or name in self.seconds):
            logger.info("Reusing the %s.", name)
        if enclosing is not None:
            enclosing.seconds -= time.perf_counter() - start
            enclosing.uses.append(result.name)
        return result

    def _make(self, name: str, result: Path, make: Callable[[Path], None]) -> None:
        if not (self.terse and name in self.seconds):
            logger.info("Making the %s.", name)
        for abandoned in self.folder.glob(f".partial-*-{result.name}"):
            shutil.rmtree(abandoned, ignore_errors=True)
        record, start = Record(name), time.perf_counter()
        token = _enclosing.set(record)
        try:
            with atomic_folder(result) as folder:
                make(folder)
                record.seconds += time.perf_counter() - start
                (folder / RECORD_FILE).write_text(json.dumps(asdict(record)), "utf-8")
        finally:
            _enclosing.reset(token)
        self.seconds[name] = self.seconds.get(name, 0) + time.perf_counter() - start


def file_checksum(path: StrPath) -> str:
    if path == "-" or is_stream(path):
        raise InputError("is read twice, so it cannot be a pipe; give a file", path)
    with Path(path).open("rb") as file:
        return hashlib.file_digest(file, xxhash.xxh3_64).hexdigest()


def folder_checksum(folder: Path) -> str:
    """Of the names and contents of all files below it."""
    files = sorted(file for file in folder.rglob("*") if file.is_file())
    checksums = {file.relative_to(folder).as_posix(): file_checksum(file) for file in files}
    return xxhash.xxh3_64_hexdigest(repr(checksums).encode())
