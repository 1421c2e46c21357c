"""Runs a recipe from nothing, and passes on the tables and plots of its report."""

import re
import shutil
import sys
from pathlib import Path

from tests.benchmarks.measure import print_table

RECIPES = {
    name: Path(__file__).parents[2] / f"recipes/{script}.py"
    for name, script in {
        "arabic": "btec/arabic",
        "turkish": "btec/turkish",
        "chinese": "btec/chinese",
        "talk": "talk/talk",
    }.items()
}
COSTS = ["Recipe", "Seconds", "Peak MB", "GB of steps", "GB of saved systems", "Second run, s"]
_MINOR = re.compile(r"(dev|test \(\+dev\)|Paper: \w+) (NIST|TER)")  # columns that are left out
_SECTION = re.compile(r"(?m)^## (.*)\n\n((?:\|.*\n)+)")


def recipe_command(bench, name, *options):
    """It starts in an empty folder."""
    shutil.rmtree(bench.folder / name, ignore_errors=True)
    hardware = "--accelerator", bench.device.type, "--threads", bench.threads
    return [sys.executable, RECIPES[name], "--out", bench.folder / name, *hardware, *options]


def run_recipe(bench, name, plots, *options):
    """A row of COSTS. `plots` gives the report's figures the names that the docs have for them."""
    folder = bench.folder / name
    command = recipe_command(bench, name, "--data", bench.data("data"), *options)
    usage = bench.time_process(command, repeats=1)
    sizes = [
        sum(file.stat().st_size for file in (folder / part).rglob("*")) / 1e9
        for part in ("steps", "systems")
    ]
    for title, table in _SECTION.findall((folder / "report.md").read_text("utf-8")):
        rows = [line[2:-2].replace("\\", "").split(" | ") for line in table.splitlines()]
        columns = [c for c in zip(*rows, strict=True) if not _MINOR.fullmatch(c[0])]
        header, _, *rows = zip(*columns, strict=True)
        print_table(f"{name}, {title}", header, rows)
    for figure, published in plots.items():
        shutil.copy(folder / "figures" / f"{figure}.svg", bench.folder / f"{published}.svg")
    again = bench.time_process(command, repeats=1)
    shutil.rmtree(folder / "earlier")
    return [name, *usage, *sizes, again.seconds]
