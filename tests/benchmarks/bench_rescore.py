"""Rescoring Moses' TED lists, and the LM features beside the `kenlm` module."""

import json
import subprocess
from functools import partial

from mt_torch import NBest, Rescorer
from mt_torch.corpus.lines import read_blocks, read_lines, write_lines
from mt_torch.corpus.parallel import read_parallel
from mt_torch.rescore.features import FEATURES
from mt_torch.rescore.language_models import ClassLMs
from mt_torch.rescore.settings import RescorerSettings
from mt_torch.rescore.streaming import score_file
from tests.benchmarks.measure import print_table

PAPER = [name for name in FEATURES if name not in ("BilingualLM", "MaxEntOrder", "Length")]

# Scores its share of the hypotheses once all processes have loaded, and prints the seconds.
KENLM = """
import json, sys, time, kenlm
part, parts, with_classes = map(int, sys.argv[1:])
lines = open("hypotheses", encoding="utf-8").read().split("\\n")[:-1][part::parts]
words, by_class = kenlm.Model("words.bin"), kenlm.Model("classes.bin")
classes = json.load(open("classes.json"))
print(flush=True), input()
times = []
for _ in range(3):
    start = time.perf_counter()
    scores = list(map(words.score, lines))
    if with_classes:
        scores = [by_class.score(" ".join([classes.get(w, "0") for w in s.split()])) for s in lines]
    times.append(time.perf_counter() - start)
print(sorted(times)[1])
"""


def run(bench):
    ted = bench.data("reference/ted-moses")
    corpus = ["--source", ted / "train.en.xz", "--target", ted / "train.fr.xz", "--tokenized"]
    options = ["--source-lang", "en", "--target-lang", "fr", "--output", "models", "--overwrite"]
    training = bench.time_process(bench.command("rescore", "train", *corpus, *options), repeats=1)
    print_table("Training on TED", ["Seconds", "MB"], [training])

    source, lists = ted / "tst2010.en", ted / "tst2010.nbest.gz"
    count = sum(block.data.count(b"\n") for block in read_blocks(lists))
    rows = [
        _command(bench, "The paper's features", source, lists, count, PAPER),
        _command(
            bench, "Ten times the lists", *_repeated(bench, source, lists, 10), 10 * count, PAPER
        ),
        _command(bench, "All features", source, lists, count, [*PAPER, "BilingualLM", "Length"]),
    ]
    rescorer = Rescorer.load(bench.folder / "models", bench.device)
    sentences, nbest = read_lines(source), NBest.read(lists)
    for name, call in (
        (
            "score_file, loaded",
            lambda: score_file(rescorer, source, lists, bench.folder / "out", PAPER),
        ),
        ("Rescorer.score, loaded", lambda: rescorer.score(sentences, nbest, PAPER)),
    ):
        seconds = bench.time_call(call)
        rows.append([name, f"{count:,}", seconds, count / seconds, None])
    print_table("Scoring lists", ["Run", "Hypotheses", "Seconds", "Hypotheses/s", "MB"], rows)
    compare_with_kenlm(bench, ted, sentences, nbest)


def compare_with_kenlm(bench, ted, sentences, nbest):
    """The module takes strings, and is built for orders up to 6."""
    settings = RescorerSettings("en", "fr", tokenized=True, class_lm_order=6, classes=[100])
    corpus = read_parallel(ted / "train.en.xz", ted / "train.fr.xz")
    rescorer, lists = Rescorer.fit(corpus, settings, device=bench.device), nbest.tolist()
    has_kenlm = _export(bench, rescorer, nbest)
    rows = []
    for names in ["WordLM"], ["WordLM", "ClassLM"]:
        theirs = _kenlm_seconds(bench, len(names) - 1) if has_kenlm else None
        for kind, given in ("NBest", nbest), ("strings", lists):
            ours = bench.time_call(partial(rescorer.score, sentences, given, names))
            rows.append([", ".join(names), kind, ours, theirs, theirs and theirs / ours])

    title = f"LM features; kenlm runs as {bench.threads} processes"
    print_table(title, ["Features", "Input", "Seconds", "kenlm s", "Speed-up"], rows)


def _command(bench, name, source, lists, count, features):
    files = ["--source", source, "--nbest", lists, "--output", "out"]
    command = bench.command("rescore", "score", "models", *files, "--features", ",".join(features))
    usage = bench.time_process(command, repeats=1 if count > 10**6 else None)
    (bench.folder / "out").unlink()
    return [name, f"{count:,}", usage.seconds, count / usage.seconds, usage.megabytes]


def _repeated(bench, source, lists, times):
    """The test set so many times over."""
    paths = bench.folder / f"source-{times}", bench.folder / f"lists-{times}.gz"
    if not paths[1].exists():
        sentences, lines = read_lines(source), [line.split(" ", 1) for line in read_lines(lists)]
        write_lines(paths[0], sentences * times)
        shifts = range(0, times * len(sentences), len(sentences))
        write_lines(paths[1], (f"{int(n) + shift} {rest}" for shift in shifts for n, rest in lines))
    return paths


def _export(bench, rescorer, nbest):
    python, build = bench.peer("python"), bench.peer("build_binary")
    if not (python and build) or subprocess.call([python, "-c", "import kenlm"]):
        return False
    by_class = rescorer.model(ClassLMs)
    class_lm = by_class.language_models[0]
    for name, model in ("words", rescorer.language_model), ("classes", class_lm):
        model.save(bench.folder / "lm.arpa")
        bench.time_process([build, "lm.arpa", f"{name}.bin"], repeats=1)
    names = [class_lm.vocabulary.words[number] for number in by_class.classes[0, :-1].tolist()]
    classes = dict(zip(rescorer.vocabularies[1].words, names, strict=True))
    (bench.folder / "classes.json").write_text(json.dumps(classes))
    write_lines(bench.folder / "hypotheses", nbest.hypotheses.lines())
    return True


def _kenlm_seconds(bench, with_classes):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "cwd": bench.folder}
    script = [bench.peer("python"), "-c", KENLM]
    workers = [
        subprocess.Popen([*script, str(part), str(bench.threads), str(with_classes)], **pipes)
        for part in range(bench.threads)
    ]
    for worker in workers:
        worker.stdout.readline()
    for worker in workers:
        worker.stdin.write(b"\n")
        worker.stdin.flush()
    return max(float(worker.communicate()[0]) for worker in workers)
