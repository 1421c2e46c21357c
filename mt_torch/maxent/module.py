"""The MaxEnt objective as a `LightningModule`, and its `LightningDataModule`."""

import math
from typing import Any

import torch
from lightning.pytorch import LightningDataModule, LightningModule
from torch import Tensor, nn
from torch.nn import functional
from torch.utils.data import DataLoader

from mt_torch.errors import InputError
from mt_torch.maxent.events import Events
from mt_torch.maxent.model import MaxEntModel
from mt_torch.maxent.settings import TrainingSettings

ITERATIONS_PER_EPOCH = 10
_HISTORY = 6
_ADAGRAD_RATE = 0.3
_BIAS_VARIANCE = 1e4  # As good as no prior, yet a class without examples gets a finite bias.
_SCALING_POWER = -0.25  # Features overlap, so the Hessian's own -0.5 takes twice the iterations.


class MaxEntModule(LightningModule):
    """Minimizes the weighted negative log-likelihood plus |w|^2 / (2 variance)."""

    scales: Tensor

    def __init__(
        self, events: Events, settings: TrainingSettings, held_out: Events | None = None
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
        return MaxEntModel(self.classes, weights[:-1].clone(), weights[-1].clone(), shares)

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
            self.trainer.should_stop = gain <= self.settings.tolerance * objective
        if self.logger:
            curves = {"objective": objective}
            if self.held_out:
                with torch.no_grad():
                    held_out = self.held_out.to(self.device)
                    curves["held_out_log_loss"] = float(self(held_out) / held_out.weights.sum())
            self.logger.log_metrics(curves, self.current_epoch + 1)
            self.logger.save()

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
        if self.batch_size is None:
            if processes > 1:
                events = events.select(torch.arange(count, device=events.device)[rank::processes])
            whole: Any = [events.to(self.trainer.strategy.root_device)]
            return DataLoader(whole, batch_size=None, collate_fn=lambda batch: batch)
        generator = torch.Generator().manual_seed(self.trainer.current_epoch)
        order = torch.randperm(count, generator=generator, device="cpu").to(events.device)
        batches: Any = order.tensor_split(math.ceil(count / self.batch_size))

        def load(rows: Any) -> Events:
            return events.select(rows[rank::processes])

        return DataLoader(batches, batch_size=None, collate_fn=load)


def _fingerprint(events: Events, settings: TrainingSettings) -> list:
    """Enough of the problem to tell that a checkpoint belongs to another."""
    columns = events.features.columns
    sample = columns.values[:: 1 + len(columns.values) // 100_003]
    sizes = [len(events), events.features.width, len(columns.values), int(sample.sum())]
    labels = int((events.labels * columns.offsets[1:]).sum())
    return [*sizes, labels, settings.variance, settings.batch_size]
