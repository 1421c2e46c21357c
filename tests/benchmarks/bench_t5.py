"""Reranking t5-small's lists, and combining them with a system of ours."""

import shutil
from contextlib import chdir
from pathlib import Path

from mt_torch import Translator
from mt_torch.corpus.lines import read_lines, write_lines
from mt_torch.metrics.report import compare
from mt_torch.metrics.settings import EvaluationSettings
from tests.benchmarks.measure import print_table
from tests.docs.examples import ROOT, blocks_of, run_shell

T5_SENTENCES = 500
OUTPUTS = {
    "first": "t5-small's first hypotheses",
    "reranked": "Reranked",
    "combined": "Combined with our `standard` system",
    "ours.test": "That system alone",
}


def run(bench):
    """Runs the manual's page on TED. The model's lists and `en-fr` are kept in the folder."""
    ted, folder = bench.data("data/ted-en-fr"), bench.folder / "t5"
    folder.mkdir(exist_ok=True)
    with chdir(folder):
        for name, part in ("train", "train"), ("dev", "dev2010"), ("test", "tst2010"):
            for side in "en", "fr":
                lines = read_lines(ted / f"{part}.{side}")
                write_lines(f"{name}.{side}", lines if name == "train" else lines[:T5_SENTENCES])
        if not Path("en-fr").exists():
            options = {"source_lang": "en", "target_lang": "fr", "dev": ("dev.en", "dev.fr")}
            Translator.fit("train.en", "train.fr", device=bench.device, **options).save("en-fr")
        shutil.rmtree("models", ignore_errors=True)
        for block in blocks_of(ROOT / "docs/reranking-neural.md"):
            if block.language == "python" and not Path("t5.test.nbest").exists():
                exec(block.text, {})
            for command, _ in block.commands():
                run_shell(command)
        outputs = [read_lines(f"{name}.fr") for name in OUTPUTS]
        reports = compare(outputs, [read_lines("test.fr")], EvaluationSettings(("bleu", "chrf")))
    rows = [
        [name, *(cell for s in report.values() for cell in (f"{s.value:.2f}", s.p_value))]
        for name, report in zip(OUTPUTS.values(), reports, strict=True)
    ]
    print_table("tst2010", ["tst2010", "BLEU", "p", "chrF", "p"], rows)
