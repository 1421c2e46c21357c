"""The stack decoder on the TED system, beside Moses2. Without that data, on the phrasebook."""

import shutil
import sys
import tempfile
from dataclasses import replace
from functools import partial
from unittest import mock

from mt_torch import Translator
from mt_torch.corpus.lines import read_lines, write_lines
from mt_torch.corpus.phrasebook import read_phrasebook
from mt_torch.decode.settings import DEFAULT_BEAM, ListSettings
from mt_torch.system.moses_import import import_moses
from mt_torch.system.streaming import translate_file
from mt_torch.system.training import train_demo
from tests.benchmarks.critical_path import critical_path
from tests.benchmarks.measure import Missing, print_table
from tests.benchmarks.moses2 import Moses2

BEAMS = (32, 64, 128, DEFAULT_BEAM, 1000, 4000)
POP_LIMITS = (50, 100, 400, 1000, 2000)
SINGLE_SENTENCES = 300

TIME_LOADING = """
import sys, time
from mt_torch import Translator
start = time.perf_counter()
translator = Translator.load(sys.argv[1], sys.argv[2])
loaded = time.perf_counter()
translator.translate(["thank you ."])
print(loaded - start, time.perf_counter() - start)
"""


def run(bench):
    system, moses2 = bench.folder / "system", None
    try:
        reference = bench.data("reference/ted-moses")
    except Missing as reason:
        print(f"Using the phrasebook, since {reason}.")
        train_demo(system, bench.device, overwrite=True)
        source = bench.folder / "phrasebook.en"
        write_lines(source, read_phrasebook().source * 3)
    else:
        source = reference / "tst2010.en"
        shutil.rmtree(system, ignore_errors=True)
        import_moses(reference / "moses.ini").save(system)
        moses2 = Moses2(bench, reference) if Moses2.is_available(bench) else None
    translator = Translator.load(system, bench.device)
    score_against_speed(bench, translator, source, moses2)
    time_jobs(bench, translator, system, source, moses2)
    time_start(bench, system)
    time_growth(bench, translator, source)
    if bench.device.type == "cpu":
        seconds = critical_path(partial(translator.translate, read_lines(source)))
        rows = [(f"`{name}`", value) for name, value in seconds.most_common(2)]
        rows.append(("All kernels", seconds.total()))
        print_table("Critical path", ["Kernel", "ms"], [[n, 1000 * value] for n, value in rows])


def count_words(lines):
    return sum(len(line.split()) for line in lines)


def score_against_speed(bench, translator, source, moses2):
    lines, default = read_lines(source), translator.search
    words, curves = count_words(lines), {"mt_torch, beam": []}
    for beam in BEAMS:
        translator.search = replace(default, beam=beam)
        score = float(translator.nbest(lines, 1).scores.mean())
        seconds = bench.time_call(partial(translate_file, translator, source, bench.folder / "out"))
        curves["mt_torch, beam"].append((beam, words / seconds, score))
    translator.search = default
    if moses2:
        runs = [(limit, *moses2.decode(source, pop_limit=limit)) for limit in POP_LIMITS]
        curves["Moses2, pop limit"] = [(n, words / seconds, score) for n, seconds, score in runs]
    rows = [
        [f"{name} {size}", speed, f"{score:.4f}"]
        for name, points in curves.items()
        for size, speed, score in points
    ]
    print_table("File to file, after loading", ["Search", "Words/s", "Mean model score"], rows)
    plot(curves, bench.folder / "score-against-speed.png")


def plot(curves, path):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(6.4, 4), layout="constrained")
    axes = figure.subplots()
    for name, points in curves.items():
        _, speeds, scores = zip(*points, strict=True)
        axes.plot(speeds, scores, marker="o", label=name)
        for size, speed, score in points:
            axes.annotate(size, (speed, score), xytext=(5, 5), textcoords="offset points")
    axes.set(xscale="log", xlabel="words per second", ylabel="mean model score")
    axes.margins(0.08)
    axes.legend(loc="lower left")
    figure.savefig(path, dpi=110)
    print(f"\nPlotted in {path}")


def time_jobs(bench, translator, system, source, moses2):
    lines, few = read_lines(source), bench.folder / "few.txt"
    write_lines(few, lines[:SINGLE_SENTENCES])
    outputs = bench.folder / "out", ListSettings(100), bench.folder / "lists"
    process = bench.time_process(bench.command("translate", system), stdin=source)
    ours = {
        f"1-best, whole process, within {process.megabytes:,.0f} MB": process.seconds,
        "100-best distinct, after loading": bench.time_call(
            partial(translate_file, translator, source, *outputs)
        ),
        f"{SINGLE_SENTENCES} sentences, one at a time": bench.time_call(
            lambda: [translator.translate([line]) for line in lines[:SINGLE_SENTENCES]]
        ),
    }
    theirs = [None] * len(ours)
    if moses2:
        theirs = [
            bench.time_process(moses2.command(), stdin=source).seconds,
            moses2.decode(source, "-n-best-list", "lists", 100, "distinct")[0],
            moses2.decode(few, threads=1)[0],
        ]
    rows = [
        [job, seconds, peer, peer and peer / seconds]
        for (job, seconds), peer in zip(ours.items(), theirs, strict=True)
    ]
    print_table("Default settings", ["Job", "Seconds", "Moses2", "Times faster"], rows)


def time_start(bench, system):
    report = bench.folder / "loading.txt"
    bench.time_process([sys.executable, "-c", TIME_LOADING, system, bench.device], stdout=report)
    loaded, answered = map(float, report.read_text().split())
    with (
        tempfile.TemporaryDirectory() as empty,
        mock.patch.dict("os.environ", MT_TORCH_CACHE=empty),
    ):
        command = bench.command("translate", system)
        first = bench.time_process(command, stdin=bench.folder / "few.txt", repeats=1)
    rows = [
        ["Translator.load, after the imports", loaded],
        ["The same, and a first sentence", answered],
        ["A first process, which compiles", first.seconds],
    ]
    print_table("Starting", ["Job", "Seconds"], rows)


def time_growth(bench, translator, source):
    lines = read_lines(source)
    words = " ".join(lines).split()
    inputs = {f"one line of {size:,} words": [" ".join(words[:size])] for size in (500, 5000)}
    inputs |= {"the test set": lines, "ten copies of it": lines * 10}
    rows = []
    for name, batch in inputs.items():
        seconds = bench.time_call(partial(translator.translate, batch))
        rows.append([name, seconds, count_words(batch) / seconds])
    print_table("Translator.translate", ["Input", "Seconds", "Words/s"], rows)
