"""What tells one spaCy pipeline from another."""

from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

from mt_torch.jobs.steps import folder_checksum


def identify_parser(pipeline: str) -> str:
    """A package's name and version, or a folder's contents. Like spaCy, it tries them in turn."""
    with suppress(PackageNotFoundError):
        return f"{pipeline} {version(pipeline)}"
    return folder_checksum(Path(pipeline)) if Path(pipeline).is_dir() else pipeline
