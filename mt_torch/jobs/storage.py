"""Named tensors in safetensors files: memory-mapped, versioned and checksummed."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
import xxhash
from safetensors import SafetensorError, safe_open
from torch import Tensor

from mt_torch.errors import InputError, StrPath
from mt_torch.jobs.paging import map_file
from mt_torch.jobs.writing import atomic_file, is_stream, refuse_unwritable

FORMAT_VERSION = 2
_METADATA = "__metadata__"
_PIECE_BYTES = 1 << 17  # Linux caches a file in units as large as its writes, and maps them whole.


def save_tensors(
    path: StrPath,
    kind: str,
    tensors: Mapping[str, Tensor],
    settings: Mapping[str, Any],
    overwrite: bool = True,
) -> None:
    """Write tensors and JSON settings. `kind` says what they are, such as "phrase table".

    Tensors go straight from where they lie, a piece at a time, so they may exceed the memory.
    The file is read-only, since a change in place would reach every process that has loaded it.
    """
    refuse_replacing(path, kind, overwrite)
    stored = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    header = json.dumps({"kind": kind, "version": FORMAT_VERSION, "settings": settings})
    layout: dict[str, Any] = {_METADATA: {"mt_torch": f"{_checksum(header, stored)} {header}"}}
    names = sorted(stored, key=lambda name: (-stored[name].element_size(), name))  # all aligned
    start = 0
    for name in names:
        tensor, stop = stored[name], start + stored[name].nbytes
        dtype = _dtype_name(tensor.numpy().dtype)
        layout[name] = {"dtype": dtype, "shape": tensor.shape, "data_offsets": [start, stop]}
        start = stop
    encoded = json.dumps(layout, separators=(",", ":")).encode()
    encoded += b" " * (-len(encoded) % 8)
    with atomic_file(path, read_only=True) as file:
        file.write(len(encoded).to_bytes(8, "little") + encoded)
        for name in names:
            file.writelines(_pieces(stored[name]))


def refuse_replacing(path: StrPath, kind: str, overwrite: bool = True) -> None:
    """Raise unless `save_tensors` could write. Only a model of the same kind is ever replaced."""
    if is_stream(path):
        return
    refuse_unwritable(path, read_only=True)
    if Path(path).exists() and Path(path).stat().st_size:
        if stored_kind(path) != kind:
            raise InputError(f"exists and is no {kind}; choose another name or remove it", path)
        if not overwrite:
            raise InputError("already exists; choose another name, or ask to overwrite it", path)


def load_tensors(path: StrPath, kind: str) -> tuple[dict[str, Tensor], dict[str, Any]]:
    """Map a file into memory. Kernels trust stored indices, so damage must be caught here."""
    Path(path).open("rb").close()  # For an error that names the file and the cause.
    try:
        checksum, header = _read_header(path)
        tensors = _map_tensors(path)
        description = json.loads(header)
        version, found_kind = int(description["version"]), description["kind"]
    except (SafetensorError, KeyError, ValueError) as error:
        raise InputError(f"is damaged, or is not an mt_torch {kind}", path) from error
    refuse_newer(version, path)
    if _checksum(header, tensors) != checksum:
        raise InputError("is damaged (its checksum is wrong); restore or rebuild it", path)
    if found_kind != kind:
        raise InputError(f"holds a {found_kind}, not a {kind}", path)
    return tensors, description["settings"]


def refuse_newer(version: int, path: StrPath) -> None:
    if version > FORMAT_VERSION:
        raise InputError(f"has the newer format version {version}; upgrade mt-torch", path)


def stored_kind(path: StrPath) -> str | None:
    """What a file says that it holds, or None. Only `load_tensors` checks it and explains."""
    if not Path(path).is_file():  # To open a pipe would take from it.
        return None
    try:
        return json.loads(_read_header(path)[1])["kind"]
    except (OSError, SafetensorError, LookupError, ValueError):
        return None


def stored_checksum(path: StrPath) -> str | None:
    """Likewise its checksum, which tells it from any other file."""
    return stored_kind(path) and _read_header(path)[0]


def _read_header(path: StrPath) -> list[str]:
    with safe_open(str(path), framework="numpy") as file:  # It checks the layout.
        return (file.metadata() or {})["mt_torch"].split(" ", 1)


def _checksum(header: str, tensors: Mapping[str, Tensor]) -> str:
    digest = xxhash.xxh3_64(header.encode())
    for name in sorted(tensors):
        array = tensors[name].numpy()
        digest.update(f"{name} {array.dtype} {array.shape}".encode())
        for piece in _pieces(tensors[name]):
            digest.update(piece)
    return digest.hexdigest()


def _pieces(tensor: Tensor) -> Iterator[memoryview]:
    data = tensor.numpy().reshape(-1).view("uint8").data
    return (data[start : start + _PIECE_BYTES] for start in range(0, len(data), _PIECE_BYTES))


def _map_tensors(path: StrPath) -> dict[str, Tensor]:
    """Through a mapping of our own, whose pages a memory budget can give back."""
    data = map_file(path)
    body = 8 + int.from_bytes(data[:8].tobytes(), "little")
    layout = json.loads(data[8:body].tobytes())
    del layout[_METADATA]
    dtypes = {_dtype_name(np.dtype(code)): code for code in "?BHIQbhiqefd"}
    tensors = {}
    for name, entry in layout.items():
        array = data[body:][slice(*entry["data_offsets"])].view(dtypes[entry["dtype"]])
        tensors[name] = torch.from_numpy(array).as_strided(array.shape, (1,)).view(entry["shape"])
    return tensors


def _dtype_name(dtype: np.dtype) -> str:
    return "BOOL" if dtype.kind == "b" else f"{dtype.kind.upper()}{8 * dtype.itemsize}"
