"""A trained model as a feature of lists, and the commands that bring it to a system."""

import math
from dataclasses import replace

import pytest
import torch

from mt_torch import InputError, NBest, ReorderingModel, Rescorer, Translator
from mt_torch.corpus.lines import read_lines, write_lines
from mt_torch.maxent.examples import AlignedCorpus
from mt_torch.tensors.ragged import Ragged
from tests.rescore import toy

SOURCES = ["s1 at p2 v0", "", "s3 v1"]
LISTS = [["S1 V0 AT P2", "S1 AT P2 V0", ""], [""], ["V1 S3"]]
LINKS = ["0-0 1-2 2-3 3-1", "0-0 1-1 2-2 3-3", "", "", "0-1 1-0"]


@pytest.fixture(scope="module")
def model(corpus):
    return ReorderingModel.fit(**corpus, device="cpu", back_off=True)


def with_links(links=LINKS):
    nbest = NBest.from_lists(LISTS)
    sources = [SOURCES[number] for number in nbest.sentence_ids()]
    return replace(nbest, alignment=AlignedCorpus.gather(sources, nbest.hypotheses, links).links)


def test_a_lists_links_give_the_loss_that_evaluate_reports(model, device):
    rescorer = Rescorer().add_maxent(model).to(device)
    found = rescorer.score(SOURCES, with_links(), ["MaxEntOrder"])["MaxEntOrder"].cpu()
    assert found[:, 2].tolist() == pytest.approx([3, 3, 0, 0, 1])
    for row, source, target in (0, 0, LISTS[0][0]), (1, 0, LISTS[0][1]), (4, 2, LISTS[2][0]):
        report = model.evaluate([SOURCES[source]], [target], [LINKS[row]])["order"]
        assert -found[row, :2].sum() / found[row, 2] == pytest.approx(report.log_loss, rel=1e-4)
    assert found[0, :2].sum() > -1 > found[1, :2].sum()


def test_phrases_serve_where_a_list_has_no_links(model):
    rows = [[[0, 1, 0, 1], [3, 4, 1, 2], [1, 3, 2, 4]], [[0, 4, 0, 4]], [[0, 4, 0, 0]], [], []]
    spans = Ragged.from_lists(rows)
    nbest = replace(with_links(["", "", "", "", LINKS[4]]), segmentation=spans)
    found = Rescorer().add_maxent(model.cpu()).score(SOURCES, nbest)["MaxEntOrder"]
    pairs = [("s1", "S1", "at p2 v0", "V0 AT P2"), ("at p2", "AT P2", "v0", "V0")]
    straight, inverted, other = model.predict([*pairs, ("s3", "S3", "v1", "V1")]).tolist()
    expected = [[math.log(1 - straight), math.log(inverted), 2], *[[0, 0, 0]] * 3]
    torch.testing.assert_close(found, torch.tensor([*expected, [0, math.log(other), 1]]))
    with pytest.raises(InputError, match="needs word links or phrase spans"):
        Rescorer().add_maxent(model).score(SOURCES, LISTS)


def test_the_rescorer_trains_stores_and_aligns_for_it(device, tmp_path):
    Rescorer.fit(toy.corpus(), toy.SETTINGS, maxent=True, device=device).save(tmp_path / "models")
    rescorer = Rescorer.load(tmp_path / "models", device, ["MaxEntOrder"])
    sources, lists = toy.lists()
    sources.append("the red dog sees the cat .")
    lists.append(["le chien rouge voit le chat .", "le rouge chien voit le chat ."])
    found = rescorer.score(sources, lists, ["MaxEntOrder"])["MaxEntOrder"]
    assert found[-2, :2].sum() > found[-1, :2].sum() + 1
    alone = [rescorer.score([s], [h], ["MaxEntOrder"]) for s, h in zip(sources, lists, strict=True)]
    torch.testing.assert_close(torch.cat([each["MaxEntOrder"] for each in alone]), found)


def test_commands(cli, model, corpus, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model.save("maxent")
    text = ["--source", corpus["source"], "--target", corpus["target"], "--tokenized"]
    text += ["--source-lang", "en", "--target-lang", "fr", "--lm-order", 1]
    text += ["--alignment", corpus["alignment"]]
    cli("train", *text, "--output", "plain")
    cli("add-models", "plain", "--maxent", "maxent", "--output", "added")
    cli("train", *text, "--maxent", "maxent", "--output", "ready")
    cli("train", *text, "--variant", "bound", "--output", "trained")
    assert "MaxEntPhraseOrder0" not in Translator.load("plain").weights
    for name in ("added", "ready", "trained"):
        nbest = Translator.load(name).nbest(SOURCES, 5, alignment=True)
        assert nbest["MaxEntPhraseOrder0"].any() and nbest.best()[0] == LISTS[0][0]

    write_lines("source", SOURCES)
    nbest.write("lists")
    files = "--source", "source", "--nbest", "lists", "--output", "scored"
    cli("rescore", "score", "--maxent", "maxent", *files)
    expected = Rescorer().add_maxent(model.cpu()).score(SOURCES, nbest)["MaxEntOrder"].cpu()
    torch.testing.assert_close(NBest.read("scored")["MaxEntOrder"], expected, atol=1e-4, rtol=1e-4)

    sides = (read_lines(corpus[name]) for name in ("target", "source"))
    ReorderingModel.fit(*sides, ["0-0 1-1"] * 120).save("swapped")
    with pytest.raises(InputError, match="other direction"):
        cli("add-models", "plain", "--maxent", "swapped", "--output", "wrong")
    with pytest.raises(InputError, match="need the btg decoder"):
        cli("train", *text, "--variant", "lar", "--output", "wrong")
