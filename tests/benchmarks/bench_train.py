"""`train --quality fast` from raw text: time and memory beside Moses."""

import os
import re
import shutil
import statistics

import sacrebleu

from mt_torch import Translator
from mt_torch.corpus.parallel import read_parallel
from mt_torch.system.training import train_system
from tests.benchmarks.measure import print_table
from tests.benchmarks.moses_pipeline import time_moses_pipeline

SEEDS = (0, 1, 2)
CORPORA = ("ted-en-fr", "tatoeba-ar-en", "tatoeba-tr-en", "tatoeba-zh-en")


def read_part(bench, name, part):
    if name.startswith("ted"):
        part = {"dev": "dev2010", "test": "tst2010"}.get(part, part)
    return read_parallel(
        *(bench.data(f"data/{name}/{part}.{side}") for side in name.split("-")[1:])
    )


def train(bench, name, settings):
    """A fast system. Stages that do not depend on the seed are shared between runs."""
    settings = settings.updated(quality="fast")
    corpus, dev = (read_part(bench, name, part) for part in ("train", "dev"))
    system, work = bench.folder / name, bench.folder / "work"
    train_system(
        corpus, system, settings, dev, device=bench.device, overwrite=True, work_folder=work
    )
    return Translator.load(system, bench.device)


def score_on_test(bench, name, translator):
    test = read_part(bench, name, "test")
    return sacrebleu.corpus_bleu(translator(test.source), test.references, lowercase=True).score


def summarize(scores):
    return f"{statistics.mean(scores):.2f}", ", ".join(f"{score:.2f}" for score in scores)


def run(bench):
    ted, system = bench.data("data/ted-en-fr"), bench.folder / "timed"
    options = f"--source {ted}/train.en --target {ted}/train.fr --source-lang en --target-lang fr"
    options += f" --dev-source {ted}/dev2010.en --dev-target {ted}/dev2010.fr --output {system}"
    options += " --quality fast"
    bench.time_process(bench.command("demo", "--overwrite"), repeats=1)  # Compiles the kernels.
    shutil.rmtree(system, ignore_errors=True)
    log = bench.folder / "train.log"
    command = ["sh", "-c", 'exec "$@" 2>&1', "sh", *bench.command("train", *options.split())]
    usage = bench.time_process(command, os.devnull, log, repeats=1)
    stages = re.findall(r"^  (\D+?) +([\d.]+) s$", log.read_text(), re.MULTILINE)
    whole = f"whole process, within {usage.megabytes:,.0f} MB"
    ours = {stage: float(seconds) for stage, seconds in stages} | {whole: usage.seconds}
    theirs = time_moses_pipeline(bench, bench.data("reference/ted-moses")) or {}
    theirs[whole] = sum(theirs.values()) or None
    rows = [
        [stage, seconds, theirs.get(stage), theirs.get(stage) and theirs[stage] / seconds]
        for stage, seconds in ours.items()
    ]
    print_table("TED, seconds", ["Stage", "mt-torch train", "Moses", "Times faster"], rows)
