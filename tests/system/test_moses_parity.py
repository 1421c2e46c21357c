"""Moses' own outputs as the oracle."""

import re
from dataclasses import replace

import pytest
import torch

from mt_torch import NBest
from mt_torch.corpus.lines import read_lines
from mt_torch.system.moses_import import import_moses


@pytest.fixture(scope="module")
def ted(real_data):
    folder = real_data / "reference/ted-moses"
    return import_moses(folder / "moses.ini"), folder


def test_unpruned_lists_equal_moses(ted):
    translator, folder = ted
    expected = NBest.read(folder / "short.nbest")
    found = translator.nbest(read_lines(folder / "short.en"), 12, beam=100_000)
    assert len(found) == len(expected)
    for number in range(len(expected)):
        theirs, ours = (n.select_sentences(torch.tensor([number])) for n in (expected, found))
        size = len(theirs.scores)
        torch.testing.assert_close(ours.scores[:size], theirs.scores, atol=1e-3, rtol=0)
        rows = [ours.tolist()[0].index(string) for string in theirs.tolist()[0]]
        for name in theirs.layout:
            torch.testing.assert_close(ours[name][rows], theirs[name], atol=1e-3, rtol=0)


def test_default_search_reaches_moses2_on_average(ted):
    translator, folder = ted
    theirs = [float(line.split("\t")[0]) for line in read_lines(folder / "tst2010.moses2")]
    ours = translator.nbest(read_lines(folder / "tst2010.en"), 1).scores
    assert ours.mean() >= sum(theirs) / len(theirs)


def test_regression_suite_with_lexicalized_reordering(real_data, tmp_path):
    suite = real_data / "data/moses-regression"
    test = suite / "tests/phrase.lexicalized-reordering"
    configuration = (test / "moses.ini").read_text().replace("${MODEL_PATH}", str(suite / "models"))
    (tmp_path / "moses.ini").write_text(configuration)
    translator = import_moses(tmp_path / "moses.ini")
    translator.search = replace(translator.search, beam=5000)
    found = translator.nbest(read_lines(test / "to-translate.txt"), 1)
    truth = (test / "truth/results.txt").read_text()
    assert found.best() == re.findall(r"TRANSLATION_\d=(.*) ", truth)
    scores = [float(score) for score in re.findall(r"SCORE_\d = (.*)", truth)]
    assert found.scores.tolist() == pytest.approx(scores, abs=2e-3)
