"""What the package's own Lightning trainers share: quiet, and checkpoints without pickle."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from lightning.pytorch.callbacks import ModelCheckpoint
from lightning.pytorch.plugins.io import CheckpointIO
from torch import Tensor

from mt_torch.jobs.storage import load_tensors, save_tensors


@contextmanager
def quiet_lightning() -> Iterator[None]:
    """Hide Lightning's banners and its advice on data loaders."""
    loggers = [logging.getLogger(name) for name in ("lightning.pytorch", "lightning.fabric")]
    levels = [item.level for item in loggers]
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module=r"lightning\.")
        try:
            for item in loggers:
                item.setLevel(logging.WARNING)
            yield
        finally:
            for item, level in zip(loggers, levels, strict=True):
                item.setLevel(level)


class LastCheckpoint(ModelCheckpoint):
    """Rewrites one file after each epoch."""

    FILE_EXTENSION = ".safetensors"

    def __init__(self, folder: Path) -> None:
        super().__init__(folder, "checkpoint", enable_version_counter=False)
        self.path = folder / f"checkpoint{self.FILE_EXTENSION}"


class SafetensorsIO(CheckpointIO):
    """Checkpoints without pickle: tensors in safetensors, and the rest as JSON."""

    def __init__(self, kind: str) -> None:
        self.kind = kind

    def save_checkpoint(self, checkpoint: dict, path: Any, storage_options: Any = None) -> None:
        tensors: dict[str, Tensor] = {}
        outline = _take_tensors(checkpoint, tensors)
        save_tensors(path, self.kind, tensors, outline)

    def load_checkpoint(
        self, path: Any, map_location: Any = None, weights_only: bool | None = None
    ) -> dict:
        tensors, outline = load_tensors(path, self.kind)
        return _put_tensors(outline, tensors)

    def remove_checkpoint(self, path: Any) -> None:
        Path(path).unlink(missing_ok=True)


def _take_tensors(value: Any, tensors: dict[str, Tensor]) -> Any:
    if isinstance(value, Tensor):
        name = str(len(tensors))
        tensors[name] = value.detach().clone()
        return {"tensor": name}
    if isinstance(value, dict):  # As pairs, since JSON has no integer keys.
        return {"pairs": [[key, _take_tensors(item, tensors)] for key, item in value.items()]}
    if isinstance(value, list | tuple):
        return [_take_tensors(item, tensors) for item in value]
    return value


def _put_tensors(value: Any, tensors: dict[str, Tensor]) -> Any:
    if isinstance(value, list):
        return [_put_tensors(item, tensors) for item in value]
    if not isinstance(value, dict):
        return value
    if "tensor" in value:
        return tensors[value["tensor"]].clone()
    return {key: _put_tensors(item, tensors) for key, item in value["pairs"]}
