"""Steps of a long job whose results are kept, so that a rerun does only what is missing.

    @step("language model")
    def language_model(steps: Steps, folder: Path, text: Path, order: int) -> None:
        NGramModel.fit(text, order=order, device=steps.device).save(folder / "lm")

    folder = language_model(steps, text, order=5)

A step is keyed by its arguments and by the code's version, so it must use nothing else.
"""

import hashlib
import inspect
import json
import logging
import re
import time
from collections.abc import Callable, Mapping
from dataclasses import fields, is_dataclass
from functools import cache, wraps
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar

import torch
import xxhash
from filelock import FileLock

from mt_torch.errors import InputError, StrPath
from mt_torch.jobs.resources import ALL_MEMORY, Resources
from mt_torch.jobs.writing import atomic_folder, is_stream
from mt_torch.kernels.devices import CPU
from mt_torch.tensors.vocabulary import Vocabulary

logger = logging.getLogger(__name__)

_SECONDS_FILE, _VALUE_FILE = "step-seconds.json", "value.json"
_PACKAGE = Path(__file__).parents[1]


class Steps:
    """Where steps are kept, and what they may use. Neither of these changes a result.

    Processes may share the folder: the first to reach a step makes it, and the others wait.
    """

    def __init__(
        self, folder: StrPath, device: torch.device = CPU, resources: Resources = ALL_MEMORY
    ) -> None:
        self.folder, self.device, self.resources = Path(folder), device, resources
        self.held_bytes = 0  # of the memory budget, by the caller's corpus
        self.seconds: dict[str, float] = {}  # spent in this run, by the steps' names
        self.used: dict[Path, str] = {}  # every step that this run has reached, and its name

    def run(self, name: str, key: str, make: Callable[[Path], None]) -> Path:
        """Let `make` fill the folder of this name and key, unless that is done."""
        result = self.folder / re.sub(r"[^\w+.]+", "-", f"{name}-{key}")
        if not result.is_dir():
            with FileLock(self.folder / ".locks" / result.name):  # It ends with its process.
                if not result.is_dir():
                    self._make(name, result, make)
        elif name not in self.used.values():
            logger.info("Reusing the %s.", name)
        self.used[result] = name
        return result

    def _make(self, name: str, result: Path, make: Callable[[Path], None]) -> None:
        if name not in self.seconds:
            logger.info("Making the %s.", name)
        start = time.perf_counter()
        with atomic_folder(result) as folder:
            make(folder)
            seconds = time.perf_counter() - start
            (folder / _SECONDS_FILE).write_text(json.dumps(seconds))
        self.seconds[name] = self.seconds.get(name, 0) + seconds


Cache = TypeVar("Cache", bound=Steps)
Arguments = ParamSpec("Arguments")
Value = TypeVar("Value")


def step(
    name: str,
) -> Callable[
    [Callable[Concatenate[Cache, Path, Arguments], None]],
    Callable[Concatenate[Cache, Arguments], Path],
]:
    """The function fills the folder that it gets second. Callers leave that out, and get it back.

    `name` may quote arguments, as in "translation by {system.name}".
    """

    def decorate(function: Callable[..., None]) -> Callable[..., Path]:
        def call(steps: Steps, *arguments: Any, **named: Any) -> Path:
            def make(folder: Path) -> None:
                function(steps, folder, *arguments, **named)

            return steps.run(*_identify(name, function, 2, arguments, named), make)

        return wraps(function)(call)

    return decorate


def value_step(
    name: str,
) -> Callable[
    [Callable[Concatenate[Cache, Arguments], Value]], Callable[Concatenate[Cache, Arguments], Value]
]:
    """A step that needs no folder, since its result is JSON, as which it also comes back."""

    def decorate(function: Callable[..., Value]) -> Callable[..., Value]:
        def call(steps: Steps, *arguments: Any, **named: Any) -> Value:
            def make(folder: Path) -> None:
                (folder / _VALUE_FILE).write_text(json.dumps(function(steps, *arguments, **named)))

            folder = steps.run(*_identify(name, function, 1, arguments, named), make)
            return json.loads((folder / _VALUE_FILE).read_text())

        return wraps(function)(call)

    return decorate


def seconds_of(folder: Path) -> float:
    """What a step took when it was made, in this run or an earlier one."""
    return json.loads((folder / _SECONDS_FILE).read_text())


def digest(*inputs: object) -> str:
    """A short name that changes whenever the inputs or the package's code do.

    Tensors and `Path`s count by their contents. Dataclass fields with `compare=False` do not count.
    """
    return _hash(repr((_code_version(_PACKAGE, "**/*.py"), _fingerprint(inputs))).encode())


def _identify(
    name: str, function: Callable[..., Any], skipped: int, arguments: tuple, named: dict[str, Any]
) -> tuple[str, str]:
    """A call's name and key. A recipe's own step also depends on the scripts beside it."""
    call = inspect.signature(function).bind(*[None] * skipped, *arguments, **named)
    call.apply_defaults()
    scripts = _code_version(Path(inspect.getfile(function)).parent, "*.py")
    return name.format_map(call.arguments), digest(function.__name__, scripts, call.arguments)


@cache
def _code_version(folder: Path, pattern: str) -> str:
    return _hash(b"".join(file.read_bytes() for file in sorted(folder.glob(pattern))))


def _fingerprint(value: object) -> object:
    """Something short whose `repr` changes whenever the value does."""
    if value is None or isinstance(value, str | int | float | range):
        return value
    if isinstance(value, Path):
        return _fingerprint_path(value)
    if isinstance(value, torch.Tensor):
        data = value.detach().cpu().contiguous().numpy().reshape(-1).data
        return tuple(value.shape), value.dtype, _hash(data)
    if isinstance(value, Vocabulary):
        return _fingerprint(value.spellings)
    if is_dataclass(value):
        return {f.name: _fingerprint(getattr(value, f.name)) for f in fields(value) if f.compare}
    if isinstance(value, Mapping):
        return {name: _fingerprint(item) for name, item in value.items()}
    if not isinstance(value, list | tuple):
        raise TypeError(f"a step cannot depend on a {type(value).__name__}")
    if set(map(type, value)) == {str} and (text := "\n".join(value)).count("\n") < len(value):
        return len(value), _hash(text.encode(errors="surrogatepass"))
    return list(map(_fingerprint, value))


def _fingerprint_path(path: Path) -> object:
    """A step's folder is named for its inputs, so what lies in it need not be read."""
    for folder in (path, path.parent):
        if (folder / _SECONDS_FILE).is_file():
            return path.relative_to(folder.parent).as_posix()
    if path.is_dir():
        files = sorted(file for file in path.rglob("*") if file.is_file())
        return {file.relative_to(path).as_posix(): _fingerprint_path(file) for file in files}
    if str(path) == "-" or is_stream(path):
        raise InputError("is read more than once, so it cannot be a pipe; give a file", str(path))
    with path.open("rb") as file:
        return hashlib.file_digest(file, xxhash.xxh3_64).hexdigest()


def _hash(data: bytes | memoryview) -> str:
    return xxhash.xxh3_64_hexdigest(data)
