"""Minimum Bayes risk beside fastchrf, and the BLEU of rescoring and of system combination.

Systems, lists and rescoring models are made if they are not yet in the benchmark's folder.
LAR and UniBrack need `$MT_TORCH_PARSER` to name a Chinese spaCy pipeline.
"""

import json
import os
import subprocess
import time
from itertools import pairwise

import torch

from mt_torch import NBest, Rescorer, Translator
from mt_torch.combine.candidates import drop_unknown
from mt_torch.combine.mbr import rank_by_utility
from mt_torch.combine.settings import CombinationSettings
from mt_torch.combine.tuning import tune_combiner
from mt_torch.corpus.lines import read_lines, write_lines
from mt_torch.corpus.parallel import read_parallel
from mt_torch.metrics.report import compare
from mt_torch.metrics.settings import EvaluationSettings
from mt_torch.rescore.settings import RescorerSettings
from mt_torch.system.settings import TrainingSettings
from mt_torch.tune.reranking import find_oracle, rerank, tune_reranker
from mt_torch.tune.settings import TOKEN_BLEU, RerankingSettings
from tests.benchmarks.bench_btg import CHINESE, SEARCH
from tests.benchmarks.bench_train import read_part, train
from tests.benchmarks.measure import print_table

MBR_SENTENCES = 200
FASTCHRF = """
import json, sys, time, fastchrf
lists = json.load(open(sys.argv[1]))
start = time.perf_counter()
means = [[sum(row) / len(row) for row in matrix] for matrix in fastchrf.pairwise_chrf(lists, lists)]
print(json.dumps([time.perf_counter() - start, [max(row) for row in means]]))
"""


def run(bench):
    time_mbr(bench)
    rescore_ted(bench)
    combine_chinese(bench)


def time_mbr(bench):
    whole = NBest.read(bench.data("reference/ted-moses/tst2010.nbest.gz")).to(bench.device)
    part, rows = whole.slice(0, MBR_SENTENCES), []
    for nbest, metric in (part, "chrf"), (whole, "chrf"), (whole, "bleu"):
        seconds = bench.time_call(lambda n=nbest, m=metric: rank_by_utility(n, m, 0))
        rows.append(
            [f"{len(nbest)} lists, {metric}", f"{int(nbest.sizes.square().sum()):,}", seconds]
        )
    if peer := _fastchrf(bench, part):
        ours = rank_by_utility(part, "chrf", 0).scores[part.offsets[:-1]].cpu()
        difference = (ours - torch.tensor(peer[1], dtype=torch.float64)).abs().max()
        rows.append([f"fastchrf, {len(part)} lists (within {difference:.0e})", rows[0][1], peer[0]])
    print_table("Pairwise MBR on lists in memory", ["Job", "Pairs", "Seconds"], rows)


def _fastchrf(bench, nbest):
    """Its seconds, and each list's highest mean chrF."""
    python = bench.peer("python")
    if (
        not python
        or subprocess.run([python, "-c", "import fastchrf"], capture_output=True).returncode
    ):
        return None
    write_lines(path := bench.folder / "lists.json", [json.dumps(nbest.tolist())])
    environment = os.environ | {"RAYON_NUM_THREADS": str(bench.threads)}
    return json.loads(subprocess.check_output([python, "-c", FASTCHRF, path], env=environment))


def rescore_ted(bench):
    ted, languages = bench.data("reference/ted-moses"), RescorerSettings("en", "fr", tokenized=True)
    models = _rescorer(
        bench, languages, lambda: read_parallel(ted / "train.en.xz", ted / "train.fr.xz")
    )
    dev, test = (
        models.score(read_lines(ted / f"{part}.en"), NBest.read(ted / f"{part}.nbest.gz")).to(
            bench.device
        )
        for part in ("dev2010", "tst2010")
    )
    dev_references, references = ([read_lines(ted / f"{p}.fr")] for p in ("dev2010", "tst2010"))
    outputs = {"Moses' first hypotheses": test.best()}
    outputs["MBR with BLEU, no rescoring"] = rank_by_utility(test, "bleu", tokenizer="none").best()
    for method in "expected-bleu", "mert":
        weights = tune_reranker(dev, dev_references, RerankingSettings(method), TOKEN_BLEU).weights
        outputs[f"Rescored, {method}"] = rerank(test, weights).best()
    outputs["Rescored, by default"] = rerank(
        test, tune_reranker(dev, dev_references).weights
    ).best()
    outputs["Oracle"] = find_oracle(test, references, TOKEN_BLEU).lines
    settings = EvaluationSettings(("bleu",), tokenizer="none")
    scores = [report["BLEU"] for report in compare(list(outputs.values()), references, settings)]
    rows = [
        [name, f"{s.value:.2f}", _gain(scores[0], s)]
        for name, s in zip(outputs, scores, strict=True)
    ]
    print_table("Moses' TED lists, tokenized BLEU", ["Choice", "BLEU", "Gain"], rows)


def combine_chinese(bench):
    dev, test = (read_part(bench, CHINESE, part) for part in ("dev", "test"))
    names = _chinese_systems(bench)
    models = _rescorer(
        bench, RescorerSettings("zh", "en"), lambda: read_part(bench, CHINESE, "train")
    )
    translator = Translator.load(bench.folder / "stack", bench.device)
    references = list(map(translator.target.encode, dev.references))
    outputs, steps, dev_lists, test_lists = {}, [], [], []
    for name in names:
        tuning, lists = (
            models.score(part.source, NBest.read(bench.folder / f"{name}.{label}.nbest.gz")).to(
                bench.device
            )
            for label, part in (("dev", dev), ("test", test))
        )
        weights = tune_reranker(tuning, references, objective=TOKEN_BLEU).weights
        dev_lists.append(rerank(tuning, weights))
        test_lists.append(rerank(lists, weights))
        outputs[name], outputs[f"{name}, rescored"] = lists, test_lists[-1]
        outputs[f"{name}, less unknown words"] = drop_unknown(
            test_lists[-1], models.vocabularies[1]
        )
        steps += pairwise([None, *list(outputs)[-3:]])

    times = [time.perf_counter()]
    settings = CombinationSettings(drop_unknown=True)
    combiner = tune_combiner(
        dev_lists, references, models, dev.source, settings, TOKEN_BLEU
    ).combiner
    times.append(time.perf_counter())
    outputs["Expansion"], outputs["Vote"] = combiner.combine(test_lists, models, test.source)
    times.append(time.perf_counter())
    lines = {name: translator.finish(nbest.best(), test.source) for name, nbest in outputs.items()}
    _print_chain(lines, [*steps, (None, "Expansion"), ("Expansion", "Vote")], test.references)
    given = zip(
        *(drop_unknown(n, models.vocabularies[1]).tolist() for n in test_lists), strict=True
    )
    new = [
        line == reference
        for line, rows, reference in zip(
            outputs["Expansion"].best(), given, translator.target.encode(test.target), strict=True
        )
        if not any(line in row for row in rows)
    ]
    print(
        f"\n{len(new)} of the expansion's choices are in no list; {sum(new)} equal the reference."
    )
    print(
        "Tuning took {:.1f} s, and combining {:.1f} s.".format(*(b - a for a, b in pairwise(times)))
    )


def _print_chain(lines, steps, references):
    settings = EvaluationSettings(("bleu",), lowercase=True)

    def scores(*names):
        return [
            report["BLEU"] for report in compare([lines[n] for n in names], references, settings)
        ]

    against_default, rows = dict(zip(lines, scores(*lines), strict=True)), []
    for before, name in steps:
        score = against_default[name]
        rows.append([name, f"{score.value:.2f}", before and _gain(*scores(before, name))])
        rows[-1] += [_gain(against_default["stack"], score)]
        rows[-1] += [None if name == "Vote" else _gain(*scores(name, "Vote"))]
    header = ["Output", "BLEU", "Gain of the step", "Over stack", "The vote's lead"]
    print_table("Chinese test set, lowercase BLEU on detokenized text", header, rows)


def _gain(before, after):
    return after.p_value and f"{after.value - before.value:+.2f} (p = {after.p_value:.3f})"


def _rescorer(bench, settings, read_corpus):
    folder = bench.folder / f"rescore-{settings.source_language}"
    if not folder.exists():
        Rescorer.fit(read_corpus(), settings, device=bench.device).save(folder)
    return Rescorer.load(folder, bench.device)


def _chinese_systems(bench):
    """The names of the systems whose lists are now in the folder."""
    parser, names = os.environ.get("MT_TORCH_PARSER"), []
    for name in "stack", "bound", "lar", "bracket":
        if not (bench.folder / f"{name}.test.nbest.gz").exists():
            if name in ("lar", "bracket") and not parser:
                continue
            btg = {} if name == "stack" else {"search": SEARCH, "variant": name, "parser": parser}
            translator = train(bench, CHINESE, TrainingSettings("zh", "en", **btg))
            translator.save(bench.folder / name, overwrite=True)
            for part in "dev", "test":
                lists = translator.nbest(
                    read_part(bench, CHINESE, part).source, 100, alignment=True
                )
                lists.write(bench.folder / f"{name}.{part}.nbest.gz")
        names.append(name)
    return names
