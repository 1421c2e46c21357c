from dataclasses import replace

import pytest
import torch

from mt_torch import InputError, NBest
from mt_torch.nbest.features import named_weights, weight_vector
from mt_torch.tensors.text import Text

LISTS = [["a b", "a", ""], [], ["c", "d e"]]
LAYOUT = {"LM0": 1, "TranslationModel0": 5}


@pytest.fixture
def nbest(device):
    values = torch.arange(10.0).view(5, 2)
    lists = NBest.from_lists(LISTS).to(device)
    return lists.with_feature("A", values[:, 0]).with_feature("B", values)


def test_columns_go_by_name(nbest):
    assert nbest.layout == {"A": 1, "B": 2}
    assert nbest["B"][3].tolist() == [6, 7]
    with pytest.raises(KeyError, match="there are A, B"):
        nbest["C"]
    with pytest.raises(InputError, match="already"):
        nbest.with_feature("A", nbest.scores)
    with pytest.raises(InputError, match="2 rows for 5"):
        nbest.with_feature("C", nbest.scores[:2])


def test_an_empty_list_keeps_its_line(nbest):
    assert nbest.best() == ["a b", "", "c"]
    assert nbest.tolist() == LISTS


def test_selecting_and_joining_move_whole_lists(nbest):
    other = NBest.from_lists([["z"]]).to(nbest.device)
    with pytest.raises(InputError, match="cannot join"):
        NBest.concatenate([nbest, other])
    other = other.with_feature("A", torch.tensor([9.0])).with_feature("B", torch.ones(1, 2))
    chosen = NBest.concatenate([nbest, other]).select_sentences(torch.tensor([3, 2, 1, 2]))
    assert chosen.tolist() == [["z"], ["c", "d e"], [], ["c", "d e"]]
    assert chosen["A"].flatten().tolist() == [9, 6, 8, 6, 8]


def test_ranking_stays_within_each_list(nbest):
    ranked = nbest.ranked_by(torch.tensor([0.0, 1, 1, 5, 7], device=nbest.device))
    assert ranked.tolist() == [["a", "", "a b"], [], ["d e", "c"]]
    assert ranked.scores.tolist() == [1, 1, 0, 7, 5]
    assert ranked["A"].flatten().tolist() == [2, 4, 0, 8, 6]


def test_weights_are_matched_by_name(device):
    weights = {"TranslationModel0": [1, 2, 3, 4, 5], "LM0": [0.1]}
    vector = weight_vector(weights, LAYOUT, device)
    assert vector.tolist() == [0.1, 1, 2, 3, 4, 5]
    assert named_weights(vector, LAYOUT) == weights


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ({"LM0": [1], "TranslationModel0": [1] * 4}, "5 scores but 4 weights"),
        ({"LM0": [1]}, "no weights for TranslationModel0"),
        ({"LM1": [1], "TranslationModel0": [1] * 5}, "weights for LM1"),
        ({"LM0": [float("nan")], "TranslationModel0": [1] * 5}, "finite"),
        ({"LM0": 0.5, "TranslationModel0": [1] * 5}, "a list"),
    ],
)
def test_bad_weights_are_explained(weights, message):
    with pytest.raises(InputError, match=message):
        weight_vector(weights, LAYOUT)


def test_a_slice_keeps_the_source_paths():
    nbest = NBest.from_lists([["a", "b"], ["c"]])
    nbest = replace(nbest, source_paths=Text.from_lines(["x", "y", "z"]))
    assert nbest.slice(1, 2).source_paths.lines() == ["z"]
