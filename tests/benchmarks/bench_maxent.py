"""The MaxEnt trainer beside scikit-learn, backing off, and the three variants.

The variants need `$MT_TORCH_PARSER`: the name or folder of a Chinese spaCy pipeline.
"""

import os
import time
import warnings
from dataclasses import replace
from functools import partial
from itertools import product

import numpy as np
from scipy.sparse import csr_matrix
from sklearn.linear_model import LogisticRegression

from mt_torch import ReorderingModel
from mt_torch.maxent.examples import ORDERS, AlignedCorpus, extract_block_pairs
from mt_torch.maxent.keyed import KeyedExamples
from mt_torch.maxent.module import train_maxent
from mt_torch.maxent.settings import ExampleSettings, Kind, MaxEntSettings
from mt_torch.maxent.templates import Lexicon
from tests.benchmarks.measure import print_table

# Each solver gets about the loosest stopping rule that brings it within 1e-4 of the optimum.
# Liblinear has a prior on the bias, which scaling weakens. The other solvers are far slower.
SOLVERS = {
    "newton-cg": {"tol": 2e-5},
    "liblinear": {"tol": 5e-4, "intercept_scaling": 5},
    "lbfgs": {"tol": 1e-6, "max_iter": 1000},
}


def run(bench):
    files = prepare(bench)
    corpus = AlignedCorpus.gather(*files, device=bench.device)
    compare_trainers(bench, corpus)
    ted = [bench.data("reference/ted-moses") / f"train.{end}.xz" for end in ("en", "fr", "align")]
    compare_back_off(bench, {"Tatoeba": corpus, "TED": AlignedCorpus.gather(*ted)})
    if pipeline := os.environ.get("MT_TORCH_PARSER"):
        trees = bench.folder / "train.conllu"
        if not trees.exists():
            command = bench.command("parse", pipeline, "--input", files[0], "--output", trees)
            bench.time_process(command, repeats=1)
        compare_variants(bench, AlignedCorpus.gather(*files, trees, bench.device))


def prepare(bench):
    raw = bench.data("data/tatoeba-zh-en")
    files = [bench.folder / f"train.{ending}" for ending in ("zh", "en", "align")]
    commands = [
        ("segment", "--lang", "zh", "--input", raw / "train.zh"),
        ("tokenize", "--lang", "en", "--lowercase", "--input", raw / "train.en"),
        ("align", *files[:2]),
    ]
    for path, command in zip(files, commands, strict=True):
        if not path.exists():
            bench.time_process(bench.command(*command, "--output", path), repeats=1)
    return files


def extract(corpus):
    """Every pair of blocks, with the boundary words as numbered features."""
    source, target, links, _ = corpus
    pairs = extract_block_pairs(source, target, links, ExampleSettings(per_gap=0))
    keys = Lexicon.fit(corpus, None, False, ()).block_pair_keys(corpus, pairs, uses_trees=False)
    return KeyedExamples(keys, pairs.labels, pairs.weights, ORDERS).number()[0]


def compare_trainers(bench, corpus):
    events, models = extract(corpus), []
    ids, offsets = (part.cpu().int().numpy() for part in events.features.columns)
    matrix, labels = csr_matrix((np.ones(len(ids)), ids, offsets)), events.labels.cpu().numpy()

    def objective(weight, bias):
        weight = np.float64(weight).ravel()
        logits = matrix @ weight + float(bias[0])
        return (np.logaddexp(0, logits) - labels * logits).sum() + weight @ weight / 2

    def train():  # On a copy, which has no transpose yet.
        fresh = replace(events, features=replace(events.features))
        models.append(train_maxent(fresh, device=bench.device).cpu())

    ours = bench.time_call(train)
    results = [("mt_torch", ours, objective(models[-1].weight, models[-1].bias))]
    for solver, options in SOLVERS.items():
        peer = LogisticRegression(solver=solver, **options)
        data = matrix if solver == "liblinear" else matrix.astype(np.float32)  # Each at its best.
        seconds = np.median([time_fit(peer, data, labels) for _ in range(bench.repeats)])
        results.append((f"scikit-learn {solver}", seconds, objective(peer.coef_, peer.intercept_)))
    best = LogisticRegression(solver="newton-cg", tol=1e-8).fit(matrix, labels)
    optimum = objective(best.coef_, best.intercept_)
    rows = [[name, s, s / ours, f"{value / optimum - 1:.1e}"] for name, s, value in results]
    rows.append(["extracting the examples", bench.time_call(partial(extract, corpus)), None, None])
    title = f"Trainers: {len(events):,} examples, {matrix.shape[1]:,} features"
    print_table(title, ["Trainer", "Seconds", "Times ours", "Objective over the optimum"], rows)


def time_fit(peer, matrix, labels):
    start = time.perf_counter()
    with warnings.catch_warnings(action="ignore"):
        peer.fit(matrix, labels)
    return time.perf_counter() - start


def compare_back_off(bench, corpora):
    rows = []
    for (name, corpus), back_off in product(corpora.items(), (False, True)):
        start = time.perf_counter()
        model = ReorderingModel.fit(*corpus[:3], device=bench.device, back_off=back_off)
        seconds, report = time.perf_counter() - start, model.held_out["order"]
        count = len(extract_block_pairs(*corpus[:3], model.examples).labels) - report.events
        losses = (f"{loss:.4f}" for loss in (report.baseline_log_loss, report.log_loss))
        rows.append([name, str(back_off), count, *losses, seconds])
    header = ["Corpus", "Backs off", "Examples", "Constant", "Log-loss", "Seconds"]
    print_table("Every twentieth sentence held out", header, rows)


def compare_variants(bench, corpus):
    rows, training = [], MaxEntSettings(held_out=0.1)
    for kind in Kind:
        start = time.perf_counter()
        model = ReorderingModel.fit(
            *corpus[:3],
            device=bench.device,
            kind=kind,
            trees=corpus.trees,
            training=training,
            back_off=False,
        )
        seconds = time.perf_counter() - start
        part, report = list(model.held_out.items())[-1]
        losses = (f"{loss:.4f}" for loss in (report.baseline_log_loss, report.log_loss))
        _, precision, recall = list(report.classes.values())[-1]
        rows.append([kind, part, *losses, f"{precision:.1%}", f"{recall:.1%}", seconds])
    header = ["Kind", "Predicts", "Constant", "Log-loss", "Precision", "Recall", "Seconds"]
    print_table("A tenth of the sentences held out", header, rows)
