import logging
from dataclasses import replace

import pytest
import torch

from mt_torch import InputError, Translator
from mt_torch.corpus.lines import write_lines
from mt_torch.corpus.parallel import ParallelCorpus
from mt_torch.system.settings import Ingredients
from mt_torch.system.training import train_system
from tests.system.test_training import CORPUS, DEV, LANGUAGES, QUICK, write_corpus

ANIMALS = ParallelCorpus(["zebra", "gnu"] * 9, [["zèbre", "gnou"] * 9])
TREES = ParallelCorpus(["larch", "birch"] * 9, [["mélèze", "bouleau"] * 9])
QUOTES = ParallelCorpus([""] * 300, [["l’eau d’ici"] * 300])


@pytest.fixture(scope="module")
def work(tmp_path_factory):
    return tmp_path_factory.mktemp("work")


@pytest.mark.parametrize(
    ("tables", "lms", "counts"),
    [
        ("either", "log-linear", (2, 5)),
        ("either", "linear", (2, 1)),
        ("linear", "linear", (1, 1)),
        ("concatenate", "concatenate", (1, 1)),
        ("in-domain", "in-domain", (1, 1)),
    ],
)
def test_each_combination_learns_from_the_background(work, tmp_path, tables, lms, counts):
    settings = replace(QUICK, combine_tables=tables, combine_lms=lms)
    background = [ANIMALS, QUOTES, TREES, CORPUS.select(range(30))]
    train_system(CORPUS, tmp_path, settings, DEV, work_folder=work, background=background)
    translator = Translator.load(tmp_path)
    model, uses_background = translator.model, tables != "in-domain"
    assert (len(model.tables), len(model.language_models)) == counts
    expected = ["zèbre", "mélèze"] if uses_background else ["zebra", "larch"]
    assert list(map(str.lower, translator.translate(["zebra", "larch"]))) == expected
    assert translator.target.decode(["l' eau"]) == ["L'eau"]
    knows = [("zèbre" in lm.vocabulary.words) for lm in model.language_models.values()]
    assert sum(knows) == uses_background
    assert sum(map(str.__eq__, translator.translate(CORPUS.source[:40]), CORPUS.target)) >= 25


def test_held_out_pairs_weigh_the_mixture_before_they_rejoin(tmp_path, caplog):
    """A model that had seen them would take nearly all the weight from its equal."""
    equal = ParallelCorpus([""] * len(DEV), [DEV.target])
    with caplog.at_level(logging.INFO):
        train_system(CORPUS, tmp_path, QUICK, background=[equal])
    [message] = [message for message in caplog.messages if "Mixture weights" in message]
    assert 0.5 < float(message.split()[2].rstrip(",")) < 0.95


@pytest.mark.usefixtures("device")
def test_commands_train_with_a_background_and_add_models(cli, tmp_path):
    corpus, dev, animals = (
        write_corpus(tmp_path, name, part)
        for name, part in {"in": CORPUS, "dev": DEV, "animals": ANIMALS}.items()
    )
    write_lines(tmp_path / "text", TREES.target)
    train = ["train", "--source", corpus[0], "--target", corpus[1], *LANGUAGES]
    train += ["--dev-source", dev[0], "--dev-target", dev[1], "--background-source", animals[0]]
    with pytest.raises(InputError, match="one --background-target for each"):
        cli(*train, "--output", tmp_path / "system")
    train += ["--background-target", animals[1], "--background-text", tmp_path / "text"]
    cli(*train, "--combine-tables", "linear", "--output", tmp_path / "system")
    assert cli("translate", tmp_path / "system", stdin="zebra\nlarch\n").lower() == "zèbre\nlarch\n"

    found = cli("fragments", tmp_path / "system", "--source", corpus[0], "--target", corpus[1])
    assert found == found.lower() != ""

    (tmp_path / "table").write_text("larch ||| mélèze ||| 1 1 1 1\n")
    cli("lm", "train", tmp_path / "text", "--output", tmp_path / "lm")
    more = ["--table", tmp_path / "table", "--lm", tmp_path / "lm", "--output", tmp_path / "more"]
    cli("add-models", tmp_path / "system", *more)
    old, new = (Translator.load(tmp_path / name) for name in ("system", "more"))
    assert new.translate(["larch"])[0].lower() == "mélèze"
    assert new.weights["LM0"] == new.weights["LM1"] == [old.weights["LM0"][0] / 2]


def test_ready_lms_can_be_mixed(tmp_path, cli):
    paths = [tmp_path / "one.lm", tmp_path / "two.lm"]
    for path, corpus in zip(paths, (CORPUS, TREES), strict=True):
        cli("lm", "train", "-", "--output", path, stdin="\n".join(corpus.target).lower())
    ready = Ingredients(language_models=paths)
    train_system(CORPUS, tmp_path / "system", replace(QUICK, combine_lms="linear"), DEV, ready)
    [lm] = Translator.load(tmp_path / "system").model.language_models.values()
    assert torch.all(lm.vocabulary.find(["mélèze", "vous"]) >= 0)
    with pytest.raises(InputError, match="ready LMs"):
        train_system(CORPUS, tmp_path / "no", replace(QUICK, combine_lms="in-domain"), DEV, ready)
    with pytest.raises(InputError, match="background corpus 1 has no target words"):
        train_system(CORPUS, tmp_path / "no", QUICK, background=[ParallelCorpus(["a"], [[" "]])])


def test_lines_of_background_text_are_not_counted_as_pairs(tmp_path, caplog):
    untuned = Translator.fit(CORPUS.select(range(9)), source_lang="en", target_lang="fr").weights
    corpus = ParallelCorpus.concatenate([CORPUS, ParallelCorpus([""], [["vide"]])])
    with caplog.at_level(logging.INFO):
        ready = Ingredients(weights=untuned)
        train_system(corpus, tmp_path, QUICK, ready=ready, background=[QUOTES])
    assert f"of {len(corpus)} pairs; skipped 1 with an empty side" in caplog.text
    assert "300 more lines of target text" in caplog.text
