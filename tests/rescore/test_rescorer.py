import json
import logging
from dataclasses import replace

import pytest
import torch
from safetensors import safe_open

from mt_torch import InputError, NBest, Rescorer
from mt_torch.corpus.parallel import ParallelCorpus
from mt_torch.kernels.devices import BatchSize
from mt_torch.rescore import batch
from mt_torch.rescore import rescorer as rescorer_module
from mt_torch.rescore.features import FEATURES
from tests.rescore import toy

SOURCES, LISTS = toy.lists()
MODEL3 = "distortions fertilities null_rates nulls reserves "
MODEL3 += "table.pair_words table.probabilities unigrams"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    path = tmp_path_factory.mktemp("rescorer") / "models"
    toy.rescorer().save(path)
    return path


def features(sources, lists, **options):
    return toy.rescorer().score(sources, lists, **options).features


def test_saved_models_score_the_same(folder, device):
    scored = Rescorer.load(folder, device).score(SOURCES, LISTS)
    assert list(scored.layout) == [
        name for name in FEATURES if name not in ("MaxEntOrder", "BackwardLM", "Neural")
    ]
    assert scored.tolist() == LISTS
    assert scored.features.isfinite().all()
    torch.testing.assert_close(scored.features, features(SOURCES, LISTS), atol=1e-3, rtol=1e-4)
    few = Rescorer.load(folder, device, ["ClassLM"])
    assert list(few.models) == ["class-lm"]
    torch.testing.assert_close(few.score(SOURCES, LISTS, ["ClassLM"]).features, scored["ClassLM"])


def test_the_stored_names_are_those_of_format_1(folder):
    def both(names):
        return " ".join(
            f"{side}.{name}" for side in ("direct", "inverse") for name in names.split()
        )

    expected = {
        "association": "pair_words scores",
        "bilingual-lm": "pair_words source_classes target_classes unit_ids",
        "class-lm": "classes",
        "ibm1": both("pair_words probabilities"),
        "ibm3": both(MODEL3),
        "reordering-rules": "by_follower by_word pair_counts pair_words",
        "sentence-form": "lengths openings",
        "word-lm": "",
    }
    assert sorted(json.loads((folder / "rescorer.json").read_text())["models"]) == list(expected)
    for name, keys in expected.items():
        with safe_open(folder / f"{name}.safetensors", "pt") as file:
            assert sorted(file.keys()) == keys.split()


@pytest.mark.parametrize(
    ("module", "limit", "size"), [(rescorer_module, "BATCH_TOKENS", 40), (batch, "WORD_PAIRS", 300)]
)
def test_batches_order_and_threads_change_nothing(monkeypatch, module, limit, size):
    whole = toy.rescorer().score(SOURCES, LISTS)
    monkeypatch.setattr(module, limit, BatchSize(size, size))
    threads = torch.get_num_threads()
    try:
        torch.set_num_threads(2 if threads == 1 else 1)
        backwards = toy.rescorer().score(SOURCES[::-1], LISTS[::-1])
    finally:
        torch.set_num_threads(threads)
    restored = backwards.select_sentences(torch.arange(len(SOURCES)).flip(0))
    torch.testing.assert_close(restored.features, whole.features)


@pytest.mark.parametrize(("sources", "lists"), [([], []), (["dog"], [[]]), ([""], [[""]])])
def test_nothing_to_score(device, sources, lists):
    scored = toy.rescorer(str(device)).score(sources, lists)
    assert scored.layout == toy.rescorer().score(SOURCES, LISTS).layout
    assert scored.features.isfinite().all()


def test_raw_cased_and_subword_text_scores_as_its_tokens():
    source = ["the dog sees the cat ?"]
    expected = features(source, [["alors le chien voit le chat ?", "le chat ."]], tokenized=True)
    raw = features(["The dog sees the cat?"], [["Alors le chien voit le Chat\xa0?", "Le chat."]])
    pieces = [["▁Al ors ▁le ▁chi en ▁voit ▁le ▁chat ?", "▁le ▁chat ."]]
    assert raw.equal(expected)
    assert features(source, pieces, subwords="sentencepiece").equal(expected)


def test_tokens_are_not_tokenized_twice():
    corpus = ParallelCorpus(["Non, monsieur."] * 2, [["I don't, Mr. Li.", "Go home. now"]])
    settings = replace(toy.SETTINGS, source_language="fr", target_language="en")
    lines = ["i don 't , mr. li .", "I don’t, Mr. Li.", "Go home."]
    _, nbest = Rescorer.fit(corpus, settings).encode(["Non."], NBest.from_lists([lines]))
    assert nbest.tolist() == [[lines[0], lines[0], "go home ."]]


def test_unknown_words_are_reported(caplog):
    caplog.set_level(logging.INFO, "mt_torch")
    toy.rescorer().score(["the dog"], [["le chien"]])
    assert caplog.messages[-1].endswith("0.0% of the source tokens, 0.0% of the hypothesis tokens.")
    toy.rescorer().score(["the dog"], [["le chi@@ en", "le"]], tokenized=True)
    assert caplog.records[-1].levelname == "WARNING"
    assert "50.0% of the hypothesis tokens" in caplog.messages[-1]


def test_a_users_feature_is_one_function(folder):
    rescorer = Rescorer.load(folder)
    rescorer.add_feature(
        "Longer", lambda fs, es: [len(e) > len(f) for f, e in zip(fs, es, strict=True)]
    )
    scored = rescorer.score(["Ab", "A"], [["X", "Xyz"], ["Xy"]], ["Longer", "Length"])
    assert scored.features.tolist() == [[0, 1], [1, 1], [1, 1]]
    rescorer.add_feature("Short", lambda fs, es: []).add_feature("Bad", lambda fs, es: [torch.nan])
    for name, cause in ("Short", "0 rows for 1"), ("Bad", "not finite"):
        with pytest.raises(InputError, match=cause):
            rescorer.score(["a"], [["b"]], [name])
    for name in "IBM1", "Longer", "two words":
        with pytest.raises(InputError, match="new name"):
            rescorer.add_feature(name, len)


def test_mistakes_are_explained():
    rescorer = toy.rescorer()
    with pytest.raises(InputError, match="1 sentences, but 2 lists"):
        rescorer.score(["a"], [["b"], ["c"]])
    with pytest.raises(InputError, match="no feature called 'ibm1'; choose from IBM1"):
        rescorer.score(["a"], [["b"]], ["ibm1"])
    with pytest.raises(InputError, match="hypothesis of sentence id 1 has 10,001 tokens"):
        rescorer.score(["a", "a"], [["b"], ["b " * 10_001]])
    with pytest.raises(InputError, match="already have a feature called Length"):
        rescorer.score(["a"], rescorer.score(["a"], [["b"]], ["Length"]), ["Length"])
    with pytest.raises(InputError, match="nothing to train on"):
        Rescorer.fit(ParallelCorpus(["a", ""], [["", "b"]]), toy.SETTINGS)
    with pytest.raises(InputError, match="needs a parallel corpus"):
        Rescorer.fit(None, toy.SETTINGS)


@pytest.mark.parametrize(
    ("text", "cause"),
    [(None, "has no rescorer.json"), ("{", "is not JSON"), ('{"format_version": 99}', "upgrade")],
)
def test_a_damaged_folder_is_refused(tmp_path, text, cause):
    if text is not None:
        (tmp_path / "rescorer.json").write_text(text)
    with pytest.raises(InputError, match=cause):
        Rescorer.load(tmp_path)
