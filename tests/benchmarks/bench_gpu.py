"""A GPU beside the CPU: every job, the recipes' toys, and with the data the main jobs at scale."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from importlib.util import find_spec

import torch

from mt_torch import NBest, ReorderingModel, Rescorer
from mt_torch.corpus.lines import read_blocks, read_lines
from mt_torch.corpus.parallel import read_parallel
from mt_torch.decode.settings import BTG_BEAM, SearchSettings
from mt_torch.errors import InputError
from mt_torch.kernels.devices import CPU
from mt_torch.maxent.examples import AlignedCorpus
from mt_torch.rescore.settings import RescorerSettings
from mt_torch.rescore.streaming import score_file
from mt_torch.select.pool import Pool
from mt_torch.select.scoring import rank_pool
from mt_torch.select.settings import RankingSettings
from mt_torch.system.moses_import import import_moses
from mt_torch.system.settings import TrainingSettings
from mt_torch.system.training import train_system
from tests.benchmarks.bench_rescore import PAPER
from tests.benchmarks.bench_train import read_part, train
from tests.benchmarks.job_inputs import LARGE, RAW_CORPUS, RAW_DEV, SMALL, Inputs
from tests.benchmarks.jobs import JOBS
from tests.benchmarks.measure import Missing, print_table
from tests.benchmarks.moses2 import Moses2
from tests.benchmarks.recipe_runs import RECIPES, recipe_command

COPIES = 10
EXTRAS = {"turkish": "zemberek", "chinese": "rjieba"}


def run(bench):
    if bench.device == CPU:
        raise Missing("it needs a GPU")
    print(f"\n{torch.cuda.get_device_name(bench.device)}")
    check_everything(bench)
    rows = (row for jobs in GROUPS for row in compare(bench, jobs))
    print_table("Main jobs", ["Job", "GPU s", "CPU s", "Speed-up", "Moses2 s", "Speed-up"], rows)


def check_everything(bench):
    """It needs no data. The recipes and `best` run side by side, each in a process of its own."""
    rows = (on_both(bench, job) for job in JOBS)
    print_table("Every job on the phrasebook", ["Job", "GPU s", "CPU s"], rows)
    inputs = Inputs(bench.folder, LARGE)
    best = f"train {RAW_CORPUS} {RAW_DEV} --quality best --minutes 0.5 --overwrite --output OUT"
    commands = {
        f"The {name} toy": recipe_command(bench, name, "--toy")
        for name in RECIPES
        if name not in EXTRAS or find_spec(EXTRAS[name])
    } | {"train --quality best": bench.command(*inputs.words(best, bench.folder / "best"))}
    with ThreadPoolExecutor(len(commands)) as pool:
        usages = pool.map(partial(bench.time_process, repeats=1), commands.values())
        rows = ([name, *usage] for name, usage in zip(commands, usages, strict=True))
        print_table("Whole runs on the GPU", ["Run", "Seconds", "MB"], rows)


def on_both(bench, job):
    def seconds(device):
        inputs = Inputs(bench.folder, SMALL, None, device)
        job.run(inputs)
        return bench.time_once(lambda: job.run(inputs))

    try:
        return [job.name, seconds(bench.device), seconds(CPU)]
    except (Missing, InputError) as reason:
        if isinstance(reason, InputError) and "extra" not in str(reason):
            raise
        return [f"{job.name} (skipped: {reason})", None, None]


def compare(bench, jobs):
    on_cpu = replace(bench, device=CPU)
    gpu = {name: bench.time_call(call) for name, call in jobs(bench).items()}
    cpu = {name: on_cpu.time_call(call) for name, call in jobs(on_cpu).items()}
    peer = time_moses2(bench) if jobs is decoding and Moses2.is_available(bench) else {}
    for name, seconds in gpu.items():
        theirs = peer.get(name)
        yield [name, seconds, cpu[name], cpu[name] / seconds, theirs, theirs and theirs / seconds]


def time_moses2(bench):
    ted = bench.data("reference/ted-moses")
    return {"Decoding tst2010": Moses2(bench, ted).decode(ted / "tst2010.en")[0]}


def decoding(bench):
    ted = bench.data("reference/ted-moses")
    translator = import_moses(ted / "moses.ini").to(bench.device)
    lines = read_lines(ted / "tst2010.en")
    return {
        "Decoding tst2010": partial(translator.translate, lines),
        "Ten copies of it": partial(translator.translate, lines * COPIES),
        "Its 100-best lists": partial(translator.nbest, lines, 100),
        "50 of its sentences, one at a time": lambda: [translator([line]) for line in lines[:50]],
    }


def btg_decoding(bench):
    settings = TrainingSettings("zh", "en", search=SearchSettings(BTG_BEAM, decoder="btg"))
    translator = train(bench, "tatoeba-zh-en", settings)
    lines = read_part(bench, "tatoeba-zh-en", "test").source
    return {"BTG decoding of 1,000 Chinese sentences": partial(translator.translate, lines)}


def rescoring(bench):
    ted = bench.data("reference/ted-moses")
    corpus = read_parallel(ted / "train.en.xz", ted / "train.fr.xz")
    rescorer = Rescorer.fit(corpus, RescorerSettings("en", "fr", True), device=bench.device)
    files = ted / "tst2010.en", ted / "tst2010.nbest.gz"
    lists = read_lines(files[0]), NBest.read(files[1])
    return {
        "Rescoring those lists": partial(rescorer.score, *lists, PAPER),
        "From file to file": partial(score_file, rescorer, *files, bench.folder / "lists", PAPER),
    }


def selection(bench):
    blocks = read_blocks(bench.data("data/pool-en-fr/europarl.fr.xz"))
    (bench.folder / "pool").write_bytes(b"".join(block.data for block in blocks) * COPIES)
    texts = Pool.of_files([bench.folder / "pool"]), bench.data("data/ted-en-fr/train.fr")
    return {
        f"Selection by {method}": partial(
            rank_pool, *texts, RankingSettings(method), device=bench.device
        )
        for method in ("perplexity", "cross-entropy")
    }


def maxent(bench):
    files = (bench.data(f"reference/ted-moses/train.{name}.xz") for name in ("en", "fr", "align"))
    corpus = AlignedCorpus.gather(*files, device=bench.device)
    fit = partial(ReorderingModel.fit, *corpus[:3], device=bench.device)
    return {"MaxEnt reordering on TED": fit}


def training(bench):
    corpus, dev = (read_part(bench, "ted-en-fr", part) for part in ("train", "dev"))
    arguments = corpus, bench.folder / "ted", TrainingSettings("en", "fr", quality="fast"), dev
    job = partial(train_system, *arguments, device=bench.device, overwrite=True)
    return {"Training and tuning on TED, from raw text": job}


GROUPS = [decoding, btg_decoding, rescoring, selection, maxent, training]
