"""Writes the benchmarks' latest tables and plots into `docs/results`.

A page marks the place of a table with its benchmark and the start of its title:

    <!-- decode: Default settings -->
    ...
    <!-- end -->

A benchmark that has not run leaves its places as they are. Each table says where it was measured.
"""

import json
import platform
import re
import shutil
import sys
from datetime import date
from pathlib import Path

import torch

from tests.benchmarks.measure import format_row

PAGES = Path(__file__).parents[2] / "docs/results"
PLACE = re.compile(r"(?ms)^(<!-- (\w+): ([^\n]+) -->\n).*?^(<!-- end -->)$")
TABLES_FILE = "tables.json"


def keep_tables(bench, tables):
    """Columns without any figure, such as those of a missing peer, are left out."""
    kept = {}
    for title, (header, *rows) in tables.items():
        columns = [c for c in zip(header, *rows, strict=True) if any(x is not None for x in c[1:])]
        header, *rows = zip(*columns, strict=True)
        lines = map(format_row, [header, ["---"] * len(header), *rows])
        kept[title] = "\n".join([*lines, "", f"<sub>{describe_run(bench)}</sub>", ""])
    (bench.folder / TABLES_FILE).write_text(json.dumps(kept), "utf-8")


def describe_run(bench):
    info = Path("/proc/cpuinfo")
    found = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    parts = [re.sub(r"\(R\)|\(TM\)| Processor| CPU", "", found[1] if found else platform.machine())]
    if bench.device.type == "cuda":
        parts.insert(0, torch.cuda.get_device_name(bench.device))
    return ", ".join([*parts, f"{bench.threads} threads", str(date.today())])


def publish(folder, pages=PAGES):
    def fill(place):
        opening, name, start, closing = place.groups()
        if not (file := folder / name / TABLES_FILE).exists():
            return place[0]
        tables = json.loads(file.read_text("utf-8"))
        found = [table for title, table in tables.items() if title.startswith(start)]
        if len(found) != 1:
            print(f"{name} has {len(found)} tables called '{start}'.", file=sys.stderr)
            return place[0]
        return opening + found[0] + closing

    for page in pages.glob("*.md"):
        page.write_text(PLACE.sub(fill, page.read_text("utf-8")), "utf-8")
    for plot in [*pages.glob("*.svg"), *pages.glob("*.png")]:
        for made in folder.glob(f"*/{plot.name}"):
            shutil.copy(made, plot)


if __name__ == "__main__":
    publish(Path(sys.argv[1] if sys.argv[1:] else "runs/bench"))
