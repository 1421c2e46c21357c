"""What identifies a step's inputs: their contents, wherever they lie."""

from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from pathlib import Path

import xxhash
from torch import Tensor

from mt_torch.jobs.steps import RECORD_FILE, file_checksum, folder_checksum
from mt_torch.tensors.vocabulary import Vocabulary


def fingerprint(value: object) -> object:
    """Something short whose `repr` changes whenever the value does.

    A dataclass field with `compare=False` does not count.
    """
    if value is None or isinstance(value, str | int | float | range):
        return value
    if isinstance(value, Path):
        return _of_path(value)
    if isinstance(value, Tensor):
        data = value.cpu().contiguous().numpy().tobytes()
        return tuple(value.shape), xxhash.xxh3_64_hexdigest(data)
    if isinstance(value, Vocabulary):
        return fingerprint(value.spellings)
    if is_dataclass(value):
        return {f.name: fingerprint(getattr(value, f.name)) for f in fields(value) if f.compare}
    if isinstance(value, Mapping):
        return {name: fingerprint(item) for name, item in value.items()}
    if not isinstance(value, list | tuple):
        raise TypeError(f"a step cannot depend on a {type(value).__name__}")
    if set(map(type, value)) == {str} and (text := "\n".join(value)).count("\n") < len(value):
        return len(value), xxhash.xxh3_64_hexdigest(text.encode())
    return list(map(fingerprint, value))


def _of_path(path: Path) -> object:
    """A step's folder is named for its inputs, so what lies in it need not be read."""
    for folder in (path, path.parent):
        if (folder / RECORD_FILE).is_file():
            return path.relative_to(folder.parent).as_posix()
    return folder_checksum(path) if path.is_dir() else file_checksum(path)
