import csv
import json
import os
import shutil
import subprocess
import sys
from dataclasses import replace
from importlib.util import find_spec

import pytest
import sacrebleu

from mt_torch import InputError, Translator
from mt_torch.corpus.lines import read_lines, write_lines
from mt_torch.corpus.phrasebook import read_phrasebook_into_english
from mt_torch.experiment.data import split_disjointly
from mt_torch.experiment.run import Run
from mt_torch.experiment.systems import train
from mt_torch.jobs.steps import seconds_of
from mt_torch.system.folder import read_weights
from tests.experiment.recipes import (
    kinds,
    load,
    results,
    run_toy,
    script_of,
    settings_of,
    steps,
    translations,
)


def toy_splits(language, size=40):
    return split_disjointly(read_phrasebook_into_english(language), {"dev": size, "test": size})


def command(language, out, *arguments):
    script = script_of(language)
    return [sys.executable, script, "--toy", "--out", out, "--accelerator", "cpu", *arguments]


def rows_without_figures(language, found):
    """The paper's rows that a run did not fill."""
    filled = {tuple(name.split("/")[:2]) for name in found}
    tables = settings_of(language).paper.items()
    return {row for title, table in tables for row in table.rows if (title, row) not in filled}


@pytest.fixture(scope="module")
def arabic(tmp_path_factory):
    run_toy("arabic", out := tmp_path_factory.mktemp("arabic"))
    return out


@pytest.fixture(scope="module")
def chinese(tmp_path_factory):
    pytest.importorskip("rjieba")
    run_toy("chinese", out := tmp_path_factory.mktemp("chinese"))
    return out


def test_arabic(arabic, cli):
    found, test = results(arabic), toy_splits("ar")["test"]
    assert not rows_without_figures("arabic", found)
    assert found["Table 1/Arabic segments/vocabulary"] < found["Table 1/Arabic words/vocabulary"]
    words = [sacrebleu.BLEU(tokenize="intl").tokenizer(line).split() for line in test.source]
    assert found["Table 1/Arabic words/test tokens"] == sum(map(len, words))

    lines = cli(
        "translate", arabic / "systems/btec+news", stdin="\n".join(test.source)
    ).splitlines()
    assert lines == read_lines(arabic / "translations/btec+news-test.txt")
    bleu = sacrebleu.corpus_bleu(lines, test.references, lowercase=True).score
    assert found["Table 4/btec+news/test BLEU"] == pytest.approx(bleu) and bleu > 20
    models = {name for name in read_weights(arabic / "systems/btec+news") if name[0] in "TL"}
    assert models - {"LexicalReordering0"} == {"TranslationModel0", "TranslationModel1", "LM0"}

    (logged,) = csv.DictReader(read_lines(arabic / "logs/version_0/metrics.csv"))
    assert {name: float(logged[name]) for name in found} == found
    assert "torch" in json.loads((arabic / "versions.json").read_text())
    assert "distortion_limit: 6" in (arabic / "settings.yaml").read_text()


def test_a_change_redoes_only_what_depends_on_it(arabic, tmp_path):
    out = shutil.copytree(arabic, tmp_path / "moved")
    assert run_toy("arabic", out) == results(arabic) and steps(out) == steps(arabic)
    assert (out / "report.html").read_bytes() == (arabic / "report.html").read_bytes()

    run_toy("arabic", out, "training.lm_order=2")
    redone = kinds(steps(out) - steps(arabic))
    assert {"language-model", "tuned-weights"} <= redone
    assert not redone & {"source-tokens", "source-analysis", "word-alignment", "phrase-table"}
    assert Translator.load(out / "systems/btec", "cpu").model.language_models["LM0"].order == 2


def test_a_rerun_deletes_nothing(arabic, tmp_path):
    def contents(folder):
        files = [*folder.glob("systems/*/*"), *folder.glob("translations/*")]
        return {file.relative_to(folder): file.read_bytes() for file in files if file.is_file()}

    out = shutil.copytree(arabic, tmp_path / "run")
    for name in "systems/btec/notes.txt", "translations/mine.txt", "notes.txt":
        write_lines(out / name, ["mine"])
    with (out / "systems/btec/target.json").open("a") as edited:
        edited.write("\n")
    before = contents(out)
    for _ in range(2):
        run_toy("arabic", out, "second_table=none")
    assert contents(out / "earlier/1") == before and results(out / "earlier/1") == results(arabic)
    assert contents(out / "earlier/2") == contents(out) and (out / "notes.txt").exists()
    assert not [*out.glob("systems/btec+news"), *out.glob("translations/btec+news*")]


def test_the_results_share_no_file_with_the_steps(arabic):
    assert {file.stat().st_nlink for file in arabic.glob("systems/*/*")} == {1}
    assert not any(file.is_symlink() for file in arabic.rglob("*"))


def test_a_failed_run_leaves_no_results_of_an_earlier_one(arabic, tmp_path, monkeypatch):
    def fail(*arguments, **options):
        raise InputError("stop")

    out = shutil.copytree(arabic, tmp_path / "run")
    monkeypatch.setattr("mt_torch.experiment.systems.build_system", fail)
    with pytest.raises(InputError, match="stop"):
        run_toy("arabic", out, "--seed", 1)
    left = {path.name for path in out.iterdir()}
    assert left == {"steps", "earlier", "settings.yaml", "versions.json"}


def test_a_killed_run_resumes_to_the_same_results(arabic, tmp_path):
    with subprocess.Popen(
        command("arabic", tmp_path), stderr=subprocess.PIPE, text=True
    ) as process:
        next(line for line in process.stderr if line.startswith("System btec"))
        process.kill()
    finished = steps(tmp_path)
    assert finished < steps(arabic) and "tuned-weights" in kinds(finished)
    assert not list(tmp_path.glob("re*"))
    records = {name: seconds_of(tmp_path / "steps" / name) for name in finished}

    assert run_toy("arabic", tmp_path) == results(arabic)
    assert translations(tmp_path) == translations(arabic)
    assert all(seconds_of(tmp_path / "steps" / name) == records[name] for name in finished)
    assert not list(tmp_path.glob("steps/.*partial*"))


@pytest.mark.filterwarnings("ignore::DeprecationWarning:(zemberek|antlr4)")
@pytest.mark.skipif(not find_spec("zemberek"), reason="needs the turkish extra")
def test_turkish_from_raw_text_and_from_analyses(tmp_path, cli):
    found = run_toy("turkish", tmp_path / "raw")
    assert not rows_without_figures("turkish", found)
    sweep = {name.rpartition("/")[2]: v for name, v in found.items() if "sweep" in name}
    lattice = Translator.load(tmp_path / "raw/systems/ms11+13+15", "cpu")
    assert sweep[f"{lattice.weights['InputFeature0'][0]:g}"] == max(sweep.values())
    assert lattice.search.distortion_limit == 10

    for name, corpus in toy_splits("tr").items():
        analyses = cli("segment", "--lang", "tr", "--analyse-only", stdin="\n".join(corpus.source))
        write_lines(tmp_path / f"data/{name}.tr", analyses.splitlines())
        write_lines(tmp_path / f"data/{name}.en", corpus.target)
    options = "--data", tmp_path / "data", "training.morphology.analysed=true", "schemes=[]"
    given = run_toy("turkish", tmp_path / "analysed", *options)
    assert given["Table 3/MS11+13+15/test BLEU"] == found["Table 3/MS11+13+15/test BLEU"]


def test_samples_show_the_phrases_of_the_translation(arabic):
    """Arabic under one scheme has a single path, so the source's tokens are known."""
    (file,) = arabic.glob("steps/samples-*/value.json")
    translator, sources = (
        Translator.load(arabic / "systems/btec", "cpu"),
        toy_splits("ar")["test"].source,
    )
    numbers = sorted(
        int(path.stem.rpartition("-")[2]) - 1 for path in arabic.glob("figures/btec-*")
    )
    for number, phrases in zip(numbers, json.loads(file.read_text()), strict=True):
        best = translator.nbest([sources[number]], 1, segmentation=True)
        tokens, words = (
            translator.source.encode([sources[number]])[0].split(),
            best.best()[0].split(),
        )
        spans = best.segmentation.values.tolist()
        expected = [[" ".join(tokens[a:b]), " ".join(words[c:d])] for a, b, c, d in spans]
        assert [phrase[1:] for phrase in phrases] == expected


def test_chinese_without_a_parser(chinese):
    left_out = {"UniBrack", "UniBrack rescored", "LAR", "LAR rescored"}
    assert rows_without_figures("chinese", results(chinese)) == left_out
    assert "UniBrack and LAR are left out" in (chinese / "report.md").read_text("utf-8")

    names = "bound", "bound+dev", "bound+dev+test", "lavender", "independent", "both-aligners"
    systems = {name: Translator.load(chinese / "systems" / name, "cpu") for name in names}
    assert systems["bound"].weights == systems["bound+dev"].weights
    assert systems["bound"].weights == systems["bound+dev+test"].weights
    sizes = {name: len(s.model.tables["TranslationModel0"]) for name, s in systems.items()}
    assert sizes["bound"] < sizes["bound+dev"] < sizes["bound+dev+test"]
    assert sizes["both-aligners"] > max(sizes["lavender"], sizes["independent"])

    voted = (chinese / "translations/vote-test-+dev.txt").read_text("utf-8")
    cleaned = (chinese / "translations/vote-test-+dev-without-unknown-words.txt").read_text("utf-8")
    assert cleaned.isascii() and not voted.isascii()


def test_a_parser_adds_two_systems(chinese, tmp_path):
    spacy = pytest.importorskip("spacy")
    language = spacy.blank("xx")
    language.add_pipe("parser").add_label("dep")
    language.initialize()
    language.to_disk(tmp_path / "parser")
    out = shutil.copytree(chinese, tmp_path / "run")
    found = run_toy("chinese", out, f"training.parser={tmp_path / 'parser'}")
    assert not rows_without_figures("chinese", found)
    assert sum(name.startswith("tuned-weights") for name in steps(out) - steps(chinese)) == 2

    # A parser that is trained again in its folder must not meet its old trees.
    before = steps(out)
    language.get_pipe("parser").add_label("obj")
    language.to_disk(tmp_path / "parser")
    data = load("chinese", "--toy", "--out", out, "--accelerator", "cpu")
    run, settings = Run(data.settings), data.settings
    lar = replace(settings.training, search=settings.btg_search, variant="lar")
    train(run, "LAR", data, replace(lar, parser=str(tmp_path / "parser")))
    redone = kinds(steps(out) - before)
    assert {"source-trees", "tuned-weights"} <= redone
    assert "word-alignment" not in redone


def test_two_processes_share_the_steps_and_equal_one(chinese, tmp_path):
    environment = os.environ | ({"GLOO_SOCKET_IFNAME": "lo"} if sys.platform == "linux" else {})
    arguments = command("chinese", tmp_path, "--devices", "2")
    done = subprocess.run(arguments, capture_output=True, text=True, env=environment, timeout=300)
    assert (done.returncode, done.stdout) == (0, f"{tmp_path / 'report.html'}\n"), done.stderr
    assert results(tmp_path) == results(chinese) and steps(tmp_path) == steps(chinese)
    assert translations(tmp_path) == translations(chinese)
    assert all(f"[{rank}] Making the tuned weights" in done.stderr for rank in (0, 1))


def test_a_recipe_runs_on_the_device(device, tmp_path):
    """Characters serve as words, so that no extra is needed."""
    for name, corpus in toy_splits("zh", 10).items():
        write_lines(tmp_path / f"data/{name}.zh", map(" ".join, corpus.source[:90]))
        write_lines(tmp_path / f"data/{name}.en", (f"{t[:-1]} {t[-1]}" for t in corpus.target[:90]))
    options = ["--data", tmp_path / "data", "training.tokenized=true", "held_out=10"]
    options += ["training.heuristics=grow", "qualities=[]", "--accelerator", device.type]
    found = run_toy("chinese", tmp_path / "run", *options)
    assert found["Table 5/Vote/dev BLEU"] > 10
