"""The optimizer beside Moses' `extractor` and `mert` on the same lists, and the list format."""

from functools import partial

import torch
from sacrebleu import corpus_bleu

from mt_torch import NBest
from mt_torch.corpus.lines import read_lines
from mt_torch.corpus.parallel import read_parallel
from mt_torch.metrics.scoring import Bleu
from mt_torch.nbest.features import weight_vector
from mt_torch.nbest.moses_format import format_nbest
from mt_torch.system.moses_import import import_moses
from mt_torch.system.tuning import tune_system
from mt_torch.tune.mert import optimize_weights
from mt_torch.tune.pool import HypothesisPool
from mt_torch.tune.settings import TuningSettings
from tests.benchmarks.measure import print_table

MOSES_START = {
    "LexicalReordering0": [0.3] * 6,
    "Distortion0": [0.3],
    "LM0": [0.5],
    "WordPenalty0": [-1.0],
    "PhrasePenalty0": [0.2],
    "TranslationModel0": [0.2] * 4,
}
COPIES = 12  # of the lists in the large pool


def run(bench):
    path = bench.data("reference/ted-moses/dev2010.nbest.gz")
    reference = bench.data("reference/ted-moses/dev2010.fr")
    nbest = NBest.read(path).to(bench.device)
    start = weight_vector(MOSES_START, nbest.layout, bench.device)
    references = Bleu([read_lines(reference)], "none", device=bench.device)
    pool = HypothesisPool.from_nbest(nbest, references)

    reading = bench.time_call(lambda: NBest.read(path))
    writing = bench.time_call(lambda: format_nbest(nbest))
    statistics = bench.time_call(lambda: HypothesisPool.from_nbest(nbest, references))
    optimizing = bench.time_call(lambda: optimize(pool, start))
    extractor, mert, theirs = run_moses(bench, path, reference, start)
    print_table(
        f"One tuning iteration on {len(pool):,} hypotheses",
        ["Step", "mt_torch", "Moses"],
        [
            ["Read the lists and count BLEU statistics, s", reading + statistics, extractor],
            ["The statistics alone, as in the tuning loop, s", statistics, None],
            ["Optimize, s", optimizing, mert],
            [
                f"BLEU on the lists, from {pool.score(start):.2f}",
                f"{pool.score(optimize(pool, start)):.2f}",
                None if theirs is None else f"{pool.score(theirs):.2f}",
            ],
            ["Hypotheses read per second", len(pool) / reading, None],
            ["Hypotheses formatted per second", len(pool) / writing, None],
        ],
    )
    rows = [grown_pool_row(bench, pool, start, extra) for extra in (0, 11)]
    print_table("Merge and optimize, late in tuning", ["Hypotheses", "Features", "Seconds"], rows)
    header = ["Weights", "Seconds", "Dev BLEU", "tst2010 BLEU", "Test length ratio"]
    print_table("The whole loop", header, tune_from_scratch(bench))


def tune_from_scratch(bench):
    ted = bench.data("reference/ted-moses")
    translator = import_moses(ted / "moses.ini").to(bench.device)
    dev, test = (read_parallel(ted / f"{n}.en", ted / f"{n}.fr") for n in ("dev2010", "tst2010"))

    def row(name, seconds=None):
        dev_bleu, test_bleu = (
            corpus_bleu(translator(part.source), part.references, tokenize="none", force=True)
            for part in (dev, test)
        )
        scores = f"{dev_bleu.score:.2f}", f"{test_bleu.score:.2f}", f"{test_bleu.ratio:.3f}"
        return [name, seconds, *scores]

    yield row("Moses' MERT")
    translator.weights = MOSES_START
    yield row("Untuned")
    for seed in range(3):
        translator.weights = MOSES_START
        tune = partial(tune_system, translator, dev, TuningSettings(seed=seed))
        yield row(f"Seed {seed}", bench.time_once(tune))


def optimize(pool, start):
    is_free = torch.ones_like(start, dtype=torch.bool)
    return optimize_weights(pool, start, start, is_free, TuningSettings(), torch.Generator())


def grown_pool_row(bench, pool, start, extra_features):
    """A synthetic pool: copies of the lists with noise on their features."""
    torch.manual_seed(0)
    features = torch.nn.functional.pad(pool.features, (0, extra_features))
    start = torch.nn.functional.pad(start, (0, extra_features))
    noisy = features.repeat_interleave(COPIES, 0)
    noisy += torch.randn_like(noisy) / 2
    large = HypothesisPool(
        noisy, pool.statistics.repeat_interleave(COPIES, 0), pool.offsets * COPIES, pool.metric
    )
    new = HypothesisPool(features, pool.statistics, pool.offsets, pool.metric)
    seconds = bench.time_call(lambda: optimize(large.merge(new), start))
    return [f"{len(large) + len(new):,}", len(start), seconds]


def run_moses(bench, path, reference, start):
    """Seconds for each program, and the weights found with mert-moses.pl's 20 restarts."""
    extractor, mert = bench.peer("extractor"), bench.peer("mert")
    if not extractor or not mert:
        return None, None, None
    files = ["--scfile", "scores.dat", "--ffile", "features.dat"]
    rows = start.tolist(), [0] * len(start), [1] * len(start)
    (bench.folder / "init.opt").write_text("".join(" ".join(map(str, row)) + "\n" for row in rows))
    extracting = bench.time_process([extractor, "-r", reference, "-n", path, *files], repeats=1)
    options = ["-d", len(start), "-n", 20, "-r", 1, "--threads", bench.threads]
    optimizing = bench.time_process([mert, *options, *files, "--ifile", "init.opt"], repeats=1)
    weights = [float(word) for word in (bench.folder / "weights.txt").read_text().split()]
    return extracting.seconds, optimizing.seconds, start.new_tensor(weights)
