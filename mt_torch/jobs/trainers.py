"""What the package's own Lightning trainers share: quiet, and checkpoints without pickle."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch import Trainer
from lightning.pytorch.callbacks import ModelCheckpoint
from lightning.pytorch.plugins.environments import LightningEnvironment
from lightning.pytorch.plugins.io import CheckpointIO
from torch import Tensor

from mt_torch.errors import InputError
from mt_torch.jobs.storage import load_tensors, save_tensors


def make_trainer(device: torch.device, processes: int, checkpoints: str, **options: Any) -> Trainer:
    """`checkpoints` names the kind of their files."""
    if device.type == "cuda" and processes > torch.cuda.device_count():
        raise InputError(f"{processes} processes need as many GPUs")
    return _trainer_on(
        device,
        devices=processes,
        plugins=[SafetensorsIO(checkpoints), LightningEnvironment()],  # Even within a SLURM job.
        enable_checkpointing=any(isinstance(c, LastCheckpoint) for c in options["callbacks"]),
        enable_progress_bar=False,
        enable_model_summary=False,
        **options,
    )


def _trainer_on(device: torch.device, devices: int, **options: Any) -> Trainer:
    is_one_gpu = device.type == "cuda" and devices == 1
    return Trainer(
        accelerator=device.type, devices=[device.index] if is_one_gpu else devices, **options
    )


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
