"""Tokenizing, detokenizing and recasing, beside plain sacremoses."""

import time

import sacrebleu
from sacremoses import MosesTokenizer

from mt_torch.corpus.lines import read_lines
from mt_torch.preprocess.pipeline import TextPipeline, TextSettings
from mt_torch.preprocess.tokenizer import tokenize
from tests.benchmarks.measure import forget_text, print_table


def run(bench):
    ted = bench.data("data/ted-en-fr")
    lines, dev = read_lines(ted / "train.fr"), read_lines(ted / "dev2010.fr")
    sources, settings = read_lines(ted / "dev2010.en"), TextSettings("fr", side="target")
    pipeline, text = TextPipeline.fit(lines, settings, bench.device)
    tokens = text.lines()

    def unremembered(function):
        return bench.time_call(lambda: (forget_text(), function()))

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
        "decode": unremembered(lambda: pipeline.decode(tokens)),
    }
    rows = [[job, value, len(text.ids.values) / value] for job, value in seconds.items()]
    print_table("Python, TED's French training text", ["Job", "Seconds", "Tokens/s"], rows)
    restored = pipeline.decode(pipeline.encode(dev), sources)
    scores = [sacrebleu.corpus_bleu(restored, [dev], lowercase=lc).score for lc in (True, False)]
    print_table("dev2010.fr encoded and decoded", ["BLEU without case", "With case"], [scores])
