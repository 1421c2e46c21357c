"""Refuses file names that cannot go together in one job."""

from collections.abc import Iterable
from pathlib import Path

from mt_torch.core.errors import InputError, StrPath


def refuse_clashes(inputs: Iterable[StrPath | None], outputs: Iterable[StrPath | None]) -> None:
    """Raise if an output would replace an input or another output. Pipes and devices may repeat."""
    taken = {Path(path).resolve() for path in inputs if path is not None}
    for path in outputs:
        if path is None or path == "-" or (Path(path).exists() and not Path(path).is_file()):
            continue
        if Path(path).resolve() in taken:
            raise InputError("is named twice and would be overwritten; choose another name", path)
        taken.add(Path(path).resolve())
