"""Training within a memory budget and in two processes, beside one process without a limit.

`train` runs on the whole pool if $MT_TORCH_WHOLE_POOL is set: minutes, and 25 GB of disk.
"""

import filecmp
import os
import shutil
import sys
from pathlib import Path

from mt_torch.corpus.lines import read_lines, write_lines
from tests.benchmarks.measure import print_table

POOL = ("europarl", "multi30k", "news", "tatoeba")
SMALL_PAIRS = 40_000
TORCHRUN = [
    *(Path(sys.executable).with_name("torchrun"), "--nnodes", 1, "--nproc-per-node", 2),
    *("--master-addr", "127.0.0.1", "--master-port", 29500, "--no-python"),
]


def run(bench):
    for language in ("en", "fr"):
        paths = [bench.data(f"data/pool-en-fr/{name}.{language}.xz") for name in POOL]
        lines = [line for path in paths for line in read_lines(path)]
        write_lines(bench.folder / f"pool.{language}", lines)
        write_lines(bench.folder / f"part.{language}", lines[:SMALL_PAIRS])
    time_stages(bench)
    if os.environ.get("MT_TORCH_WHOLE_POOL"):
        time_training(bench)


def time_stages(bench):
    stages = {
        "links": ("align", "part.en", "part.fr"),
        "table": ("extract", "part.en", "part.fr", "links-unlimited"),
        "lm": ("lm", "train", "pool.fr"),
    }
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    rows = []
    for name, stage in stages.items():
        for way, memory in (("unlimited", "unlimited"), ("1G", "1G"), ("two", "unlimited")):
            output = fresh(bench.folder / f"{name}-{way}")
            command = bench.command(*stage, "--memory", memory, "--output", output)
            if way == "two":
                command = [*TORCHRUN, *command, "--threads", max(1, bench.threads // 2)]
            usage = bench.time_process(command, repeats=1)
            rows.append([name, way, *usage, is_same(output, bench.folder / f"{name}-unlimited")])
    print_table("Stages", ["Result", "Memory or processes", "Seconds", "Peak MB", "Same"], rows)


def time_training(bench):
    dev = bench.data("data/ted-en-fr")
    corpus = ["--source", "pool.en", "--target", "pool.fr"]
    corpus += ["--source-lang", "en", "--target-lang", "fr"]
    corpus += ["--dev-source", dev / "dev2010.en", "--dev-target", dev / "dev2010.fr"]
    rows = []
    for memory in ("unlimited", "7G", "2G"):
        output = fresh(bench.folder / f"pool-{memory}")
        command = bench.command(
            "train", *corpus, "--quality", "fast", "--memory", memory, "--output", output
        )
        usage = bench.time_process(command, repeats=1)
        rows.append([memory, *usage, is_same(output, bench.folder / "pool-unlimited")])
    print_table("`train` on the pool", ["Memory", "Seconds", "Peak MB", "Same"], rows)


def fresh(path):
    shutil.rmtree(path, ignore_errors=True)
    return path.resolve()


def is_same(one, other):
    """Byte for byte."""
    if one.is_dir():
        return all(is_same(path, other / path.name) for path in one.iterdir())
    return filecmp.cmp(one, other, shallow=False)
