"""Stored outputs of KenLM and Moses as the oracle. `README.md` says how they were made."""

from pathlib import Path

import pytest
import torch

from mt_torch import NBest, NGramModel, PhraseTable
from mt_torch.corpus.lines import read_lines
from mt_torch.lm.arpa import read_arpa
from mt_torch.system.moses_import import import_moses
from tests.phrases.tables import by_pair

OUTPUTS = Path(__file__).with_name("outputs")


@pytest.mark.parametrize(("name", "prune"), [("lm", (0,)), ("pruned", (0, 0, 1))])
def test_language_models_equal_kenlms(name, prune, device):
    ours = NGramModel.fit(OUTPUTS / "train.fr", order=3, prune=prune, device=device)
    theirs = read_arpa(OUTPUTS / f"{name}.arpa.gz")
    assert ours.vocabulary.words == theirs.vocabulary.words
    found = ours.table().orders
    torch.testing.assert_close(found, theirs.orders, atol=1e-5, rtol=0, check_device=False)

    expected = list(map(float, read_lines(OUTPUTS / f"{name}.scores")))
    for model in (ours, NGramModel.load(OUTPUTS / f"{name}.arpa.gz", device)):
        scores = model.score(read_lines(OUTPUTS / "test.fr"))
        assert scores.tolist() == pytest.approx(expected, abs=1e-4)


def test_phrase_and_reordering_tables_equal_moses(device):
    corpus = (OUTPUTS / f"train.{part}" for part in ("en", "fr", "align"))
    ours = by_pair(PhraseTable.fit(*corpus, max_length=3, device=device))
    theirs = by_pair(PhraseTable.load(OUTPUTS, device))
    assert ours.keys() == theirs.keys()
    for pair, entry in theirs.items():
        assert ours[pair].scores == pytest.approx(entry.scores, rel=1e-4), pair
        assert ours[pair].reordering == pytest.approx(entry.reordering, rel=1e-4), pair
        assert ours[pair].links == entry.links, pair


def test_unpruned_lists_equal_moses(device):
    translator = import_moses(OUTPUTS / "moses.ini").to(device)
    expected = NBest.read(OUTPUTS / "test.nbest")
    found = translator.nbest(OUTPUTS / "test.en", 12, beam=100_000).to("cpu")
    assert len(found) == len(expected) == 12
    for number in range(len(expected)):
        theirs, ours = (n.select_sentences(torch.tensor([number])) for n in (expected, found))
        size = len(theirs.scores)
        torch.testing.assert_close(ours.scores[:size], theirs.scores, atol=1e-3, rtol=0)
        rows = [ours.tolist()[0].index(string) for string in theirs.tolist()[0]]
        for name in theirs.layout:
            torch.testing.assert_close(ours[name][rows], theirs[name], atol=1e-3, rtol=0)
