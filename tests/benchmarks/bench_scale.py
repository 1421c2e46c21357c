"""Training within a memory budget and in two processes, beside one process without a limit.

`train` on the whole pool takes minutes and 10 GB of disk. Its rates are scaled to FBK's corpus.
"""

import filecmp
import os
import re
import shutil
import sys
from collections import defaultdict
from contextlib import contextmanager
from pathlib import Path
from threading import Event, Thread

from mt_torch.corpus.lines import read_lines, write_lines
from tests.benchmarks.measure import print_table

POOL = ("europarl", "multi30k", "news", "tatoeba")
SMALL_PAIRS = 40_000
FBK_TIMES = 56  # as many tokens as the pool
STAGE = re.compile(r"(?m)^Making the (.*)\.$")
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
    rows, log = [], bench.folder / "train.log"
    for memory in ("unlimited", "2G"):
        output = fresh(bench.folder / f"pool-{memory}")
        command = bench.command(
            "train", *corpus, "--quality", "fast", "--memory", memory, "--output", output
        )
        with watching_disk(log) as peaks:
            logged = ["sh", "-c", 'exec "$@" 2>&1', "sh", *command]
            usage = bench.time_process(logged, stdout=log, repeats=1)
        size = sum(file.stat().st_size for file in output.iterdir()) / 1e9
        rows.append([memory, *usage, size, is_same(output, bench.folder / "pool-unlimited")])
    print_table("`train` on the pool", ["Memory", "Seconds", "Peak MB", "System GB", "Same"], rows)
    rows = [
        [name, float(time), peaks[name], FBK_TIMES * float(time) / 60, FBK_TIMES * peaks[name]]
        for name, time in re.findall(r"(?m)^  (\D+?) +([\d.]+) s$", log.read_text())
    ]
    header = ["Stage", "Pool, seconds", "Pool, GB of disk", "FBK, minutes", "FBK, GB of disk"]
    print_table("Scaled from the run in 2G", header, rows)


@contextmanager
def watching_disk(log):
    """The most GB that a run has added to its file system, by the stage that its log is in."""
    peaks, finished, before = defaultdict(float), Event(), shutil.disk_usage(log.parent).used
    log.write_text("")

    def watch():
        while not finished.wait(0.1):
            for stage in STAGE.findall(log.read_text())[-1:]:
                peaks[stage] = max(
                    peaks[stage], (shutil.disk_usage(log.parent).used - before) / 1e9
                )

    Thread(target=watch).start()
    try:
        yield peaks
    finally:
        finished.set()


def fresh(path):
    shutil.rmtree(path, ignore_errors=True)
    return path.resolve()


def is_same(one, other):
    """Byte for byte."""
    if one.is_dir():
        return all(is_same(path, other / path.name) for path in one.iterdir())
    return filecmp.cmp(one, other, shallow=False)
