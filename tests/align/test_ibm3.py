from itertools import combinations, product

import pytest
import torch

from mt_torch.rescore.word_translation import IBM3
from mt_torch.tensors.text import Text
from tests.align.model3 import log_probability
from tests.rescore import toy


@pytest.fixture
def model(device):
    return toy.rescorer(str(device)).model(IBM3).direct


def align(model, sources, targets):
    sides = (sources, model.table.given), (targets, model.table.predicted)
    ids = (Text.from_lines(lines).ids_in(words).to(model.nulls.device) for lines, words in sides)
    return model.align(*ids).tolist()


def test_training_finds_fertilities_and_insertions(model):
    ids = model.table.given.find(["indeed", "dog", "potato"]).tolist()
    assert model.fertilities[ids].argmax(1).tolist() == [0, 1, 2]
    found = align(model, ["the red potato sees the cat ."], ["le pomme terre rouge voit le chat ."])
    assert found == [[0, 2, 2, 1, 3, 4, 5, 6]]


def test_its_tables_are_distributions(model):
    table = model.table
    translations = model.reserves.index_add(0, table.pair_words[0], table.probabilities)
    others = (model.unigrams, model.nulls, model.fertilities, model.distortions, model.null_rates)
    for sums in translations, *(values.sum(-1) for values in others):
        torch.testing.assert_close(sums, torch.ones_like(sums))


def test_no_move_or_swap_improves_the_alignment(model):
    sources, lists = toy.lists(8, seed=2)
    pairs = [(source, line) for source, row in zip(sources, lists, strict=True) for line in row[:2]]
    for (source, target), links in zip(pairs, align(model, *zip(*pairs, strict=True)), strict=True):
        words = source.split(), target.split()
        places = range(min(len(links), 12))
        neighbours = [
            [*links[:j], i, *links[j + 1 :]] for j, i in product(places, range(-1, len(words[0])))
        ]
        for j, k in combinations(places, 2):
            neighbours.append(swapped := links.copy())
            swapped[j], swapped[k] = links[k], links[j]
        score = log_probability(model, *words, links)
        assert score > -1e4
        assert all(log_probability(model, *words, other) < score + 1e-3 for other in neighbours)
