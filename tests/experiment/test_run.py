import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace
from xml.etree import ElementTree

import pytest

from mt_torch import InputError
from mt_torch.corpus.parallel import ParallelCorpus
from mt_torch.experiment.figures import Phrase, draw_phrases
from mt_torch.experiment.report import RunReport
from mt_torch.experiment.run import Run
from mt_torch.experiment.settings import PaperTable, RecipeSettings
from mt_torch.experiment.systems import Output, Scoring
from tests.docs.examples import ROOT, blocks_of
from tests.system.test_training import CORPUS, DEV, write_corpus


def make_run(out, **settings):
    usual = {"title": "A run", "training": {"source_lang": "en", "target_lang": "fr"}}
    return Run(RecipeSettings(out=out, accelerator="cpu", **usual | settings))


def written(report):
    """The Markdown and the HTML."""
    with report.run.started():
        report.write()
    return [(report.run.out / f"report.{ending}").read_text("utf-8") for ending in ("md", "html")]


def test_times_outlive_the_run_and_a_step_counts_once(tmp_path, monkeypatch):
    clock = iter([0, 2, 10, 15])
    with monkeypatch.context() as patch:
        patch.setattr("mt_torch.jobs.steps.time", SimpleNamespace(perf_counter=clock.__next__))
        for run, keys in (make_run(tmp_path), "a"), (resumed := make_run(tmp_path), "aab"):
            for key in keys:
                run.run("stage", key, lambda folder: None)
    assert "| stage | 2 | 7.0 |\n| All | 2 | 7.0 |" in written(RunReport(resumed, ""))[0]


def test_a_run_takes_only_a_free_folder_of_its_own(tmp_path):
    def claim(folder, recipe):
        with make_run(folder).claim_folder(recipe):
            pass

    (tmp_path / "notes.txt").touch()
    with pytest.raises(InputError, match="is no run folder"):
        claim(tmp_path, "one")
    with make_run(tmp_path / "run").claim_folder("one"), ThreadPoolExecutor() as pool:
        assert "another job" in str(pool.submit(claim, tmp_path / "run", "one").exception())
    with pytest.raises(InputError, match="a run of one"):
        claim(tmp_path / "run", "two")


def test_scores_beside_the_papers(tmp_path):
    paper = PaperTable(("BLEU",), {"cased": ("54.20",), "absent": ("1.0",)})
    report = RunReport(make_run(tmp_path, paper={"Table 1": paper}), "")
    corpus = ParallelCorpus(["x"] * 9, [["The cat sat on it"] * 9])
    same, lower = (
        Output("", [line] * 9, corpus) for line in (corpus.target[0], "the cat sat on it")
    )
    rows = {"same": {"dev": same}, "lower": {"dev": lower}, "cased": {"dev": lower}}
    scoring = dict.fromkeys(rows, Scoring()) | {"cased": Scoring(lowercase=False)}
    bleu = report.scores("Table 1: Case", rows, "same", scoring)["dev"]
    expected = 100 * (4 / 5 * 3 / 4 * 2 / 3 * 1 / 2) ** 0.25
    assert bleu == pytest.approx({"same": 100, "lower": 100, "cased": expected})
    assert report.metrics["Table 1/cased/dev TER"] == pytest.approx(20)
    assert report.metrics["Table 1/lower/dev p"] == 1 > 0.01 > report.metrics["Table 1/cased/dev p"]
    markdown, html = written(report)
    assert "Paper: BLEU</th>" in html and "from different data" in html
    assert "| 20.00 | 0.001 | 54.20 |\n| absent | – | – | – | – | 1.0 |" in markdown


@pytest.mark.parametrize(
    "text",
    [
        '<b>"a" | *b* &amp; $\\c$ `d` _e_ ~~f~~',
        *("# a #", "- a", "+ a", "1. a", "2) a", "> a", "---", "===", "```", "a\\"),
        *("![a](b)", "[a]: b", "<http://a.b>"),
    ],
)
def test_text_is_never_markup(text, tmp_path):
    report = RunReport(make_run(tmp_path, title=text), text)
    report.table(text, [text], {text: [text]})
    _, html = written(report)
    body = ElementTree.fromstring(f"<body>{html.partition('</style>')[2][:-8]}</body>")
    shown = [element.tag for element in body.iter() if element.text == text]
    assert shown == ["h1", "p", "h2", "th", "td", "td"]


def test_figures_are_within_the_page(tmp_path):
    report = RunReport(make_run(tmp_path), "")
    report.line_plot("Ünïcode (+ $x$): a plot", {"$a": [(0, 1), (1, 2)]}, "x")
    markdown, html = written(report)
    assert html.count("src=") == html.count('src="data:image/svg+xml;base64,') == 1
    assert (tmp_path / markdown.partition("](")[2].partition(")")[0]).is_file()


@pytest.mark.parametrize(
    ("first", "second", "direction"), [("<a>", "b\x01", "ltr"), ("اب", "ت", "rtl")]
)
def test_phrases_are_drawn_in_the_direction_of_writing(first, second, direction):
    svg = ElementTree.fromstring(draw_phrases([Phrase(1, second, "x"), Phrase(0, first, "y")]))
    texts = {text.text.strip(): text for text in svg.findall("{*}text")}
    x = {name: int(text.get("x")) for name, text in texts.items()}
    assert x["x"] < x["y"] and (x[first] < x[second[0]]) == (direction == "ltr")
    assert texts[first].get("direction") == direction and texts["x"].get("direction") == "ltr"
    curves = [path.get("d")[1:].split() for path in svg.findall("{*}path")]
    assert [(int(d[0]), int(d[-2])) for d in curves] == [(x[second[0]], x["x"]), (x[first], x["y"])]


def test_the_manuals_recipe_needs_only_its_own_two_files(tmp_path):
    script, settings = blocks_of(ROOT / "docs/recipes.md")[-2:]
    (tmp_path / "orders.py").write_text(script.text)
    (tmp_path / "orders.yaml").write_text(settings.text)
    for name, corpus in {"train": CORPUS, "dev": DEV, "test": DEV}.items():
        write_corpus(tmp_path / "data", name, corpus)
    options = "--data", "data", "--out", "run", "training.tuning.iterations=1"
    subprocess.run([sys.executable, "orders.py", *options], cwd=tmp_path, check=True)
    report = (tmp_path / "run/report.md").read_text("utf-8")
    assert "| 2-grams |" in report and "p tests the BLEU of “5-grams” against “2-grams”" in report
