"""What a long job may use. Importing this does not load torch."""

import os
import re
from dataclasses import dataclass

from mt_torch.errors import InputError, StrPath

PROGRAM_BYTES = 600 << 20  # Python, the libraries and the vocabularies.
SMALLEST_BUDGET = 1 << 30
DEFAULT_MEMORY = "7G"
_UNITS = {"M": 1 << 20, "G": 1 << 30, "T": 1 << 40}


@dataclass(frozen=True)
class Resources:
    memory: int | None = None  # bytes for each process; None is no limit
    folder: StrPath | None = None  # for the parts; None is a hidden one beside the output
    distributed: bool = False  # Share the job with the other processes that torchrun started.

    def __post_init__(self) -> None:
        if self.memory is not None and self.memory < SMALLEST_BUDGET:
            raise InputError("the memory budget must be at least 1G")


ALL_MEMORY = Resources()


def parse_memory(size: str) -> int | None:
    """Bytes from `1500M`, `2G` or `2GB`, in powers of 1,024, and None from `unlimited`."""
    if size.lower() == "unlimited":
        return None
    match = re.fullmatch(r"([0-9]{1,9}(?:\.[0-9]+)?) ?([MGT])(?:I?B)?", size.upper())
    if match is None:
        raise InputError(f"'{size}' is not a memory budget; write 1500M, 2G or unlimited")
    return int(float(match[1]) * _UNITS[match[2]])


DEFAULT_BUDGET = Resources(parse_memory(DEFAULT_MEMORY))


def launched_processes() -> int:
    """How many processes torchrun started on all machines, or 1."""
    return int(os.environ.get("WORLD_SIZE", 1)) if "LOCAL_RANK" in os.environ else 1
