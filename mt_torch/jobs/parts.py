"""A job in parts: within a memory budget, shared among processes, and resumable.

    with open_job(output, resources) as job:
        task = job.task("scores", [Path(pool), settings])
        results = task.map("block", score, blocks)
        task.dismiss_others()
        write(results)

For one process with enough memory, `map` is Python's own and nothing touches the disk. Otherwise
each result is a file in a folder that all processes see, and a rerun makes only the missing ones.
"""

import logging
import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path
from typing import TypeVar

import torch
from torch import Tensor

from mt_torch.errors import InputError, StrPath
from mt_torch.jobs.paging import allow_many_files, limit_pages, scratch_bytes, trim_heap
from mt_torch.jobs.processes import Ranks, join_ranks
from mt_torch.jobs.resources import ALL_MEMORY, PROGRAM_BYTES, Resources
from mt_torch.jobs.steps import digest
from mt_torch.jobs.storage import load_tensors, save_tensors
from mt_torch.jobs.writing import is_stream
from mt_torch.tensors.batching import split_runs
from mt_torch.tensors.tokens import byte_tensor

logger = logging.getLogger(__name__)

Item = TypeVar("Item")
Tensors = dict[str, Tensor]

_KIND = "part of a job"
_PARTS_PER_RANK = 4  # Evens out the load, and bounds what a failure costs.
_ITEMS_PER_PART = 4
_RUN_ROWS = 1 << 20
_LEAST_BYTES = 1 << 28
_ALONE = Ranks()


@dataclass(frozen=True)
class Task:
    """One computation of a job. `Task()` runs in one part, in memory."""

    folder: Path | None = None
    memory: int | None = None  # bytes for tensors
    ranks: Ranks = _ALONE

    def split(self, costs: Tensor, held: int = 0) -> list[tuple[int, int]]:
        """Ranges of items that need `costs` [N] bytes each, to fit beside `held` bytes."""
        if self.folder is None:
            return [(0, len(costs))]
        room = int(costs.sum())
        if self.ranks.size > 1:
            room //= _PARTS_PER_RANK * self.ranks.size
        if self.memory is not None:
            if held > self.memory:
                message = "Exceeding the memory budget: %s MB of this corpus must stay in memory."
                logger.warning(message, f"{held >> 20:,}")
            room = min(room, max(self.memory - held, self.memory // 4))
        return split_runs(costs, room)

    def map(
        self, name: str, function: Callable[[Item], Tensors], items: Iterable[Item]
    ) -> Iterator[Tensors]:
        """All results in order, whoever made them. Every process must pass the same items.

        Results that come from files are on the CPU, and must not be changed in place.
        """
        if self.folder is None:
            return map(function, items)
        paths, reused = [], 0
        for number, item in enumerate(items):
            paths.append(self.folder / f"{name.replace(' ', '-')}-{number}.safetensors")
            if number % self.ranks.size != self.ranks.own:
                continue
            if paths[-1].exists():
                reused += 1
            else:
                save_tensors(paths[-1], _KIND, function(item), {})
        if reused:
            logger.info("Reusing %d finished part(s) of the %s.", reused, name)
        self.ranks.wait_for_all()
        if not all(path.exists() for path in paths):
            cause = "lacks other processes' parts; all need this folder, the same input and options"
            raise InputError(cause, self.folder)
        return (load_tensors(path, _KIND)[0] for path in paths)

    def stream(
        self, name: str, convert: Callable[[Iterator[Item]], Iterator[bytes]], items: Iterator[Item]
    ) -> Iterator[bytes]:
        """`convert(items)`, for a conversion that works on several items at a time by itself."""
        if self.folder is None:
            return convert(items)

        def convert_part(part: list[Item]) -> Tensors:
            return {"text": byte_tensor(b"".join(convert(iter(part))))}

        parts = iter(lambda: list(islice(items, _ITEMS_PER_PART)), [])
        return (part["text"].numpy().tobytes() for part in self.map(name, convert_part, parts))

    def dismiss_others(self) -> None:
        """Only the first process goes on, to write the result. The others wait for it."""
        self.ranks.wait_for_all()
        if self.ranks.own:
            raise _Dismissed

    def given(self, *inputs: object) -> "Task":
        """The same task, for further work that also depends on these inputs."""
        if self.folder is None:
            return self
        folder = self.folder / digest(*inputs)
        folder.mkdir(exist_ok=True)
        return replace(self, folder=folder)

    def empty(self, like: Tensor, *shape: int) -> Tensor:
        """`like.new_empty(shape)`, but in a file if the task is on disk and `like` on the CPU."""
        size = torch.Size(shape).numel() * like.element_size()
        if self.folder is None or like.device.type != "cpu" or size == 0:
            return like.new_empty(shape)
        return torch.from_numpy(scratch_bytes(size, self.folder)).view(like.dtype).view(shape)

    def concatenate(self, pieces: Sequence[Tensor]) -> Tensor:
        """`torch.cat` into such a tensor."""
        if len(pieces) == 1:
            return pieces[0]
        whole = self.empty(pieces[0], sum(map(len, pieces)), *pieces[0].shape[1:])
        for place, piece in zip(whole.split([*map(len, pieces)]), pieces, strict=True):
            place.copy_(piece)
        return whole

    def rowwise(self, function: Callable[..., Tensor], *columns: Tensor) -> Tensor:
        """`function(*columns)` into such a tensor, for a function that treats each row alone."""
        if self.folder is None:
            return function(*columns)
        sample = function(*(column[:0] for column in columns))
        whole = self.empty(sample, len(columns[0]), *sample.shape[1:])
        for place, *pieces in zip(
            *(each.split(_RUN_ROWS) for each in (whole, *columns)), strict=True
        ):
            place.copy_(function(*pieces))
        return whole


IN_MEMORY = Task()


class _Dismissed(Exception):
    """This process has done its share."""


@dataclass(frozen=True)
class Job:
    """What a command may use. `Job()` is one process with no limit."""

    folder: Path = Path()
    memory: int | None = None  # bytes for tensors
    ranks: Ranks = _ALONE
    task_folders: list[Path] = field(default_factory=list)

    def task(self, name: str, inputs: Sequence[object], size: int = 0) -> Task:
        """A computation that would need `size` bytes in one part.

        `inputs` must cover all that its results depend on, in the forms that `digest` takes.
        """
        if self.ranks.size == 1 and (self.memory is None or size <= self.memory):
            return IN_MEMORY
        key = digest(self.memory, self.ranks.size, *inputs)
        folder = self.folder / f"{name.replace(' ', '-')}-{key}"
        folder.mkdir(parents=True, exist_ok=True)
        self.task_folders.append(folder)
        allow_many_files()
        trim_heap()
        if self.ranks.own == 0:
            logger.info("Working on the %s in parts, in %s.", name, self.folder)
        return Task(folder, self.memory, self.ranks)


ONE_PROCESS = Job()


@contextmanager
def open_job(output: StrPath, resources: Resources = ALL_MEMORY, held: int = 0) -> Iterator[Job]:
    """The parts stay if the job fails, and go once it is done. The caller keeps `held` bytes."""
    target = Path("mt-torch" if output == "-" else output)
    if is_stream(target):
        target = Path("mt-torch")
    folder = Path(resources.folder or target.absolute().parent / f".{target.name}.parts")
    memory = resources.memory and max(resources.memory - PROGRAM_BYTES - held, _LEAST_BYTES)
    job = Job(folder, memory, join_ranks() if resources.distributed else _ALONE)
    with suppress(_Dismissed), limit_pages(resources.memory):
        yield job
        for finished in job.task_folders:
            shutil.rmtree(finished, ignore_errors=True)
        if job.task_folders:
            trim_heap()
            if resources.folder is None:
                with suppress(OSError):  # Another job has parts there.
                    folder.rmdir()
    job.ranks.wait_for_all()  # Any process may go on to read what the first one has written.
