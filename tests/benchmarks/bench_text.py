"""Tokenizing in many scripts, recasing, and systems of unusual text."""

import re
import time
from itertools import permutations

import sacrebleu
from sacremoses import MosesTokenizer

from mt_torch import Translator
from mt_torch.corpus.lines import read_lines
from mt_torch.corpus.parallel import read_parallel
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
    header = ["Source", "Target", "BLEU", "Lines with a space between Japanese letters"]
    print_table("Tatoeba", header, (japanese(bench, *pair) for pair in permutations(["ja", "en"])))
    rows = (spelling(bench, *pair) for pair in (("german", "de"), ("slovene", "sl")))
    print_table("Historical spelling", ["Language", "Word accuracy, %", "Training s"], rows)


def japanese(bench, source, target):
    folder = bench.data("data/tatoeba-ja-en")
    train, dev, test = (
        (folder / f"{part}.{source}", folder / f"{part}.{target}")
        for part in ("train", "dev", "test")
    )
    options = {"source_lang": source, "target_lang": target, "device": bench.device}
    lines = Translator.fit(*train, dev=dev, **options).translate(test[0])
    words = "char" if target == "ja" else "13a"
    bleu = sacrebleu.corpus_bleu(lines, [read_lines(test[1])], lowercase=True, tokenize=words).score
    spaced = sum(bool(re.search("[\u3040-\u9fff] [\u3040-\u9fff]", line)) for line in lines)
    return [source, target, bleu, spaced]


def spelling(bench, name, language):
    folder, start = bench.data("data/historical"), time.perf_counter()
    train, test = (
        read_parallel(folder / f"{name}.{part}.tsv", format="tsv") for part in ("train", "test")
    )
    options = {"source_lang": language, "target_lang": language, "device": bench.device}
    words = folder / f"{name}.modern.txt.xz"
    system = Translator.fit(train, units="characters", background_text=words, **options)
    seconds = time.perf_counter() - start
    right = sum(map(str.__eq__, system.translate(test.source), test.target))
    return [name, f"{100 * right / len(test):.2f}", seconds]
