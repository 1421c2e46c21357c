"""Tokenizing, detokenizing and recasing, beside plain sacremoses."""

import sys
import time
from pathlib import Path

import sacrebleu
from sacremoses import MosesTokenizer

from mt_torch.corpus.lines import read_lines, write_lines
from mt_torch.preprocess.moses import moses_tokenizer
from mt_torch.preprocess.pipeline import TextPipeline, TextSettings
from mt_torch.preprocess.tokenizer import tokenize
from tests.benchmarks.measure import print_table


def run(bench):
    ted = bench.data("data/ted-en-fr")
    time_commands(bench, ted)
    time_calls(bench, ted)


def time_commands(bench, ted):
    europarl = bench.folder / "europarl.raw.fr"
    if not europarl.exists():
        write_lines(europarl, read_lines(bench.data("data/pool-en-fr/europarl.fr.xz")))
    sacremoses = [Path(sys.executable).with_name("sacremoses"), "-q", "-l", "fr"]
    tokens, rows = bench.folder / "tokens.fr", []
    for name, path in (
        ("TED dev", ted / "dev2010.fr"),
        ("TED", ted / "train.fr"),
        ("Europarl", europarl),
    ):
        for job, source, sink in ("tokenize", path, tokens), ("detokenize", tokens, "text.fr"):
            command = bench.command(job, "--lang", "fr", "--input", source, "--output", sink)
            ours = bench.time_process(command)
            peer = None
            if path != europarl:
                peer_command = [*sacremoses, "-j", bench.threads, job, "-x"]
                peer = bench.time_process(peer_command, stdin=source, repeats=1).seconds
            rows.append([job, name, ours.seconds, ours.megabytes, peer])
    print_table("Commands, French", ["Job", "Text", "Seconds", "MB", "sacremoses, seconds"], rows)


def time_calls(bench, ted):
    lines, dev = read_lines(ted / "train.fr"), read_lines(ted / "dev2010.fr")
    sources, settings = read_lines(ted / "dev2010.en"), TextSettings("fr", side="target")
    pipeline, text = TextPipeline.fit(lines, settings, bench.device)
    tokens = text.lines()

    def unremembered(function):
        return bench.time_call(lambda: (moses_tokenizer("fr").clear(), function()))

    plain, start = MosesTokenizer("fr"), time.perf_counter()
    for line in lines:
        plain.tokenize(line, escape=False)
    seconds = {
        "plain sacremoses": time.perf_counter() - start,
        "tokenize": unremembered(lambda: tokenize(lines, "fr")),
        "fit, with the recaser": unremembered(
            lambda: TextPipeline.fit(lines, settings, bench.device)
        ),
        "recase": bench.time_call(lambda: pipeline.recaser.recase(tokens)),
        "decode": bench.time_call(lambda: pipeline.decode(tokens)),
    }
    rows = [[job, value, len(text.ids.values) / value] for job, value in seconds.items()]
    print_table("Python, TED's French training text", ["Job", "Seconds", "Tokens/s"], rows)
    restored = pipeline.decode(pipeline.encode(dev), sources)
    scores = [sacrebleu.corpus_bleu(restored, [dev], lowercase=lc).score for lc in (True, False)]
    print_table("dev2010.fr encoded and decoded", ["BLEU without case", "With case"], [scores])
