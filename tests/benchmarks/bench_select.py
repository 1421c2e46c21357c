"""Selection beside KenLM, its dev perplexity against the random control, mixtures and fragments."""

import shlex
import shutil

import torch

from mt_torch.corpus.lines import read_lines, write_lines
from mt_torch.corpus.tokenized import read_text
from mt_torch.lm.kneser_ney import estimate_kneser_ney
from mt_torch.lm.mixture import estimate_weights, mix_models
from mt_torch.phrases.table import PhraseTable
from mt_torch.preprocess.pipeline import TextPipeline, TextSettings
from mt_torch.select.linking import Linker
from mt_torch.select.pool import Pool, read_scores
from mt_torch.select.scoring import rank_pool
from mt_torch.select.selection import DevPerplexity, plot_curves
from mt_torch.select.settings import CURVE_SHARES, Cut, FragmentSettings, RankingSettings
from tests.benchmarks.measure import print_table
from tests.select.spliced import precision_and_recall

CORPORA = "europarl", "tatoeba", "multi30k", "news"
COPIES = 10


def run(bench):
    prepare(bench)
    speed(bench)
    curves(bench, "tokens")
    mixture(bench)
    fragments(bench)


def prepare(bench):
    """Tokenized French: `select.NAME` for TED, its dev set and each corpus of the pool."""
    ted, pool = bench.data("data/ted-en-fr"), bench.data("data/pool-en-fr")
    paths = {"ted": ted / "train.fr", "dev": ted / "dev2010.fr"}
    pipeline = TextPipeline(TextSettings("fr", side="target"))
    for name, path in (paths | {name: pool / f"{name}.fr.xz" for name in CORPORA}).items():
        if not _file(bench, name).exists():
            write_lines(_file(bench, name), pipeline.encode(read_lines(path)))


def speed(bench):
    text = b"".join(_file(bench, name).read_bytes() for name in CORPORA)
    rows = []
    for copies in (1, COPIES):
        pool, scores = _file(bench, "pool"), _file(bench, "scores")
        pool.write_bytes(text * copies)
        ranking = None

        def score(pool=pool, scores=scores):
            nonlocal ranking
            ranking = rank_pool(
                Pool.of_files([pool]),
                _file(bench, "ted"),
                RankingSettings("perplexity"),
                device=bench.device,
            )
            ranking.write_scores(scores)

        api = bench.time_call(score)
        command = bench.command(
            "select",
            "--in-domain",
            "select.ted",
            "--pool",
            pool,
            "--method",
            "perplexity",
            "--scores",
        )
        ours = bench.time_process(command, stdout=scores)
        row = [f"{int(ranking.lengths.sum()):,}", api, *ours]
        rows.append(row + _kenlm(bench, pool, ranking, ours.seconds))
        pool.unlink()
    header = ["Tokens", "API s", "Command s", "MB", "KenLM s", "of it query", "Speed-up", "Differ"]
    print_table("In-domain text and pool to a file of scores", header, rows)


def _kenlm(bench, pool, ranking, our_seconds):
    """`query` has one thread, so each core gets a process and a part, which is cut beforehand."""
    lmplz, build, query = map(bench.peer, ["lmplz", "build_binary", "query"])
    if not (lmplz and build and query):
        return [None] * 4
    parts = _file(bench, "parts")
    shutil.rmtree(parts, ignore_errors=True)
    parts.mkdir()
    bench.time_process(["split", "-n", f"l/{bench.threads}", pool, f"{parts}/"], repeats=1)
    estimate = f"{shlex.quote(lmplz)} -o 5 -S 1G -T . <select.ted >select.arpa"
    training = bench.time_process(
        ["sh", "-c", f"{estimate} && {shlex.quote(build)} select.arpa select.bin"]
    )
    names = [f"select.parts/{part.name}" for part in sorted(parts.iterdir())]
    jobs = (f"{shlex.quote(query)} -v sentence select.bin <{name} >{name}.out &" for name in names)
    scoring = bench.time_process(["sh", "-c", " ".join([*jobs, "wait"])])
    lines = (line for name in names for line in read_lines(bench.folder / f"{name}.out"))
    totals = torch.tensor([float(line.split()[1]) for line in lines if line.startswith("Total")])
    ours = read_scores(_file(bench, "scores"), len(totals))
    difference = (ours + totals / (ranking.lengths + 1))[ranking.lengths > 0].abs().max()
    shutil.rmtree(parts)
    seconds = training.seconds + scoring.seconds
    return [seconds, scoring.seconds, seconds / our_seconds, float(difference)]


def curves(bench, unit):
    pool, ted = Pool.of_files([_file(bench, name) for name in CORPORA]), _file(bench, "ted")
    judge = DevPerplexity(pool, ted, _file(bench, "dev"), RankingSettings(), bench.device)
    cuts = [Cut(share, unit) for share in CURVE_SHARES]
    points = {
        method: judge.curve(rank_pool(pool, ted, RankingSettings(method), None, bench.device), cuts)
        for method in ("perplexity", "cross-entropy", "random")
    }
    plot_curves(points, _file(bench, f"{unit}.png"))
    rows = [[name, *(f"{p.perplexity:.1f}" for p in curve)] for name, curve in points.items()]
    header = ["Method", *(f"{share:.0%}" for share in CURVE_SHARES)]
    print_table(f"Dev perplexity by the share of {unit}", header, rows)


def mixture(bench):
    texts = [read_text(_file(bench, name)).to(bench.device) for name in ("ted", *CORPORA)]
    models, dev = [estimate_kneser_ney(text, 5) for text in texts], read_text(_file(bench, "dev"))
    weights = estimate_weights(models, dev)
    row = [
        ", ".join(f"{weight:.3f}" for weight in weights),
        bench.time_call(lambda: estimate_weights(models, dev)),
        bench.time_call(lambda: mix_models(models, weights)),
    ]
    print_table("Mixing five 5-gram models", ["Weights", "EM s", "Merging s"], [row])


def fragments(bench):
    ted = bench.data("reference/ted-moses")
    table = PhraseTable.load(ted, bench.device)
    sides = read_lines(ted / "tst2010.en"), read_lines(ted / "tst2010.fr")
    rows = [
        [size, *precision_and_recall(Linker(table), *sides, FragmentSettings(), size)]
        for size in (1, 100)
    ]
    header = ["Sentences per text", "Precision", "Recall"]
    print_table("Fragments of tst2010 with clauses spliced in", header, rows)


def _file(bench, name):
    return bench.folder / f"select.{name}"
