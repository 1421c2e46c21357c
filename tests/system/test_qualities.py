"""Systems with a second pass are used like any other, and keep the same guarantees."""

import json
import re

import pytest
import torch

from mt_torch import InputError, Lattices, Translator
from mt_torch.corpus.phrasebook import read_phrasebook
from mt_torch.features import Feature
from mt_torch.nbest.features import weight_vector
from mt_torch.system.moses_export import export_moses
from mt_torch.system.moses_import import import_moses
from mt_torch.system.training import DEMO_SENTENCES

BOOK = read_phrasebook()
OPTIONS = {
    "source_lang": "en",
    "target_lang": "fr",
    "device": "cpu",
    "search": {"beam": 40},
    "tuning": {"iterations": 1, "restarts": 2},
    "network": {"width": 32, "epochs": 6, "batch_words": 300, "learning_rate": 0.03},
}
LINES = [*DEMO_SENTENCES, "", "Zyx"]
PLF = "((('my',0,1),),(('wife',0,1),('room',0,1),),(('is',0,1),),(('here',0,1),),)"


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    root = tmp_path_factory.mktemp("qualities")
    for quality in "standard", "best":
        made = Translator.fit(BOOK, quality=quality, work_folder=root / "work", **OPTIONS)
        made.save(root / quality)
    return root


@pytest.fixture(params=["standard", "best"])
def translator(request, folders):
    return Translator.load(folders / request.param, "cpu")


@pytest.fixture
def eager(folders):
    """It takes a proposal wherever there is one."""
    translator = Translator.load(folders / "best", "cpu")
    translator.weights = {"Proposed0": [1e4]}
    return translator


def test_totals_are_the_weighted_columns_and_the_first_is_the_translation(translator):
    lists = translator.nbest(LINES, 10, alignment=True, segmentation=True)
    assert list(lists.layout) == list(translator.weights)
    weights = weight_vector(translator.weights, lists.layout, lists.device)
    torch.testing.assert_close(lists.features.double() @ weights, lists.scores, atol=1e-3, rtol=0)
    assert (lists.steps() <= 0).all()
    assert all(len(set(lines)) == len(lines) <= 10 for lines in lists)
    translations = translator.translate(LINES)
    assert [*map(str.lower, translator.finish(lists.best(), LINES))] == [
        *map(str.lower, translations)
    ]
    assert [translator.translate([line])[0] for line in LINES] == translations


def test_the_best_quality_trains_on_the_device_and_agrees_with_the_cpu(device):
    corpus, dev = (
        BOOK.select(range(first, len(BOOK), step)) for first, step in ((0, 20), (1, 150))
    )
    options = OPTIONS | {"device": device, "network": {"width": 16, "epochs": 1}}
    translator = Translator.fit(corpus, dev=dev, quality="best", **options)
    inputs = LINES, Lattices.parse(PLF, log_scores=True)
    found = [translator.nbest(each, 1) for each in inputs]
    assert found[0].device == translator.second_pass.network.device == device
    for each, lists in zip(inputs, found, strict=True):
        expected = translator.to("cpu").nbest(each, 1).scores
        torch.testing.assert_close(lists.scores.cpu(), expected, atol=1e-2, rtol=0)


def test_the_second_pass_chooses_among_the_searchs_best(folders):
    translator = Translator.load(folders / "standard", "cpu")
    zeros = {name: [0.0] * width for name, width in translator.second_pass.layout.items()}
    translator.weights = zeros | {"SentenceForm0": [0, 0, 0, 0, 1e4]}  # The last is the length.
    searched = translator.replace(second_pass=None).nbest(LINES, translator.second_pass.size)
    longest = [max(lines, key=lambda line: len(line.split())) for lines in searched]
    assert translator.nbest(LINES, 1).best() == longest != searched.best()


def test_a_class_lm_scores_the_classes_of_the_words(folders):
    translator = Translator.load(folders / "standard", "cpu")
    lists = translator.nbest(LINES[:3], 3)
    (feature,) = (each for each in translator.features if each.name == "ClassLM0")
    names, words = feature.model.vocabulary.words, feature.words.words
    classes = dict(zip(words, (names[n] for n in feature.classes.tolist()), strict=False))
    lines = [" ".join(map(classes.get, line.split())) for line in lists.strings()]
    expected = feature.model.score(lines).double() * torch.tensor(10.0).log()
    torch.testing.assert_close(lists["ClassLM0"][:, 0].double(), expected, atol=1e-3, rtol=0)


def test_the_backward_lm_reads_from_right_to_left(translator):
    lists, second = translator.nbest(LINES[:3], 3), translator.second_pass
    backward = second.models["backward-lm"]
    (lm,), (ids,) = backward.language_models, backward.classes.tolist()
    classes = dict(zip(second.vocabularies[1].words, ids, strict=False))
    rows = [
        [lm.vocabulary.words[classes[word]] for word in line.split()] for line in lists.strings()
    ]
    expected = lm.score([" ".join(reversed(row)) for row in rows]) * torch.tensor(10.0).log()
    assert lists["BackwardLM0"][:, 0].tolist() == pytest.approx(expected.tolist(), abs=1e-3)


def test_a_lattice_scores_each_path_as_its_own_sentence(folders):
    translator = Translator.load(folders / "best", "cpu")
    lists = translator.nbest(Lattices.parse(PLF, log_scores=True), 1000)
    paths, compared = lists.source_paths.lines(), set()
    for path in set(paths):
        own = translator.nbest([path], 1000)
        scores = dict(zip(own.strings(), own["Neural0"][:, 0].tolist(), strict=True))
        for line, taken, score in zip(lists.strings(), paths, lists["Neural0"][:, 0], strict=True):
            if taken == path and line in scores:
                assert float(score) == pytest.approx(scores[line], abs=1e-3)
                compared.add(path)
    assert len(compared) == 2


def test_proposals_come_only_where_they_can_break_no_promise(eager):
    def is_proposed(line):
        return bool(eager.nbest([line], 1)["Proposed0"])

    assert is_proposed("Where is the hotel?")
    assert not is_proposed("Where is the <b>hotel</b>?")
    assert not is_proposed("Where is Xanthippe?")
    for number in "2", "17", "4075":
        for line in eager.nbest([f"I would like {number} tickets."], 100)[0]:
            assert re.findall(r"\d+", line) in ([number], []) and re.search(r"\d|deux|dix", line)
    eager.glossary = {"hotel": "auberge"}
    assert all("auberge" in line for line in eager.nbest(["Where is the hotel?"], 100)[0])


def test_a_users_feature_keeps_its_say(eager):
    class Short(Feature):
        def score_options(self, phrases):
            return phrases.target_lengths

    assert not eager.add_feature(Short()).nbest(LINES, 100)["Proposed0"].any()


def test_a_line_too_long_for_it_keeps_the_searchs_order(folders):
    translator = Translator.load(folders / "best", "cpu")
    lines = ["Where is the hotel? " * 60, "Where is the hotel?"]
    assert translator(lines)[0] == translator.replace(second_pass=None)(lines)[0]
    assert translator.nbest(lines, 1)["Neural0"][:, 0].bool().tolist() == [False, True]


def test_weights_belong_to_one_translator_and_to_its_state(folders):
    translator = Translator.load(folders / "standard", "cpu")
    before, other = translator.weights, translator.replace()
    other.weights = {"Lexicon0": [1, 2]}
    with pytest.raises(InputError, match="Lexicon0"):
        translator.weights = {"LM0": [9], "Lexicon0": [1]}
    assert translator.weights == before
    translator.load_state_dict(other.state_dict())
    assert translator.weights == before | {"Lexicon0": [1, 2]}


def test_tune_covers_both_passes_and_spares_what_is_frozen(folders, cli, tmp_path):
    Translator.load(folders / "standard").save(system := tmp_path / "system")
    before = json.loads((system / "system.json").read_text())["weights"]
    (tmp_path / "en").write_text("\n".join(BOOK.source[:60]))
    (tmp_path / "fr").write_text("\n".join(f"{line} Merci." for line in BOOK.target[:60]))
    files = "--source", tmp_path / "en", "--reference", tmp_path / "fr"
    cli("tune", system, *files, "--iterations", 1, "--freeze", "Lexicon0")
    after = Translator.load(system).weights
    assert after["Lexicon0"] == before["Lexicon0"]
    assert after["BilingualLM0"] != before["BilingualLM0"]


def test_ready_weights_decide_the_quality(folders):
    weights = Translator.load(folders / "standard").weights
    options = OPTIONS | {"work_folder": folders / "work"}
    assert Translator.fit(BOOK, weights=weights, quality="fast", **options).weights == weights
    plain = {name: values for name, values in list(weights.items())[:-4] if "Class" not in name}
    assert Translator.fit(BOOK, weights=plain, **options).second_pass is None


def test_export_names_what_moses_cannot_run(folders, tmp_path, caplog):
    export_moses(Translator.load(folders / "best", "cpu"), tmp_path / "moses")
    assert all(name in caplog.text for name in ("ClassLM1", "BilingualLM0", "Neural0"))
    assert import_moses(tmp_path / "moses" / "moses.ini")(["where is the hotel ?"]) == [
        "où est l' hôtel ?"
    ]
