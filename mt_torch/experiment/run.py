"""A run of a recipe: cached steps, shared out among Lightning Fabric's processes."""

import json
import logging
import os
import warnings
from collections.abc import Callable, Iterable, Mapping
from contextlib import nullcontext
from importlib.util import find_spec
from pathlib import Path
from typing import Any, TypeVar

import torch
from lightning.fabric import Fabric
from lightning.fabric.loggers import CSVLogger, Logger, TensorBoardLogger
from lightning.fabric.plugins.environments import LightningEnvironment
from lightning.fabric.strategies import DDPStrategy

from mt_torch.corpus.lines import write_lines
from mt_torch.errors import InputError, require_extra
from mt_torch.experiment.fingerprint import fingerprint
from mt_torch.experiment.report import HOW_TO_READ, Report
from mt_torch.experiment.run_folder import (
    STEPS,
    claim_folder,
    file_name,
    list_result,
    publish_copy,
    start_results,
)
from mt_torch.experiment.settings import RecipeSettings, Settings
from mt_torch.jobs.progress import show_progress_on_terminal
from mt_torch.jobs.steps import Steps, is_within_step
from mt_torch.kernels.devices import choose_device

Item = TypeVar("Item")
Result = TypeVar("Result")


class Run:
    """Every process follows the whole recipe, and whichever reaches a step first makes it.

    Processes exchange nothing but the steps' folders. Only the first writes the results.
    """

    def __init__(self, settings: RecipeSettings, fabric: Fabric) -> None:
        self.settings, self.fabric, self.device = settings, fabric, fabric.device
        self.folder, self.steps = settings.out, Steps(settings.out / STEPS, terse=True)
        self.used: dict[Path, str] = {}  # the recipe's steps and their names, in its order
        self.metrics: dict[str, float] = {}
        self.report = Report(self)
        self._published: set[str] = set()
        self._is_ahead, self._parent = False, os.getppid()

    def step(self, name: str, inputs: object, make: Callable[[Path], None]) -> Path:
        """The folder that `make` has filled. `inputs` must hold all that it depends on.

        They may be corpora, lines, tensors, settings, files and the results of other steps.
        """
        if not self.fabric.is_global_zero and os.getppid() != self._parent:
            raise InputError("the first process has ended, so this one stops too")
        folder = self.steps.run(name, fingerprint(inputs), make)
        if not (self._is_ahead or is_within_step()):
            self.used.setdefault(folder, name)
        return folder

    def value(self, name: str, inputs: object, compute: Callable[[], Any]) -> Any:
        """A step whose result is JSON, as which it comes back."""

        def make(folder: Path) -> None:
            write_lines(folder / "value.json", [json.dumps(compute())])

        return json.loads((self.step(name, inputs, make) / "value.json").read_bytes())

    def each(self, items: Iterable[Item], work: Callable[[Item], Result]) -> dict[Item, Result]:
        """The result for every item. With several processes, each starts on its own share.

        `work` may then be called twice for an item, so it should do its work in steps.
        """
        all_items = list(items)
        if self.fabric.world_size > 1 and not self._is_ahead:
            self._is_ahead = True
            try:
                for item in all_items[self.fabric.global_rank :: self.fabric.world_size]:
                    work(item)
            finally:
                self._is_ahead = False
        return {item: work(item) for item in all_items}

    def log(self, metrics: Mapping[str, float]) -> None:
        """They go to the Lightning logger and to `results.json` when the run ends."""
        if not self._is_ahead:
            self.metrics |= metrics

    def publish_system(self, name: str, system: Path) -> None:
        if self._writes_results and name not in self._published:
            self._published.add(name)
            publish_copy(system, list_result(self.folder, f"systems/{file_name(name)}"))

    def publish_lines(self, name: str, lines: Iterable[str]) -> None:
        if self._writes_results:
            write_lines(list_result(self.folder, f"translations/{file_name(name)}.txt"), lines)

    @property
    def _writes_results(self) -> bool:
        return self.fabric.is_global_zero and not self._is_ahead


def run_recipe(recipe: Callable[[Run, Settings, Any], None], settings: Settings, name: str) -> bool:
    """Check everything, start the processes and follow the recipe. True in the one that reports."""
    is_first = int(os.environ.get("LOCAL_RANK", 0)) == 0
    if settings.threads:
        torch.set_num_threads(settings.threads)
    if settings.devices == 1:
        show_progress_on_terminal()
    fabric, data = _make_fabric(settings), settings.data_module()
    with claim_folder(settings.out, name) if is_first else nullcontext():
        data.prepare_data()
        data.setup()
        _launch(fabric)
        run = Run(settings, fabric)
        if is_first:
            start_results(settings, run.device)
        run.report.text(data.describe())
        for doubt in data.doubts():
            run.report.warn(doubt)
        run.report.text(HOW_TO_READ)
        recipe(run, settings, data)
        if is_first:
            fabric.log_dict(run.metrics, step=0)
            fabric.logger.finalize("success")
            write_lines(run.folder / "results.json", [json.dumps(run.metrics, indent=1)])
            run.report.write()
        fabric.barrier()
    return is_first


def _make_fabric(settings: RecipeSettings) -> Fabric:
    require_extra("plot")
    kind = choose_device(settings.accelerator.replace("gpu", "cuda")).type
    if kind == "cuda" and settings.devices > torch.cuda.device_count():
        raise InputError(
            f"cannot use {settings.devices} GPUs: there are {torch.cuda.device_count()}"
        )
    for name in "lightning.fabric", "lightning.pytorch":  # Their banners.
        logging.getLogger(name).setLevel(logging.WARNING)
    warnings.filterwarnings("ignore", module=r"lightning\.")
    return Fabric(
        accelerator=kind,
        devices=settings.devices,
        strategy=DDPStrategy(process_group_backend="gloo") if settings.devices > 1 else "auto",
        plugins=[LightningEnvironment()],  # One machine, even within a SLURM job.
        loggers=_make_logger(settings),
    )


def _make_logger(settings: RecipeSettings) -> Logger:
    if settings.logger == "csv":
        return CSVLogger(settings.out, "logs")
    if find_spec("tensorboard") is None:
        raise InputError("logger=tensorboard needs TensorBoard: pip install tensorboard")
    return TensorBoardLogger(settings.out, "logs")


def _launch(fabric: Fabric) -> None:
    """Every process keeps the thread count of a single one, on which trained floats depend."""
    if isinstance(fabric.strategy, DDPStrategy):
        os.environ["OMP_NUM_THREADS"] = str(torch.get_num_threads())
    fabric.launch()
    if fabric.world_size > 1:
        for handler in logging.getLogger("mt_torch").handlers:
            handler.setFormatter(logging.Formatter(f"[{fabric.global_rank}] %(message)s"))
