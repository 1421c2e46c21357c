"""Selection: its dev perplexity against the random control, mixtures and fragments."""

from mt_torch.corpus.lines import read_lines, write_lines
from mt_torch.corpus.tokenized import read_text
from mt_torch.lm.kneser_ney import estimate_kneser_ney
from mt_torch.lm.mixture import estimate_weights, mix_models
from mt_torch.phrases.table import PhraseTable
from mt_torch.preprocess.pipeline import TextPipeline, TextSettings
from mt_torch.select.linking import Linker
from mt_torch.select.pool import Pool
from mt_torch.select.scoring import rank_pool
from mt_torch.select.selection import DevPerplexity, plot_curves
from mt_torch.select.settings import CURVE_SHARES, Cut, FragmentSettings, RankingSettings
from tests.benchmarks.measure import print_table
from tests.select.spliced import precision_and_recall

CORPORA = "europarl", "tatoeba", "multi30k", "news"


def run(bench):
    prepare(bench)
    curves(bench, "tokens")
    mixture(bench)
    fragments(bench)


def prepare(bench):
    """Tokenized French: `select.NAME` for TED, its dev set and each corpus of the pool."""
    ted, pool = bench.data("data/ted-en-fr"), bench.data("data/pool-en-fr")
    paths = {"ted": ted / "train.fr", "dev": ted / "dev2010.fr"}
    pipeline = TextPipeline(TextSettings("fr", side="target"))
    for name, path in (paths | {name: pool / f"{name}.fr.xz" for name in CORPORA}).items():
        if not _file(bench, name).exists():
            write_lines(_file(bench, name), pipeline.encode(read_lines(path)))


def curves(bench, unit):
    pool, ted = Pool.of_files([_file(bench, name) for name in CORPORA]), _file(bench, "ted")
    judge = DevPerplexity(pool, ted, _file(bench, "dev"), RankingSettings(), bench.device)
    cuts = [Cut(share, unit) for share in CURVE_SHARES]
    points = {
        method: judge.curve(rank_pool(pool, ted, RankingSettings(method), None, bench.device), cuts)
        for method in ("perplexity", "cross-entropy", "random")
    }
    plot_curves(points, _file(bench, f"{unit}.png"))
    rows = [[name, *(f"{p.perplexity:.1f}" for p in curve)] for name, curve in points.items()]
    header = ["Method", *(f"{share:.0%}" for share in CURVE_SHARES)]
    print_table(f"Dev perplexity by the share of {unit}", header, rows)


def mixture(bench):
    texts = [read_text(_file(bench, name)).to(bench.device) for name in ("ted", *CORPORA)]
    models, dev = [estimate_kneser_ney(text, 5) for text in texts], read_text(_file(bench, "dev"))
    weights = estimate_weights(models, dev)
    row = [
        ", ".join(f"{weight:.3f}" for weight in weights),
        bench.time_call(lambda: estimate_weights(models, dev)),
        bench.time_call(lambda: mix_models(models, weights)),
    ]
    print_table("Mixing five 5-gram models", ["Weights", "EM s", "Merging s"], [row])


def fragments(bench):
    ted = bench.data("reference/ted-moses")
    table = PhraseTable.load(ted, bench.device)
    sides = read_lines(ted / "tst2010.en"), read_lines(ted / "tst2010.fr")
    rows = [
        [size, *precision_and_recall(Linker(table), *sides, FragmentSettings(), size)]
        for size in (1, 100)
    ]
    header = ["Sentences per text", "Precision", "Recall"]
    print_table("Fragments of tst2010 with clauses spliced in", header, rows)


def _file(bench, name):
    return bench.folder / f"select.{name}"
