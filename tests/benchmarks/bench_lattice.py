"""Speech lattices from Fisher, beside classic Moses, and dense confusion networks."""

import random
import shutil
import subprocess
import time
from collections import Counter
from functools import partial

from mt_torch import Lattices, Translator
from mt_torch.corpus.lines import read_lines, write_lines
from mt_torch.corpus.parallel import ParallelCorpus
from mt_torch.lattice.batch import Arc
from mt_torch.metrics.recut import without_punctuation
from mt_torch.metrics.report import compare
from mt_torch.metrics.settings import EvaluationSettings
from mt_torch.system.moses_export import export_moses
from mt_torch.system.settings import TrainingSettings
from mt_torch.system.streaming import translate_file
from mt_torch.system.training import train_system
from mt_torch.system.tuning import tune_on_lattices
from tests.benchmarks.measure import print_table

SMALL = 20  # nodes, the longest arc that Moses reads by default
BLEU = EvaluationSettings(("bleu",))


def run(bench):
    data = bench.data("data/fisher-es-en")
    for_text, for_lattices = prepare_systems(bench, data)
    translator = Translator.load(for_lattices, bench.device)
    measure_quality(bench, data, for_text, for_lattices)
    time_small_lattices(bench, data, translator, for_lattices)
    time_dense_networks(bench, data, translator)


def english(path):
    return [without_punctuation(line.lower()) for line in read_lines(path)]


def references(data, part):
    return [english(data / f"{part}.en.{number}") for number in range(4)]


def prepare_systems(bench, data):
    """One system tuned on the recognizer's 1-best, and a copy tuned on its lattices. Made once."""
    for_text, for_lattices = bench.folder / "for-text", bench.folder / "for-lattices"
    if not for_text.exists():
        corpus = ParallelCorpus(read_lines(data / "train.es"), [english(data / "train.en")])
        dev = ParallelCorpus(read_lines(data / "dev.1best.es"), references(data, "dev"))
        train_system(
            corpus,
            for_text,
            TrainingSettings("es", "en", True, quality="fast"),
            dev,
            device=bench.device,
        )
    if not for_lattices.exists():
        translator, start = Translator.load(for_text, bench.device), time.perf_counter()
        lattices = Lattices.read(data / "dev.plf.xz", log_scores=True)
        tune_on_lattices(translator, lattices, references(data, "dev"))
        print(f"\nTuned on {len(lattices):,} lattices in {time.perf_counter() - start:.0f} s.")
        translator.save(for_lattices)
    return for_text, for_lattices


def measure_quality(bench, data, for_text, for_lattices):
    as_lattices = "--input", data / "test.plf.xz", "--input-format", "plf", "--log-scores"
    jobs = {
        "The recognizer's 1-best": (for_text, "--input", data / "test.1best.es"),
        "Lattices, default weight": (for_text, *as_lattices),
        "Lattices, tuned": (for_lattices, *as_lattices),
    }
    usages, outputs, output = [], [], bench.folder / "out"
    for arguments in jobs.values():
        command = bench.command("translate", *arguments)
        usages.append(bench.time_process(command, stdout=output, repeats=1))
        outputs.append(read_lines(output))
    reports = compare(outputs, references(data, "test"), BLEU)
    rows = [
        [name, f"{report['BLEU'].value:.2f}", report["BLEU"].p_value, *usage]
        for name, report, usage in zip(jobs, reports, usages, strict=True)
    ]
    title = f"All {len(outputs[-1]):,} test inputs, whole process"
    print_table(title, ["Input", "BLEU", "p", "Seconds", "MB"], rows)
    seconds = bench.time_call(partial(Lattices.read, data / "test.plf.xz", log_scores=True))
    print(f"\nReading the lattices, with decompression: {seconds:.2f} s")


def time_small_lattices(bench, data, translator, system):
    lattices, source = Lattices.read(data / "test.plf.xz", log_scores=True), bench.folder / "small"
    lattices.write(source)
    chosen = [n for n, length in enumerate(lattices.lengths.tolist()) if 0 < length <= SMALL]
    write_lines(source, map(read_lines(source).__getitem__, chosen))
    output = bench.folder / "out"
    seconds = bench.time_call(
        partial(translate_file, translator, source, output, input_format="plf")
    )
    process = bench.time_process(
        bench.command("translate", system, "--input-format", "plf"), stdin=source
    )
    score = float(translator.nbest(Lattices.read(source), 1).scores.mean())
    runs = {"mt_torch": (seconds, process.seconds, score, read_lines(output))}
    if bench.peer("moses"):
        runs["Moses, stack 50"] = run_moses(bench, translator, source)
    own_references = [[lines[n] for n in chosen] for lines in references(data, "test")]
    rows = []
    for name, (*times, score, lines) in runs.items():
        bleu = compare([lines], own_references, BLEU)[0]["BLEU"].value
        rows.append([name, *times, f"{score:.4f}", f"{bleu:.2f}"])
    header = ["Decoder", "Seconds after loading", "Whole process", "Mean model score", "BLEU"]
    print_table(f"The {len(chosen):,} lattices of 1 to {SMALL} nodes", header, rows)


def run_moses(bench, translator, source):
    """The same model. Decoding is timed from its first translation to its last."""
    folder = bench.folder / "moses"
    shutil.rmtree(folder, ignore_errors=True)
    export_moses(translator, folder)
    options = f"-f moses.ini -inputtype 2 -s 50 -threads {bench.threads} -output-hypo-score"
    start = time.perf_counter()
    with (
        subprocess.Popen(
            [bench.peer("moses"), *options.split(), "-i", source],
            cwd=folder,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            text=True,
        ) as moses,
    ):
        arrivals = [
            (time.perf_counter(), *line.rstrip("\n").split(" ", 1)) for line in moses.stdout
        ]
    times, scores, lines = zip(*arrivals, strict=True)
    mean_score = sum(map(float, scores)) / len(scores)
    return times[-1] - times[0], time.perf_counter() - start, mean_score, lines


def time_dense_networks(bench, data, translator):
    """The most frequent words, which make the most phrases, and an epsilon in every column."""
    counts = Counter(" ".join(read_lines(data / "train.es")).split())
    words, rng = [word for word, _ in counts.most_common(19)] + [""], random.Random(0)
    rows = []
    for columns in (50, 250):
        networks = Lattices.from_arcs(
            [[[Arc(w, -5 * rng.random()) for w in words] for _ in range(columns)]]
        )
        seconds = bench.time_call(partial(translator.translate, networks))
        rows.append([f"{columns} by 20", seconds])
    print_table("Confusion networks, Translator.translate", ["Network", "Seconds"], rows)
