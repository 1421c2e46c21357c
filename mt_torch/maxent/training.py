"""Runs Lightning's trainer on events. Scoring never imports this module."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import torch
from lightning.pytorch import Callback, Trainer
from lightning.pytorch.callbacks import LambdaCallback
from lightning.pytorch.loggers import CSVLogger
from lightning.pytorch.plugins.environments import LightningEnvironment

from mt_torch.errors import InputError
from mt_torch.jobs.progress import progress
from mt_torch.kernels.devices import Device, choose_device
from mt_torch.maxent.checkpoints import LastCheckpoint, SafetensorsIO
from mt_torch.maxent.events import Events
from mt_torch.maxent.model import MaxEntModel
from mt_torch.maxent.module import EventData, MaxEntModule
from mt_torch.maxent.settings import TrainingSettings

logger = logging.getLogger(__name__)


def train_maxent(
    events: Events,
    settings: TrainingSettings | None = None,
    device: Device = "auto",
    held_out: Events | None = None,
) -> MaxEntModel:
    """Fit all features to all of `events`; `Events.split` applies a cut-off and holds some out.

    `held_out` only adds a curve to the run folder. The model comes back on the events' device.
    """
    settings, device = settings or TrainingSettings(), choose_device(device)
    if len(events) == 0:
        raise InputError("there are no examples to train on")
    if device.type == "cuda" and settings.processes > torch.cuda.device_count():
        raise InputError(f"{settings.processes} processes need as many GPUs")
    module = MaxEntModule(events, settings, held_out)
    checkpoint = LastCheckpoint(Path(settings.run_folder)) if settings.run_folder else None
    resumed = checkpoint.path if checkpoint and checkpoint.path.exists() else None
    if resumed:
        logger.info("Resuming from %s.", resumed)
    with _quiet_lightning(), progress("Training epochs") as advance, torch.enable_grad():
        bar = LambdaCallback(on_train_epoch_end=lambda *_: advance(1))
        trainer = _build_trainer(settings, device, [bar, checkpoint] if checkpoint else [bar])
        trainer.fit(module, EventData(events, settings.batch_size), ckpt_path=resumed)
    if not (settings.batch_size or trainer.should_stop) and trainer.is_global_zero:
        logger.warning("Stopped short of the optimum after %d epochs.", settings.max_epochs)
    return module.fitted().to(events.device)


def _build_trainer(
    settings: TrainingSettings, device: torch.device, callbacks: list[Callback]
) -> Trainer:
    one_gpu = device.type == "cuda" and settings.processes == 1
    return Trainer(
        accelerator=device.type,
        devices=[device.index] if one_gpu else settings.processes,
        strategy="ddp" if settings.processes > 1 else "auto",
        max_epochs=settings.max_epochs,
        callbacks=callbacks,
        plugins=[SafetensorsIO(), LightningEnvironment()],  # Even within a SLURM job.
        logger=CSVLogger(settings.run_folder, "curves") if settings.run_folder else False,
        enable_checkpointing=bool(settings.run_folder),
        enable_progress_bar=False,
        enable_model_summary=False,
        use_distributed_sampler=False,
        reload_dataloaders_every_n_epochs=1 if settings.batch_size else 0,  # To shuffle anew.
    )


@contextmanager
def _quiet_lightning() -> Iterator[None]:
    """Hide Lightning's banners and its advice on data loaders, which suits neural networks."""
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
