"""Named tensors in safetensors files: memory-mapped, versioned and checksummed."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
import xxhash
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from mt_torch.core.atomic import atomic_file
from mt_torch.core.errors import InputError, StrPath

FORMAT_VERSION = 1


def save_tensors(
    path: StrPath, kind: str, tensors: Mapping[str, Tensor], settings: Mapping[str, Any]
) -> None:
    """Write tensors and JSON settings. `kind` says what they are, such as "phrase table"."""
    stored = {name: tensor.cpu().contiguous() for name, tensor in tensors.items()}
    header = json.dumps({"kind": kind, "version": FORMAT_VERSION, "settings": settings})
    with atomic_file(path) as temporary:
        temporary.touch()
        usual_mode = temporary.stat().st_mode  # Safetensors would make the file private.
        try:
            save_file(stored, temporary, {"mt_torch": f"{_checksum(header, stored)} {header}"})
        except SafetensorError as error:
            raise InputError(f"cannot be written ({error})", path) from error
        temporary.chmod(usual_mode)


def load_tensors(path: StrPath, kind: str) -> tuple[dict[str, Tensor], dict[str, Any]]:
    """Map a file into memory. Kernels trust stored indices, so damage must be caught here."""
    Path(path).open("rb").close()  # For an error that names the file and the cause.
    try:
        with safe_open(str(path), framework="pt", device="cpu") as file, torch.device("cpu"):
            checksum, header = (file.metadata() or {})["mt_torch"].split(" ", 1)
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        description = json.loads(header)
        version, found_kind = int(description["version"]), description["kind"]
    except (SafetensorError, KeyError, ValueError) as error:
        raise InputError(f"is damaged, or is not an mt_torch {kind}", path) from error
    if version > FORMAT_VERSION:
        raise InputError(f"has the newer format version {version}; upgrade mt-torch", path)
    if _checksum(header, tensors) != checksum:
        raise InputError("is damaged (its checksum is wrong); restore or rebuild it", path)
    if found_kind != kind:
        raise InputError(f"holds a {found_kind}, not a {kind}", path)
    return tensors, description["settings"]


def stored_kind(path: StrPath) -> str | None:
    """What a file says that it holds, or None. Only `load_tensors` checks it and explains."""
    try:
        with safe_open(str(path), framework="pt", device="cpu") as file:
            return json.loads((file.metadata() or {})["mt_torch"].split(" ", 1)[1])["kind"]
    except (OSError, SafetensorError, LookupError, ValueError):
        return None


def _checksum(header: str, tensors: Mapping[str, Tensor]) -> str:
    digest = xxhash.xxh3_64(header.encode())
    for name in sorted(tensors):
        array = tensors[name].numpy()
        digest.update(f"{name} {array.dtype} {array.shape}".encode())
        digest.update(array.reshape(-1).data)
    return digest.hexdigest()
