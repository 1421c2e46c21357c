import threading
from dataclasses import replace
from xml.etree import ElementTree

import pytest
import torch
from lightning.fabric import Fabric

from mt_torch import InputError
from mt_torch.corpus.parallel import ParallelCorpus
from mt_torch.experiment.fingerprint import fingerprint
from mt_torch.experiment.run import Run
from mt_torch.experiment.run_folder import claim_folder
from mt_torch.experiment.samples import Phrase, draw_phrases
from mt_torch.experiment.settings import PaperTable, RecipeSettings
from mt_torch.experiment.systems import Output, Scoring
from mt_torch.jobs.steps import Record, Steps


def make_run(out, **settings):
    return Run(
        RecipeSettings(**{"title": "A run", "out": out} | settings), Fabric(accelerator="cpu")
    )


def test_inputs_count_by_content(tmp_path):
    for name, text in ("a", "x"), ("b", "x"), ("c", "y"):
        (tmp_path / name).write_text(text)
    assert fingerprint(tmp_path / "a") == fingerprint(tmp_path / "b")
    corpus = ParallelCorpus(["a", "b"], [["c", "d"]])
    assert fingerprint(Output("one", [], corpus)) == fingerprint(Output("two", [], corpus))
    values = [tmp_path / "a", tmp_path / "c", tmp_path, corpus, replace(corpus, source=["b", "a"])]
    values += [
        ["a", "b"],
        ["ab"],
        ["a\nb", "c"],
        ["a", "b\nc"],
        torch.zeros(2),
        torch.ones(2),
        1,
        "1",
    ]
    assert len({repr(fingerprint(value)) for value in values}) == len(values)
    with pytest.raises(TypeError):
        fingerprint(object())


def test_a_step_is_made_once_by_those_that_reach_it_together(tmp_path):
    made, started, folders = [], threading.Event(), []

    def second():
        started.wait()
        folders.append(Steps(tmp_path).run("step", 1, made.append))

    def make(folder):
        made.append(folder)
        started.set()
        other.join(0.2)

    (other := threading.Thread(target=second)).start()
    folder = Steps(tmp_path).run("step", 1, make)
    other.join()
    assert len(made) == 1 and folders == [folder]


def test_times_outlive_the_run_and_a_shared_stage_counts_once(tmp_path, monkeypatch):
    clock = [0]
    monkeypatch.setattr("mt_torch.jobs.steps.time.perf_counter", lambda: clock[0])

    def take(seconds):
        clock[0] += seconds

    def make(folder):
        Steps(tmp_path / "steps").run("stage", 0, lambda _: take(5))
        take(2)

    assert Record.read(make_run(tmp_path).step("first", 0, make)).seconds == 2
    resumed = make_run(tmp_path)
    for name in "first", "second":
        resumed.step(name, 0, make)
    resumed.report.write()
    expected = "| first | 7.0 | stage 5.0 |\n| second | 2.0 |  |\n| All | 9.0 |  |"
    assert expected in (tmp_path / "report.md").read_text()


def test_a_run_takes_only_a_free_folder_of_its_own(tmp_path):
    (tmp_path / "notes.txt").touch()
    with pytest.raises(InputError, match="is no run folder"), claim_folder(tmp_path, "one"):
        pass
    with (
        claim_folder(tmp_path / "run", "one"),
        pytest.raises(InputError, match="another run is at work"),
        claim_folder(tmp_path / "run", "one"),
    ):
        pass
    with pytest.raises(InputError, match="a run of one"), claim_folder(tmp_path / "run", "two"):
        pass


def test_scores_beside_the_papers(tmp_path):
    paper = PaperTable(("BLEU",), {"cased": ("54.20",), "absent": ("1.0",)})
    run = make_run(tmp_path, paper={"Table 1": paper})
    corpus = ParallelCorpus(["x"] * 9, [["The cat sat on it"] * 9])
    same, lower = (
        Output("", [line] * 9, corpus) for line in (corpus.target[0], "the cat sat on it")
    )
    rows = {"same": {"dev": same}, "lower": {"dev": lower}, "cased": {"dev": lower}}
    scoring = dict.fromkeys(rows, Scoring()) | {"cased": Scoring(lowercase=False)}
    bleu = run.report.scores("Table 1: Case", rows, "same", scoring)["dev"]
    expected = 100 * (4 / 5 * 3 / 4 * 2 / 3 * 1 / 2) ** 0.25
    assert bleu == pytest.approx({"same": 100, "lower": 100, "cased": expected})
    assert run.metrics["Table 1/cased/dev TER"] == pytest.approx(20)
    assert run.metrics["Table 1/lower/dev p"] == 1 > 0.01 > run.metrics["Table 1/cased/dev p"]
    assert "Paper (different data)" in run.report.write().read_text()
    markdown = (tmp_path / "report.md").read_text()
    assert "| 20.00 | 0.001 | 54.20 |\n| absent | – | – | – | – | 1.0 |" in markdown


def test_text_is_never_markup(tmp_path):
    text = '<b>"a" | *b* & $\\c$'
    run = make_run(tmp_path, title=text)
    run.report.text(text)
    run.report.table(text, [text], {text: [text]})
    run.report.line_plot(text, {text: [(0, 1), (1, 2)]}, text)
    html = run.report.write().read_text()
    assert "<b>" not in html and html.count("&lt;b&gt;&quot;a&quot; | *b* &amp; $\\c$") == 9
    assert html.count("src=") == html.count('src="data:image/svg+xml;base64,') == 1
    markdown = (tmp_path / "report.md").read_text()
    assert markdown.count(r'\<b\>"a" \| \*b\* \& \$\\c\$') == 8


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
