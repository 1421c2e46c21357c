"""The BTG decoder: BLEU of each variant on Chinese, speed beside NiuTrans, and long input.

LAR and UniBrack run if `$MT_TORCH_PARSER` names a Chinese spaCy pipeline.
"""

import os
from dataclasses import replace
from functools import partial

from mt_torch.corpus.lines import read_lines, write_lines
from mt_torch.decode.settings import BTG_BEAM, SearchSettings
from mt_torch.system.settings import TrainingSettings
from mt_torch.tune.settings import TuningSettings
from tests.benchmarks.bench_decode import count_words
from tests.benchmarks.bench_train import SEEDS, read_part, score_on_test, summarize, train
from tests.benchmarks.measure import print_table
from tests.benchmarks.niutrans import time_niutrans

CHINESE = "tatoeba-zh-en"
SEARCH = SearchSettings(BTG_BEAM, decoder="btg")


def run(bench):
    compare_variants(bench)
    time_chinese(bench)
    time_ted(bench)


def compare_variants(bench):
    parser, rows = os.environ.get("MT_TORCH_PARSER"), []
    for variant in ["constant", "bound"] + (["lar", "bracket"] if parser else []):
        copying, dropping = [], []
        for seed in SEEDS:
            settings = TrainingSettings(
                "zh",
                "en",
                search=SEARCH,
                variant=variant,
                parser=parser,
                tuning=TuningSettings(seed=seed),
            )
            translator = train(bench, CHINESE, settings)
            copying.append(score_on_test(bench, CHINESE, translator))
            translator.search = replace(SEARCH, drop_unknown=True)
            dropping.append(score_on_test(bench, CHINESE, translator))
        rows.append([variant, *summarize(copying), summarize(dropping)[0]])
    print_table("Test BLEU", ["Variant", "Mean", "By seed", "Dropping unknown words"], rows)


def time_chinese(bench):
    translator = train(bench, CHINESE, TrainingSettings("zh", "en", search=SEARCH))
    corpus, raw = read_part(bench, CHINESE, "train"), read_part(bench, CHINESE, "test").source
    lines, rows = translator.source.encode(raw), []
    sides = translator.source.encode(corpus.source), translator.target.encode(corpus.target)
    peer = time_niutrans(bench, *sides, lines)
    for beam in (30, BTG_BEAM, 1000):
        seconds = bench.time_call(partial(translator.translate, raw, beam=beam))
        score = f"{translator.nbest(raw, 1, beam=beam).scores.mean():.4f}"
        rows.append([f"beam {beam}", count_words(lines) / seconds, peer and peer / seconds, score])
    if peer:
        rows.append(["NiuTrans, beam 30", count_words(lines) / peer, 1.0, None])
    header = ["Search", "Words/s", "Times NiuTrans", "Mean model score"]
    print_table("Chinese test set, after loading", header, rows)


def time_ted(bench):
    translator = train(bench, "ted-en-fr", TrainingSettings("en", "fr", search=SEARCH))
    source = bench.data("data/ted-en-fr/tst2010.en")
    words, inputs = " ".join(read_lines(source)).split(), {"tst2010": source}
    for size in (500, 5000):
        inputs[f"one line of {size:,} words"] = bench.folder / f"line-{size}"
        write_lines(bench.folder / f"line-{size}", [" ".join(words[:size])])
    rows = [
        [
            name,
            bench.time_call(partial(translator.translate, read_lines(path))),
            *bench.time_process(bench.command("translate", "ted-en-fr"), stdin=path, repeats=1),
        ]
        for name, path in inputs.items()
    ]
    print_table("TED", ["Input", "Seconds after loading", "Whole process", "MB"], rows)
    print(f"\nTest BLEU: {score_on_test(bench, 'ted-en-fr', translator):.2f}")
