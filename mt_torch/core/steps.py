"""Steps of a long job whose results are kept, so that a rerun does only what is missing."""

import hashlib
import logging
import time
from collections.abc import Callable
from pathlib import Path

import xxhash

from mt_torch.core.atomic import atomic_folder
from mt_torch.core.errors import StrPath
from mt_torch.core.storage import FORMAT_VERSION

logger = logging.getLogger(__name__)


class Steps:
    """Each result is a folder named for the step and for a hash of its inputs."""

    def __init__(self, folder: StrPath) -> None:
        self.folder = Path(folder)
        self.seconds: dict[str, float] = {}  # spent in this run, by step

    def run(self, name: str, inputs: object, make: Callable[[Path], None]) -> Path:
        """Let `make` fill the step's folder, unless that is done.

        The `repr` of `inputs` must cover all that the result depends on: settings, checksums of
        files, and the names of the folders of earlier steps.
        """
        digest = xxhash.xxh3_64_hexdigest(repr((FORMAT_VERSION, inputs)).encode())
        result = self.folder / f"{name.replace(' ', '-')}-{digest}"
        if result.is_dir():
            if name not in self.seconds:
                logger.info("Reusing the %s of an earlier run.", name)
            return result
        logger.info("Making the %s.", name)
        start = time.perf_counter()
        with atomic_folder(result) as folder:
            make(folder)
        self.seconds[name] = self.seconds.get(name, 0) + time.perf_counter() - start
        return result


def file_checksum(path: StrPath) -> str:
    with Path(path).open("rb") as file:
        return hashlib.file_digest(file, xxhash.xxh3_64).hexdigest()
