"""Trains the network with Lightning, within a time budget. Scoring never imports this module."""

import logging
import math
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import torch
from lightning.pytorch import LightningModule
from lightning.pytorch.utilities.seed import isolate_rng
from torch import Tensor
from torch.nn import functional

from mt_torch.jobs.trainers import LastCheckpoint, make_trainer, quiet_lightning
from mt_torch.kernels.devices import CPU
from mt_torch.neural.network import END, PADDING, Network, pad
from mt_torch.neural.settings import NetworkSettings
from mt_torch.tensors.batching import split_runs
from mt_torch.tensors.ragged import Ragged
from mt_torch.tensors.text import Text

logger = logging.getLogger(__name__)


_SMOOTHING = 0.1
_GUIDANCE = 0.3  # the weight of the word links in the loss
_WARM_UP = 0.02  # of the whole run
# Weights decay within so many epochs, so that a small corpus is not learned by heart.
_DECAY_EPOCHS, _LEAST_DECAY_STEPS = 3, 100
_MOMENTUM, _NEWTON_STEPS = 0.9, 4
_ONE_DEV_PAIR_IN, _MOST_DEV_PAIRS = 20, 500


class Pairs(NamedTuple):
    """Sentence pairs, with any links: rows of int32 [n, 2]."""

    source: Text
    target: Text
    links: Ragged | None = None

    def select(self, rows: Tensor) -> "Pairs":
        source, target, links = self
        return Pairs(source.select(rows), target.select(rows), links and links.select(rows))

    def hold_out(self) -> tuple["Pairs", "Pairs | None"]:
        """The pairs to train on, and an even sample of others as a dev set."""
        rows = torch.arange(1, 1 + len(self.source), device=self.source.device)
        is_dev = rows % max(_ONE_DEV_PAIR_IN, len(rows) // _MOST_DEV_PAIRS) == 0
        dev = self.select(rows[is_dev] - 1) if is_dev.any() else None
        return self.select(rows[~is_dev] - 1), dev


class Batch(NamedTuple):
    source: Ragged  # ids in the corpus' vocabulary
    target: Ragged  # the network's ids
    links: Ragged | None


class NetworkModule(LightningModule):
    """Minimizes the smoothed cross-entropy, and teaches one head of attention the word links.

    The learning rate falls to zero as `progress` reaches 1, by the time or by the epochs, whichever
    runs out first. Each epoch that does not lower the `dev_loss` doubles that pace.
    """

    def __init__(
        self, network: Network, corpus: Pairs, dev: Pairs | None, settings: NetworkSettings
    ) -> None:
        super().__init__()
        self.network, self.corpus, self.dev, self.settings = network, corpus, dev, settings
        self.automatic_optimization = False
        self.schedule = {"progress": 0.0, "pace": 1.0, "best": math.inf}

    def train_dataloader(self) -> "_Batches":
        return _Batches(self, self.corpus, shuffles=True)

    def on_train_start(self) -> None:
        self.pieces = self.network.pieces_of(self.corpus.source.vocabulary)
        self.clock = time.monotonic()

    def training_step(self, batch: Batch, _: int) -> None:
        progress = self._advance()
        scale = min(progress / _WARM_UP, max(1 - progress, 0) / (1 - _WARM_UP))
        rate = self.settings.learning_rate
        steps = max(_DECAY_EPOCHS * self.trainer.num_training_batches, _LEAST_DECAY_STEPS)
        scores, link_scores = self._score(batch, self.pieces, _SMOOTHING)
        self.manual_backward(-(scores.sum() + _GUIDANCE * link_scores.sum()) / len(scores))
        for optimizer in self.optimizers():  # type: ignore[union-attr]
            optimizer.param_groups[0].update(lr=scale * rate, weight_decay=1 / (rate * steps))
            optimizer.step()
            optimizer.zero_grad()
        self.trainer.should_stop = progress >= 1

    def _advance(self) -> float:
        now = time.monotonic()
        by_time = (now - self.clock) / (60 * self.settings.minutes)
        by_steps = 1 / (self.settings.epochs * self.trainer.num_training_batches)
        self.clock, step = now, max(by_time, by_steps) * self.schedule["pace"]
        self.schedule["progress"] += self.trainer.strategy.broadcast(step)
        return self.schedule["progress"]

    def on_train_epoch_end(self) -> None:
        if self.dev is None:
            return
        loss = self.trainer.strategy.broadcast(self.dev_loss())
        self.log("dev_loss", loss, sync_dist=True)
        message = "Neural model, epoch %d: dev perplexity %.2f, %.0f%% done."
        done = 100 * min(self.schedule["progress"], 1)
        logger.info(message, self.current_epoch + 1, math.exp(loss), done)
        self.schedule["pace"] *= 2 if loss >= self.schedule["best"] else 1
        self.schedule["best"] = min(loss, self.schedule["best"])

    @torch.no_grad()
    def dev_loss(self) -> float:
        """In nats per word."""
        assert self.dev is not None
        pieces = self.network.eval().pieces_of(self.dev.source.vocabulary)
        scores = [self._score(batch, pieces)[0] for batch in _Batches(self, self.dev)]
        self.network.train()
        return -float(torch.cat(scores).mean())

    def _score(self, batch: Batch, pieces: Ragged, smoothing: float = 0) -> tuple[Tensor, Tensor]:
        """The log probability of each target word and end, and of each link."""
        expected = pad(batch.target)
        is_scored = functional.pad(expected[:, :-1] != PADDING, (1, 0), value=True)
        expected = expected.clamp(min=END)
        memory = self.network.encode(batch.source, pieces)
        hidden, alignment, _ = self.network.decode(memory, expected.roll(1, 1))
        scores = self.network.score(hidden[is_scored], expected[is_scored], smoothing)
        if batch.links is None:
            return scores, scores[:0]
        sources, targets = batch.links.values.long().unbind(1)
        return scores, alignment.log_softmax(2)[batch.links.row_ids(), targets, sources]

    def transfer_batch_to_device(self, batch: Batch, device: torch.device, _: int) -> Batch:
        return batch

    def configure_optimizers(self) -> list[torch.optim.Optimizer]:
        """The layers' matrices take Muon's steps, and embeddings and vectors Adam's."""
        named = dict(self.network.named_parameters())
        matrices = [each for name, each in named.items() if "." in name and each.dim() == 2]
        others = [each for name, each in named.items() if "." not in name or each.dim() == 1]

        adam = torch.optim.AdamW(others, betas=(0.9, 0.98), fused=True)
        return [_Muon(matrices), adam]

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["schedule"] = self.schedule

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self.schedule = checkpoint["schedule"]


@dataclass
class _Batches:
    """Pairs of about equal lengths. All processes get equally many batches."""

    module: NetworkModule
    pairs: Pairs
    shuffles: bool = False

    def __post_init__(self) -> None:
        source, target, links = self.pairs
        device = self.module.device
        self.whole = Batch(
            source.ids.to(device), self.module.network.ids_of(target), links and links.to(device)
        )
        self.lengths = (source.ids.lengths + target.ids.lengths).cpu()
        self.runs = split_runs(self.lengths.sort().values + 2, 2 * self.module.settings.batch_words)
        self.processes = self.module.trainer.world_size if self.shuffles else 1

    def __len__(self) -> int:
        return -(-len(self.runs) // self.processes)

    def __iter__(self) -> Iterator[Batch]:
        module, count = self.module, len(self.runs)
        generator = torch.Generator(CPU).manual_seed(module.settings.seed + module.current_epoch)
        noise = torch.rand(len(self.lengths), generator=generator, device=CPU)
        order = (self.lengths + noise).argsort().to(module.device)
        runs = torch.randperm(count, generator=generator, device=CPU).tolist()
        for step in range(len(self)):
            run = runs[(step * self.processes + module.global_rank * self.shuffles) % count]
            rows = order[slice(*self.runs[run])]
            source, target, links = self.whole
            yield Batch(source.select(rows), target.select(rows), links and links.select(rows))


class _Muon(torch.optim.Optimizer):
    """Orthogonalized momentum (Jordan et al. 2024). Torch's works in bfloat16, which most CPUs
    only emulate."""

    def __init__(self, matrices: Iterable[Tensor]) -> None:
        super().__init__(matrices, {"lr": 0.0, "weight_decay": 0.0})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        if closure is not None:
            closure()
        (group,) = self.param_groups
        for matrix in group["params"]:
            if not self.state[matrix]:
                self.state[matrix]["momentum"] = torch.zeros_like(matrix)
            momentum = self.state[matrix]["momentum"]
            update = matrix.grad.lerp(momentum.lerp_(matrix.grad, 1 - _MOMENTUM), _MOMENTUM)
            size = 0.2 * max(matrix.shape) ** 0.5  # that of Adam's steps
            matrix.mul_(1 - group["lr"] * group["weight_decay"])
            matrix.add_(_orthogonalized(update), alpha=-group["lr"] * size)


def _orthogonalized(matrix: Tensor) -> Tensor:
    """Newton-Schulz steps, taken on the small Gram matrix and applied once."""
    if matrix.shape[0] < matrix.shape[1]:
        return _orthogonalized(matrix.T).T
    matrix = matrix / matrix.norm().clamp(min=1e-12)
    gram = matrix.T @ matrix
    total = torch.eye(len(gram), device=gram.device)
    for left in reversed(range(_NEWTON_STEPS)):
        factor = torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315)
        factor.diagonal().add_(3.4445)
        total = total @ factor
        gram = factor @ gram @ factor if left else gram
    return matrix @ total


def train_network(
    corpus: Pairs,
    dev: Pairs | None,
    settings: NetworkSettings,
    device: torch.device,
    run_folder: Path | None = None,
) -> Network:
    """`run_folder` gets a checkpoint after each epoch, from which the same call resumes."""
    checkpoint = LastCheckpoint(run_folder) if run_folder else None
    resumed = checkpoint.path if checkpoint and checkpoint.path.exists() else None
    if resumed:
        logger.info("Resuming the neural model's training.")
    with isolate_rng(torch.cuda.is_initialized()), torch.enable_grad(), quiet_lightning():
        torch.manual_seed(settings.seed)
        network = Network.for_corpus(corpus.source, corpus.target, settings.width, settings.dropout)
        trainer = make_trainer(
            device,
            settings.processes,
            "neural checkpoint",
            strategy="ddp_spawn" if settings.processes > 1 else "auto",
            max_epochs=settings.epochs,
            callbacks=[checkpoint] if checkpoint else [],
            logger=False,
        )
        trainer.fit(NetworkModule(network, corpus, dev, settings), ckpt_path=resumed)
    return network.eval().requires_grad_(False).to(device)
