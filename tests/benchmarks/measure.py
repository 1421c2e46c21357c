"""What every benchmark shares: finding data and peers, timing, and printing tables."""

import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import torch

from mt_torch.preprocess import detokenizer, moses, tokenizer
from mt_torch.preprocess.morphology import turkish

PROGRAM = Path(sys.executable).with_name("mt-torch")
TABLES = {}  # of the running benchmark: the header and the rows, by title

# A fresh, small parent: a child's peak memory starts from its parent's.
_TIME_CHILD = """
import resource, subprocess, sys, time
start = time.perf_counter()
status = subprocess.call(sys.argv[2:])
seconds = time.perf_counter() - start
open(sys.argv[1], "w").write(f"{seconds} {resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss}")
sys.exit(status)
"""


class Missing(Exception):
    """The data for a benchmark is not here, so it is skipped."""


class Usage(NamedTuple):
    seconds: float
    megabytes: float  # peak resident memory


@dataclass(frozen=True)
class Bench:
    device: torch.device
    threads: int
    repeats: int
    folder: Path  # kept between runs, for prepared inputs and plots

    def data(self, relative):
        """A path under `$MT_TORCH_DATA`."""
        path = Path(os.environ.get("MT_TORCH_DATA", "MT_TORCH_DATA"), relative)
        if not path.exists():
            raise Missing(f"{path} was not found")
        return path.resolve()

    def peer(self, program):
        """A program in one of the folders that `$MT_TORCH_PEERS` lists, or None."""
        return shutil.which(program, path=os.environ.get("MT_TORCH_PEERS", ""))

    def command(self, *arguments):
        """An `mt-torch` command line on the benchmark's device and threads."""
        options = ["--device", self.device, "--threads", self.threads]
        return [PROGRAM, *arguments, *options]

    def time_call(self, function):
        """Median seconds of a Python call, after one call that loads its kernels."""
        function()
        return statistics.median(self.time_once(function) for _ in range(self.repeats))

    def time_once(self, function):
        self._wait_for_device()
        start = time.perf_counter()
        function()
        self._wait_for_device()
        return time.perf_counter() - start

    def _wait_for_device(self):
        if self.device.type == "cuda":
            torch.cuda.synchronize()

    def time_process(self, command, stdin=os.devnull, stdout=os.devnull, repeats=None):
        """Median seconds and peak memory of a whole process, run in the benchmark folder."""
        usages = [self._run(command, stdin, stdout) for _ in range(repeats or self.repeats)]
        return Usage(*map(statistics.median, zip(*usages, strict=True)))

    def _run(self, command, stdin, stdout):
        with (
            tempfile.NamedTemporaryFile("r") as usage,
            Path(stdin).open("rb") as source,
            Path(stdout).open("wb") as sink,
        ):
            timed = [sys.executable, "-c", _TIME_CHILD, usage.name, *map(str, command)]
            result = subprocess.run(
                timed, stdin=source, stdout=sink, stderr=subprocess.PIPE, cwd=self.folder
            )
            if result.returncode:
                raise RuntimeError(f"{command} failed:\n{result.stderr.decode()[-2000:]}")
            seconds, kilobytes = map(float, usage.read().split())
        return Usage(seconds, kilobytes / 1024)


def forget_text():
    """Empty what the text tools remember of words, which would flatter a second call."""
    tokenizer.line_tokenizer.cache_clear()
    detokenizer._shapes.cache_clear()
    moses.moses_tokenizer.cache_clear()
    moses._detokenize_pattern.cache_clear()
    turkish._readings.cache_clear()
    turkish._perceptron.cache_clear()


def is_chosen(name):
    """Whether `$MT_TORCH_JOBS` has an entry that the name starts with, or is not set."""
    return name.startswith(tuple(os.environ.get("MT_TORCH_JOBS", "").split(",")))


def format_cell(value):
    """None is a dash, and a tuple stands in one cell."""
    if isinstance(value, tuple):
        return " / ".join(map(format_cell, value))
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
    if isinstance(value, int) and not isinstance(value, bool):
        return f"{value:,}"
    return "-" if value is None else str(value)


def format_row(row):
    return "| " + " | ".join(map(format_cell, row)) + " |"


def print_table(title, header, rows):
    """Print a Markdown table, each row as soon as it comes, and note it in TABLES."""
    print(f"\n### {title}\n\n{format_row(header)}\n{format_row(['---'] * len(header))}")
    TABLES[title] = [header]
    for row in rows:
        TABLES[title].append(row)
        print(format_row(row), flush=True)
