"""What each quality of `train` scores and costs, and what each of its models adds.

`$MT_TORCH_JOBS` keeps the runs whose names, such as "fast tatoeba-ar-en", start with an entry.
"""

import shutil
from functools import partial
from itertools import product
from statistics import mean

import sacrebleu

from mt_torch import NBest, Translator
from mt_torch.neural.prefixes import score_lists, search
from mt_torch.system.second_pass import PROPOSALS, PROPOSED
from mt_torch.system.settings import TrainingSettings
from mt_torch.system.training import train_system
from mt_torch.system.tuning import tune_second_pass
from mt_torch.tensors.ragged import offsets_of
from mt_torch.tensors.text import Text
from mt_torch.tune.settings import TuningSettings
from tests.benchmarks.bench_train import CORPORA, read_part
from tests.benchmarks.measure import is_chosen, print_table

SEEDS = {"fast": (0, 1, 2), "standard": (0, 1, 2), "best": (0,)}


def run(bench):
    report(bench, ["fast", "standard"])


def report(bench, qualities):
    runs = [pair for pair in product(qualities, CORPORA) if is_chosen(" ".join(pair))]
    header = ["Quality", "Corpus", "BLEU by seed", "Mean", "Cased", "Neural alone", "Training s"]
    print_table("Test sets", [*header, "MB", "Words/s"], (measure(bench, *pair) for pair in runs))
    columns = {name: dict(ablate(bench, q, name)) for q, name in runs if q == qualities[-1]}
    rows = [
        [part, *(own[part] for own in columns.values())]
        for part in next(iter(columns.values()), ())
    ]
    print_table("Ablations, seed 0", ["Without", *columns], rows)
    if is_chosen("small"):
        rows = (on_200_pairs(bench, name, qualities) for name in CORPORA)
        print_table("200 pairs and no dev set", ["Corpus", *qualities], rows)


def bleu(lines, corpus, lowercase=True):
    return sacrebleu.corpus_bleu(lines, corpus.references, lowercase=lowercase).score


def measure(bench, quality, name):
    """Seed 0 starts from nothing, and the other seeds share its stages."""
    corpus, dev, test = (read_part(bench, name, part) for part in ("train", "dev", "test"))
    work, scores, seconds = bench.folder / f"work-{quality}-{name}", [], []
    for seed in SEEDS[quality]:
        source, target = name.split("-")[1:]
        settings = TrainingSettings.of(
            source_lang=source, target_lang=target, quality=quality, seed=seed
        )
        system = bench.folder / f"{quality}-{name}-{seed}"
        options = {"device": bench.device, "overwrite": True, "work_folder": work}
        seconds.append(
            bench.time_once(partial(train_system, corpus, system, settings, dev, **options))
        )
        translator = Translator.load(system, bench.device)
        lines = translator(test.source)
        scores.append((bleu(lines, test), bleu(lines, test, lowercase=False)))
    shutil.rmtree(work)
    lower, cased = zip(*scores, strict=True)
    alone = (
        f"{bleu(neural_alone(translator, test.source), test):.2f}" if quality == "best" else None
    )
    words = len(" ".join(translator.source.words(test.source)).split())
    return [
        *(quality, name, ", ".join(f"{score:.2f}" for score in lower)),
        *(f"{mean(lower):.2f}", f"{mean(cased):.2f}", alone, seconds[0]),
        sum(file.stat().st_size for file in system.iterdir()) / 1e6,
        words / bench.time_once(lambda: translator(test.source)),
    ]


def neural_alone(translator, lines):
    """Its beam's best by log probability per word. It can write no word that it does not know."""
    network = translator.second_pass.network
    source = Text.from_lines(translator.source.encode(lines)).to(translator.device)
    text, offsets, _ = search(network, source, PROPOSALS)
    ids = network.ids_of(text)
    means = score_lists(network, source, ids, offsets) / (ids.lengths + 1)
    return translator.target.decode(NBest.from_text(text, offsets).ranked_by(means).best(), lines)


def ablate(bench, quality, name):
    """The second pass is tuned again each time, and the search keeps its weights."""
    dev, test = (read_part(bench, name, part) for part in ("dev", "test"))
    translator = Translator.load(bench.folder / f"{quality}-{name}-0", bench.device)
    layout, references = translator.second_pass.layout, [translator.target.encode(dev.target)]
    translator.weights = {feature: [0.0] * width for feature, width in layout.items()}
    size = translator.second_pass.size
    lists = [translator.nbest(part.source, size) for part in (dev, test)]
    yield "The second pass", f"{bleu(translator.replace(second_pass=None)(test.source), test):.2f}"
    for left_out in list(layout) if quality == "standard" else [PROPOSED]:
        free = {feature: width for feature, width in layout.items() if feature != left_out}
        own = [without_proposals(each) if left_out == PROPOSED else each for each in lists]
        weights = tune_second_pass(own[0], free, references, TuningSettings())
        gains = sum(
            own[1][feature] @ own[1].features.new_tensor(w) for feature, w in weights.items()
        )
        lines = translator.finish(own[1].ranked_by(own[1].scores + gains).best(), test.source)
        yield left_out, f"{bleu(lines, test):.2f}"


def without_proposals(nbest):
    rows = (nbest[PROPOSED][:, 0] == 0).nonzero().squeeze(1)
    return nbest.select_rows(rows, offsets_of(nbest.sentence_ids()[rows].bincount()))


def on_200_pairs(bench, name, qualities):
    corpus, test = (read_part(bench, name, part) for part in ("train", "test"))
    corpus = corpus.select(range(0, 200 * (step := len(corpus) // 200), step))
    source, target = name.split("-")[1:]
    options = {"source_lang": source, "target_lang": target, "device": bench.device}
    systems = (Translator.fit(corpus, quality=quality, **options) for quality in qualities)
    return [name, *(f"{bleu(system(test.source), test):.2f}" for system in systems)]
