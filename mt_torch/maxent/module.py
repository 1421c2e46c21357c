"""Trains a MaxEnt model with Lightning. Scoring never imports this module."""

import logging
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch
from lightning.pytorch import LightningDataModule, LightningModule, Trainer
from lightning.pytorch.callbacks import LambdaCallback
from lightning.pytorch.loggers import CSVLogger
from lightning.pytorch.utilities.seed import isolate_rng
from torch import Tensor, nn
from torch.nn import functional
from torch.utils.data import DataLoader, IterableDataset

from mt_torch.errors import InputError
from mt_torch.jobs.progress import progress
from mt_torch.jobs.trainers import LastCheckpoint, make_trainer, quiet_lightning
from mt_torch.kernels.devices import Device, choose_device
from mt_torch.maxent.model import MaxEntModel
from mt_torch.maxent.settings import MaxEntSettings
from mt_torch.maxent.sparse import Events

logger = logging.getLogger(__name__)

ITERATIONS_PER_EPOCH = 10
_HISTORY = 6
_ADAGRAD_RATE = 0.3
_BIAS_VARIANCE = 1e4  # As good as no prior, yet a class without examples gets a finite bias.
_SCALING_POWER = -0.25  # Features overlap, so the Hessian's own -0.5 takes twice the iterations.


class MaxEntModule(LightningModule):
    """Minimizes the weighted negative log-likelihood plus |w|^2 / (2 variance).

    After each epoch it logs the `objective`, and given held-out events the `held_out_log_loss`.
    """

    scales: Tensor

    def __init__(
        self, events: Events, settings: MaxEntSettings, held_out: Events | None = None
    ) -> None:
        super().__init__()
        self.settings, self.classes, self.held_out = settings, events.classes, held_out
        counts = events.class_weights()
        self.shares = ((counts + 0.5) / (counts + 0.5).sum()).float()
        self.fingerprint = _fingerprint(events, settings)
        self.objectives: list[Tensor] = []  # Every value of this epoch.

        bias = self.shares.log() - self.shares.log().mean()
        bias = bias.diff() if len(bias) == 2 else bias
        self.register_buffer("scales", self._choose_scales(events))
        start = torch.cat([bias.new_zeros((events.features.width, len(bias))), bias[None]])
        self.scaled = nn.Parameter(start / self.scales)  # [F + 1, K]; the last row is the bias.

    def _choose_scales(self, events: Events) -> Tensor:
        """Precondition L-BFGS, for which frequent features are far more curved than rare ones."""
        features, weights = events.features, events.weights
        if self.settings.batch_size:
            return weights.new_ones((features.width + 1, 1))
        squares = torch.cat([features.column_squares(weights), weights.sum()[None]])
        spread = (self.shares * (1 - self.shares)).mean()
        return (squares * spread + 1 / self.settings.variance).pow(_SCALING_POWER)[:, None]

    def fitted(self) -> MaxEntModel:
        """The current weights, as a model that needs no Lightning."""
        weights = self.scaled.detach() * self.scales
        shares = self.shares.to(weights.device)
        return MaxEntModel(self.classes, weights[:-1], weights[-1], shares)

    def forward(self, events: Events) -> Tensor:
        """The events' weighted negative log-likelihood."""
        weights = self.scaled * self.scales
        logits = events.features @ weights[:-1] + weights[-1]
        if logits.shape[1] == 1:
            losses = functional.softplus(logits.squeeze(1) * events.signs)
        else:
            losses = functional.cross_entropy(logits, events.labels, reduction="none")
        return (losses * events.weights).sum()

    def penalty(self) -> Tensor:
        squares = (self.scaled * self.scales).square()
        return (
            squares[:-1].sum() / self.settings.variance + squares[-1].sum() / _BIAS_VARIANCE
        ) / 2

    def training_step(self, events: Events, _: int) -> Tensor:
        # Processes average their gradients, so each scales its share up to the whole data.
        parts = self.trainer.world_size * self.trainer.num_training_batches
        estimate = self(events) * parts + self.penalty()
        objective = self.trainer.strategy.reduce(estimate.detach().clone(), reduce_op="mean")
        self.objectives.append(objective)
        # All line searches must see the very same value, or their processes would part ways.
        return objective + (estimate - estimate.detach())

    def on_train_epoch_end(self) -> None:
        objectives = torch.stack(self.objectives)
        self.objectives.clear()
        objective = float(objectives.mean() if self.settings.batch_size else objectives.min())
        if not math.isfinite(objective):
            raise InputError("training overflowed; scale the features' values down")
        if not self.settings.batch_size:
            gain = float(objectives[0]) - objective
            self.trainer.should_stop |= gain <= self.settings.tolerance * objective
        self.log("objective", objective, prog_bar=True, sync_dist=True)
        if self.held_out:
            self.held_out = self.held_out.to(self.device)
            with torch.no_grad():
                loss = self(self.held_out) / self.held_out.weights.sum()
            self.log("held_out_log_loss", loss, prog_bar=True, sync_dist=True)

    def configure_optimizers(self) -> torch.optim.Optimizer:
        if self.settings.batch_size:
            return torch.optim.Adagrad([self.scaled], _ADAGRAD_RATE, initial_accumulator_value=1)
        return torch.optim.LBFGS(
            [self.scaled],
            max_iter=ITERATIONS_PER_EPOCH,
            max_eval=4 * ITERATIONS_PER_EPOCH,
            history_size=_HISTORY,
            line_search_fn="strong_wolfe",
        )

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["fingerprint"] = self.fingerprint

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        if checkpoint["fingerprint"] != self.fingerprint:
            raise InputError(
                "is a checkpoint for other data or settings; choose another run folder",
                self.trainer.ckpt_path,
            )


class EventData(LightningDataModule):
    """Serves each process its share of every batch. Minibatches reach the device one by one."""

    def __init__(self, events: Events, batch_size: int | None = None) -> None:
        super().__init__()
        self.events, self.batch_size = events, batch_size

    def train_dataloader(self) -> DataLoader:
        assert self.trainer is not None
        rank, processes = self.trainer.global_rank, self.trainer.world_size
        events, count = self.events, len(self.events)
        generator = torch.Generator()  # A loader would otherwise draw from the global one.
        if self.batch_size is None:
            if processes > 1:
                events = events.select(torch.arange(count, device=events.device)[rank::processes])
            events = events.to(self.trainer.strategy.root_device)
        batches = _Batches(events, self.batch_size, self.trainer)
        return DataLoader(batches, batch_size=None, collate_fn=lambda x: x, generator=generator)


@dataclass
class _Batches(IterableDataset):
    """Shuffled anew in each epoch. Being iterable, it gets no sampler from Lightning."""

    events: Events
    size: int | None
    trainer: Trainer

    def __len__(self) -> int:
        return math.ceil(len(self.events) / self.size) if self.size else 1

    def __iter__(self) -> Iterator[Events]:
        if self.size is None:
            yield self.events
            return
        generator = torch.Generator().manual_seed(self.trainer.current_epoch)
        order = torch.randperm(len(self.events), generator=generator, device="cpu")
        for rows in order.to(self.events.device).tensor_split(len(self)):
            yield self.events.select(rows[self.trainer.global_rank :: self.trainer.world_size])


def _fingerprint(events: Events, settings: MaxEntSettings) -> list:
    """Enough of the problem to tell that a checkpoint belongs to another."""
    columns = events.features.columns
    sample = columns.values[:: 1 + len(columns.values) // 100_003]
    sizes = [len(events), events.features.width, len(columns.values), int(sample.sum())]
    labels = int((events.labels * columns.offsets[1:]).sum())
    return [*sizes, labels, settings.variance, settings.batch_size]


def train_maxent(
    events: Events,
    settings: MaxEntSettings | None = None,
    device: Device = "auto",
    held_out: Events | None = None,
    trainer: Trainer | None = None,
) -> MaxEntModel:
    """Fit all features to all of `events`; `Events.split` applies a cut-off and holds some out.

    `held_out` only adds a curve. A user's `trainer` brings its own devices, loggers and callbacks.
    The model comes back on the events' device.
    """
    settings = settings or MaxEntSettings()
    if len(events) == 0:
        raise InputError("there are no examples to train on")
    # Lightning would seed the global generators again after a user's `seed_everything`.
    with isolate_rng(torch.cuda.is_initialized()), torch.enable_grad():
        module, data = (
            MaxEntModule(events, settings, held_out),
            EventData(events, settings.batch_size),
        )
        if trainer is None:
            _run_own_trainer(module, data, choose_device(device))
        elif trainer.global_step:
            raise InputError("this Trainer has trained already; make a new one")
        elif settings.run_folder or settings.epochs or settings.processes > 1:
            raise InputError("with your own Trainer, set epochs, processes and folders on it")
        else:
            trainer.fit(module, data)
        return module.fitted().to(events.device)


def _run_own_trainer(module: MaxEntModule, data: EventData, device: torch.device) -> None:
    settings = module.settings
    folder = settings.run_folder
    checkpoint = LastCheckpoint(folder) if folder else None
    resumed = checkpoint.path if checkpoint and checkpoint.path.exists() else None
    if resumed:
        logger.info("Resuming from %s.", resumed)
    with quiet_lightning(), progress("Training epochs") as advance:
        bar = LambdaCallback(on_train_epoch_end=lambda *_: advance(1))
        trainer = make_trainer(
            device,
            settings.processes,
            "MaxEnt checkpoint",
            strategy="ddp" if settings.processes > 1 else "auto",
            max_epochs=settings.max_epochs,
            callbacks=[bar, checkpoint] if checkpoint else [bar],
            logger=CSVLogger(folder, "curves", flush_logs_every_n_steps=1) if folder else False,
        )
        trainer.fit(module, data, ckpt_path=resumed)
    if not (settings.batch_size or trainer.should_stop) and trainer.is_global_zero:
        logger.warning("Stopped short of the optimum after %d epochs.", settings.max_epochs)
