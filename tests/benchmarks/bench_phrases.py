"""Extracting and scoring phrase pairs beside Moses, and its growth with the corpus."""

import re
import shutil

from mt_torch.align.aligner import Aligner
from mt_torch.align.links import read_links, write_links
from mt_torch.corpus.lines import read_lines, write_lines
from mt_torch.corpus.tokenized import read_text
from mt_torch.phrases.scoring import build_phrase_table
from mt_torch.phrases.settings import PhraseSettings
from mt_torch.phrases.table import NATIVE_TABLE, PhraseTable
from tests.benchmarks.measure import print_table

ENDINGS = ("en", "fr", "align")
EUROPARL_SIZES = (20_000, 75_000, 300_000)
SMOOTHED = PhraseSettings(
    smoothing="modified-kneser-ney", count_features=3, reordering_prior="phrases"
)


def run(bench):
    ted = bench.data("reference/ted-moses")
    for ending in ENDINGS:
        write_lines(bench.folder / f"ted.{ending}", read_lines(ted / f"train.{ending}.xz"))
    time_ted(bench)
    time_europarl(bench)


def files(bench, name):
    return [bench.folder / f"{name}.{ending}" for ending in ENDINGS]


def time_extract(bench, name, *options):
    """One run of the command, which refuses to overwrite its output."""
    shutil.rmtree(bench.folder / "model", ignore_errors=True)
    command = bench.command("extract", *files(bench, name), "--output", "model", *options)
    return bench.time_process(command, repeats=1)


def time_moses(bench):
    """Word tables, extraction, scoring and the reordering table: steps 4 to 7."""
    script = bench.peer("train-model.perl")
    if script is None:
        return None
    shutil.rmtree(bench.folder / "moses", ignore_errors=True)
    (bench.folder / "moses/model").mkdir(parents=True)
    options = (
        f"--first-step 4 --last-step 7 --root-dir moses --corpus {bench.folder}/ted --f en --e fr "
        f"--alignment-file {bench.folder}/ted --alignment align "
        f"--reordering msd-bidirectional-fe --cores {bench.threads} --parallel"
    )
    return bench.time_process([script, *options.split()], repeats=1)


def time_ted(bench):
    *texts, links = files(bench, "ted")
    source, target = (read_text(path).to(bench.device) for path in texts)
    inputs = source, target, [read_links(links, source, target)]
    rows = [
        [name, bench.time_call(lambda chosen=settings: build_phrase_table(*inputs, chosen)), None]
        for name, settings in [("build_phrase_table", PhraseSettings()), ("smoothed", SMOOTHED)]
    ]
    for table_format in ("native", "moses"):
        runs = [time_extract(bench, "ted", "--format", table_format) for _ in range(bench.repeats)]
        rows.append([f"extract --format {table_format}", *sorted(runs)[len(runs) // 2]])
    moses = time_moses(bench)
    if moses:
        rows.append(["Moses, steps 4 to 7", *moses])
    rows = [[*row, moses and moses.seconds / row[1]] for row in rows]
    print_table(f"TED, {len(source):,} pairs", ["Job", "Seconds", "MB", "Times Moses"], rows)


def prepare_europarl(bench):
    """Split at punctuation and align, once: later runs reuse the files."""
    *texts, links = files(bench, "europarl")
    if not links.exists():
        for path in texts:
            lines = read_lines(bench.data(f"data/pool-en-fr/{path.name}.xz"))
            write_lines(path, (" ".join(re.findall(r"\w+|\S", line.lower())) for line in lines))
        source, target = (read_text(path).to(bench.device) for path in texts)
        _, posteriors = Aligner.fit_with_posteriors(source, target)
        write_links(links, posteriors.links("grow-diag-final-and"))
    return [read_lines(path) for path in (*texts, links)]


def time_europarl(bench):
    sides, rows = prepare_europarl(bench), []
    for size in EUROPARL_SIZES:
        for path, lines in zip(files(bench, "part"), sides, strict=True):
            write_lines(path, lines[:size])
        seconds, megabytes = time_extract(bench, "part")
        tokens = sum(len(line.split()) for line in sides[0][:size])
        pairs = len(PhraseTable.load(bench.folder / "model" / NATIVE_TABLE, "cpu"))
        rows.append(
            [f"{size:,}", f"{tokens:,}", f"{pairs:,}", seconds, 1e6 * seconds / tokens, megabytes]
        )
    shutil.rmtree(bench.folder / "model")
    header = ["Sentence pairs", "Source tokens", "Phrase pairs", "Seconds", "µs a token", "MB"]
    print_table("extract on Europarl", header, rows)
