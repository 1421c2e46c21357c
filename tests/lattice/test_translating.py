"""Lattices through whole systems."""

import re

import pytest
import torch

from mt_torch import InputError, Lattices, NBest, Translator
from mt_torch.corpus.lines import read_lines, write_lines
from mt_torch.decode.settings import SearchSettings
from mt_torch.features.model import standard_features
from mt_torch.kernels.devices import BatchSize
from mt_torch.lattice.batch import Arc
from mt_torch.preprocess.pipeline import TextPipeline, TextSettings
from mt_torch.system import inputs
from mt_torch.system.moses_import import import_moses
from tests.decode.toy_models import ToyModel

INPUT = "InputFeature0"
CONFUSION = ("--input-format", "confusion")


@pytest.fixture
def translator(tmp_path):
    """A system for raw text without an arc score feature. It prefers `b` to `a`."""
    toy = ToyModel.random(0)
    entries = {"a": ("x", 0.3), "b": ("y", 1), "'s": ("z", 1), ".": (".", 1)}
    toy.tables = {"TM0": {(word,): [((t,), [p, p])] for word, (t, p) in entries.items()}}
    toy.lms["LM0"].ngrams = {(w,): (-1, 0) for w in [*"wxyz.", "<s>", "</s>", "<unk>"]}
    toy.lms["LM0"].order = 1
    parts = toy.build(tmp_path)
    features = standard_features([*parts.tables.values()], [*parts.language_models.values()])
    target, _ = TextPipeline.fit(["X y z.", "Y x z."], TextSettings("en", side="target"))
    return Translator(features, source=TextPipeline(TextSettings("en")), target=target)


@pytest.fixture
def system(translator, tmp_path):
    translator.save(tmp_path / "system")
    return tmp_path / "system"


def test_one_path_equals_raw_text(translator, device, monkeypatch):
    sentences = ["A b's Zürich.", "", "b *EPS* a|||b", "a’s A\u200b b"]
    lattices = Lattices.parse("\n".join(sentences), "text")
    expected = translator.to(device).translate(sentences)
    assert expected[0] == "X y z Zürich."
    assert translator.translate(lattices) == expected
    monkeypatch.setattr(inputs, "_CHUNK_CHARACTERS", BatchSize(10, 10))
    assert translator.nbest(lattices, 3).tolist() == translator.nbest(sentences, 3).tolist()


def test_words_that_are_tokens_already_stay_whole(translator):
    nbest = translator.nbest(Lattices.parse("A 'S b 's", "text"), 1)
    assert nbest.source_paths.lines() == ["a 's b 's"]


def test_arc_scores_count_in_a_system_for_text(translator):
    networks = Lattices.parse("a 0.9 b 0.1\n\na 0.5 b 0.5\n\n*EPS* 1", "confusion")
    assert translator.translate(networks) == ["X", "Y", ""]
    assert INPUT in translator.nbest(networks, 2).layout
    assert INPUT not in translator.nbest(["a"], 2).layout
    translator.weights = {INPUT: [0.0]}
    assert translator.translate(networks) == ["Y", "Y", ""]


def test_lists_end_with_the_source_path(system, cli, tmp_path):
    network, path = "*EPS* 1\nA 0.9 b 0.1\n*EPS* 1\n||| 1\n", tmp_path / "lists"
    options = *CONFUSION, "--nbest", 9, "--nbest-file", path, "--distortion-limit", 0
    assert cli("translate", system, *options, "--alignment", stdin=network) == "X |||\n"
    fields = [line.split(" ||| ")[-2:] for line in read_lines(path)]
    assert fields == [["0-0 1-1 2-2 3-3", "a | | |"], ["0-0 1-1 2-2 3-3", "b | | |"]]
    assert NBest.read(path)[INPUT].exp().flatten().tolist() == pytest.approx([0.9, 0.1], 1e-4)
    assert cli("translate", system, *options, "--lattice-weight", -1, stdin=network)[0] == "Y"


@pytest.mark.usefixtures("device")
def test_tuning_adds_and_stores_the_weight(system, cli, tmp_path):
    source, reference = tmp_path / "dev.cn", tmp_path / "dev.txt"
    source.write_text(("a 0.55 b 0.45\n" * 2 + "b 0.55 a 0.45\n" * 3 + "\n") * 4)
    write_lines(reference, ["x x y y y"] * 4)
    assert cli("translate", system, *CONFUSION, "--input", source) == "Y y y y y\n" * 4
    cli("tune", system, *CONFUSION, "--source", source, "--reference", reference)
    assert cli("translate", system, *CONFUSION, "--input", source) == "X x y y y\n" * 4
    assert Translator.load(system).weights[INPUT][0] > 0

    write_lines(reference, ["x"] * 3)
    with pytest.raises(InputError, match="4 lattices, but reference 1 has 3 lines"):
        cli("tune", system, *CONFUSION, "--source", source, "--reference", reference)


def test_options_that_do_not_fit_are_refused(translator, system, cli):
    with pytest.raises(InputError, match="--log-scores needs --input-format"):
        cli("translate", system, "--log-scores")
    model = translator.model
    btg = standard_features([*model.tables.values()], [*model.language_models.values()], "btg")
    with pytest.raises(InputError, match="lattices need the stack decoder"):
        Translator(btg, search=SearchSettings(decoder="btg")).translate(
            Lattices.from_arcs([[[Arc("a", -1)]]])
        )


def test_moses_regression_suite(real_data, tmp_path):
    test = real_data / "data/moses-regression/tests/phrase.lattice-distortion"
    (tmp_path / "moses.ini").write_text(
        (test / "moses.ini").read_text().replace("${TEST_PATH}", str(test))
    )
    translator = import_moses(tmp_path / "moses.ini")
    found = translator.nbest(Lattices.read(test / "to-translate.txt"), 10, distinct=False)
    truth = (test / "truth/results.txt").read_text()
    assert found.best() == re.findall(r"TRANSLATION_\d=.* \|\|\| (.*) ", truth)
    scores = [float(score) for score in re.findall(r"SCORE_\d = (.*)", truth)]
    assert found.scores[found.offsets[:-1]].tolist() == pytest.approx(scores, abs=1e-3)
    assert found.source_paths.lines()[int(found.offsets[4])] == "C D E X"

    rows = re.findall(r"TRANSLATION_(\d)_NBEST_\d+=(.*)", truth)
    write_lines(tmp_path / "lists", (f"{number} ||| {rest}" for number, rest in rows))
    expected = NBest.read(tmp_path / "lists")
    # Moses' beam threshold drops the paths through an unknown word.
    kept = [row for row, line in enumerate(found.hypotheses.lines()) if "NOT_FOUND" not in line]
    assert [found.hypotheses.lines()[row] for row in kept] == expected.hypotheses.lines()
    for name in expected.layout:
        torch.testing.assert_close(found[name][kept], expected[name], atol=1e-3, rtol=0)
