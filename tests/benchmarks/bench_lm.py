"""Language models: estimating, loading and scoring, beside KenLM."""

import re
import shlex

from mt_torch import NGramModel
from mt_torch.corpus.lines import read_lines, write_lines
from mt_torch.corpus.tokenized import read_text
from mt_torch.lm.kneser_ney import estimate_kneser_ney
from mt_torch.lm.model import write_scores
from tests.benchmarks.measure import print_table


def run(bench):
    ted = bench.data("reference/ted-moses")
    europarl = _tokenized_europarl(bench)
    write_lines(bench.folder / "ted.txt", read_lines(ted / "train.fr.xz"))
    has_kenlm = all(map(bench.peer, ["lmplz", "build_binary", "query"]))

    rows = [_training(bench, name, has_kenlm) for name in ("ted", "europarl")]
    header = ["Text", "API s", "Command s", "MB", "lmplz + build_binary s", "MB", "Speed-up"]
    print_table("Estimating a 5-gram model, from text to a loadable file", header, rows)

    rows = [
        [path.name, bench.time_call(lambda path=path: NGramModel.load(path, bench.device))]
        for path in (ted / "lm.arpa.gz", bench.folder / "ted.lm", bench.folder / "europarl.lm")
    ]
    print_table("Loading", ["File", "Seconds"], rows)

    cases = [("ted", ted / "tst2010.fr"), ("ted", europarl), ("europarl", europarl)]
    rows = [_scoring(bench, name, text, has_kenlm) for name, text in cases]
    header = ["Model", "Tokens", "Loaded s", "Command s", "MB", "query s", "Speed-up, loaded"]
    print_table(f"Scoring a file; KenLM runs as {bench.threads} processes", header, rows)


def _tokenized_europarl(bench):
    path = bench.folder / "europarl.txt"
    if not path.exists():
        token = re.compile(r"[\w-]+['’]?|\S")
        lines = read_lines(bench.data("data/pool-en-fr/europarl.fr.xz"))
        write_lines(path, (" ".join(token.findall(line.lower())) for line in lines))
    return path


def _training(bench, name, has_kenlm):
    text = bench.folder / f"{name}.txt"
    api = bench.time_call(
        lambda: estimate_kneser_ney(read_text(text).to(bench.device), 5).save(
            text.with_suffix(".lm")
        )
    )
    ours = bench.time_process(bench.command("lm", "train", text, "--output", f"{name}.lm"))
    if not has_kenlm:
        return [name, api, *ours, None, None, None]
    arpa = text.with_suffix(".arpa")
    lmplz = [bench.peer("lmplz"), "-o", 5, "-S", "2G", "-T", bench.folder]
    estimate = bench.time_process(lmplz, stdin=text, stdout=arpa, repeats=1)
    build = bench.time_process([bench.peer("build_binary"), arpa, f"{name}.bin"], repeats=1)
    arpa.unlink()
    seconds, megabytes = estimate.seconds + build.seconds, max(estimate.megabytes, build.megabytes)
    return [name, api, *ours, seconds, megabytes, seconds / ours.seconds]


def _scoring(bench, name, text, has_kenlm):
    model = NGramModel.load(bench.folder / f"{name}.lm", bench.device)
    lines = read_lines(text)
    tokens = len(read_text(text).ids.values) + len(lines)
    loaded = bench.time_call(lambda: write_scores(model, text, bench.folder / "scores"))
    command = bench.time_process(bench.command("lm", "score", f"{name}.lm", text), repeats=1)
    row = [name, f"{tokens:,}", loaded, *command]
    if not has_kenlm:
        return [*row, None, None]
    theirs = _query_seconds(bench, name, lines) - _query_seconds(bench, name, [])
    return [*row, theirs, theirs / loaded]


def _query_seconds(bench, name, lines):
    """`query` has one thread, so each core gets a process and a share of the lines."""
    jobs = []
    for part in range(bench.threads):
        write_lines(bench.folder / f"part{part}", lines[part :: bench.threads])
        query = shlex.join([bench.peer("query"), "-v", "sentence", f"{name}.bin"])
        jobs.append(f"{query} <part{part} >scores{part} &")
    return bench.time_process(["sh", "-c", " ".join([*jobs, "wait"])]).seconds
