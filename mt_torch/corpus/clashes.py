"""Keeps a mistyped output name from destroying an input, or from failing after all the work."""

from collections.abc import Iterable
from pathlib import Path

from mt_torch.errors import InputError, StrPath
from mt_torch.jobs.writing import is_stream, refuse_unwritable


def refuse_clashes(inputs: Iterable[StrPath | None], outputs: Iterable[StrPath | None]) -> None:
    """Raise if an output file would replace an input or another output, or cannot be written.

    An input folder stands for the files of its models. Pipes and devices may repeat.
    """
    taken = {file.resolve() for path in inputs if path is not None for file in _files(Path(path))}
    for path in outputs:
        if path is None or path == "-" or is_stream(path):
            continue
        refuse_unwritable(path)
        if Path(path).resolve() in taken:
            raise InputError("is named twice and would be overwritten; choose another name", path)
        taken.add(Path(path).resolve())


def _files(path: Path) -> list[Path]:
    return [*path.glob("*.json"), *path.glob("*.safetensors")] if path.is_dir() else [path]
