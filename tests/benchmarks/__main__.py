"""Runs the `run(bench)` function of each `bench_NAME.py` beside this file."""

import argparse
import os
from importlib import import_module
from pathlib import Path

import torch

from mt_torch.kernels.devices import choose_device
from tests.benchmarks.measure import TABLES, Bench, Missing
from tests.benchmarks.publishing import keep_tables


def main():
    names = sorted(path.stem[len("bench_") :] for path in Path(__file__).parent.glob("bench_*.py"))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"default: all of {', '.join(names)}")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--folder", type=Path, default=Path("runs/bench"))
    options = parser.parse_args()

    torch.set_num_threads(options.threads)
    device = choose_device(options.device)
    for name in options.names or names:
        folder = (options.folder / name).resolve()
        folder.mkdir(parents=True, exist_ok=True)
        print(f"\n## {name} ({device}, {options.threads} threads)", flush=True)
        bench = Bench(device, options.threads, options.repeats, folder)
        try:
            import_module(f"tests.benchmarks.bench_{name}").run(bench)
        except Missing as reason:
            print(f"Skipped: {reason}.")
        if TABLES and os.environ.get("MT_TORCH_DATA") and not os.environ.get("MT_TORCH_JOBS"):
            keep_tables(bench, TABLES)
        TABLES.clear()


if __name__ == "__main__":
    main()
