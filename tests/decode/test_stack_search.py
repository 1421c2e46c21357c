import random
from dataclasses import replace
from functools import partialmethod

import pytest
import torch

from mt_torch.decode.decoder import decode_best, decode_nbest
from mt_torch.decode.search import Inputs
from mt_torch.decode.settings import ListSettings, SearchSettings
from mt_torch.errors import InputError
from mt_torch.kernels.launch import Kernel
from mt_torch.kernels.teams import TEAM_SIZES
from mt_torch.lattice.batch import Lattices
from mt_torch.tensors.text import Text
from tests.decode.toy_models import ToyModel, chain, random_lattice
from tests.pretend_gpu import run_in_rounds

NO_PRUNING = 20_000
LIMITS = [
    {"distortion_limit": 0},
    {"distortion_limit": 2},
    {"distortion_limit": 3, "drop_unknown": True},
    {"distortion_limit": None, "max_phrase_length": 2},
    {"distortion_limit": None, "ibm_window": 2},
    {"distortion_limit": 3, "ibm_window": 3},
]


def random_sentences(seed, lengths):
    rng = random.Random(seed)
    return [" ".join(rng.choices("aabbccddu7", k=length)) for length in lengths]


def as_inputs(sentences, device="cpu"):
    return Inputs(Lattices.from_text(Text.from_lines(sentences).to(device)))


def assert_lists_match(nbest, expected_lists, size, distinct):
    for number, expected in enumerate(expected_lists):
        if distinct:
            best = {string: (score, string, values) for score, string, values in expected[::-1]}
            expected = sorted(best.values(), key=lambda derivation: -derivation[0])
        found = nbest.select_sentences(torch.tensor([number]))
        assert found.scores.tolist() == pytest.approx([d[0] for d in expected[:size]], abs=1e-4)
        for string, row in zip(found.tolist()[0], found.features.tolist(), strict=True):
            rows = ([v for n in nbest.layout for v in d[2][n]] for d in expected if d[1] == string)
            assert any(row == pytest.approx(other, abs=1e-3) for other in rows)


@pytest.mark.parametrize("limits", LIMITS, ids=str)
@pytest.mark.parametrize("count", [1, 2], ids=["one table and LM", "two of each"])
def test_unpruned_search_equals_enumeration(device, tmp_path, limits, count):
    seed = 10 * LIMITS.index(limits) + count
    toy = ToyModel.random(seed, table_count=count, lm_count=count, translations=3 - count)
    model, search = toy.build(tmp_path).to(device), SearchSettings(NO_PRUNING, **limits)
    sentences = random_sentences(seed, [3, 0, 5, 1, 4])
    expected = [toy.derivations(chain(sentence), search) for sentence in sentences]
    for distinct in (False, True):
        lists = ListSettings(30, distinct)
        nbest = decode_nbest(model, as_inputs(sentences, device), search, lists)
        assert_lists_match(nbest, expected, 30, distinct)


@pytest.mark.parametrize("limits", LIMITS, ids=str)
def test_lattices_equal_enumeration_of_their_paths(device, tmp_path, limits):
    rng = random.Random(LIMITS.index(limits))
    toy = ToyModel.random(rng.random(), table_count=2, lm_count=2, translations=1)
    model, search = toy.build(tmp_path).to(device), SearchSettings(NO_PRUNING, **limits)
    lattices = [random_lattice(rng, size) for size in (6, 0, 3, 5)]
    nbest = decode_nbest(
        model, Inputs(Lattices.from_arcs(lattices)).to(device), search, ListSettings(20)
    )
    assert_lists_match(nbest, [toy.derivations(one, search) for one in lattices], 20, True)


def test_table_limit_follows_the_weights(device, tmp_path):
    toy, search = ToyModel.random(3, translations=6), SearchSettings(NO_PRUNING)
    model, sentences = toy.build(tmp_path, table_limit=2).to(device), ["a b c", "d a d"]
    for sign in (1, -1):
        toy.weights = model.weights = toy.weights | {"TM0": [sign, sign], "LM0": [0.2 * sign]}
        nbest = decode_nbest(model, as_inputs(sentences, device), search, ListSettings(50))
        expected = [toy.derivations(chain(sentence), search, 2) for sentence in sentences]
        assert_lists_match(nbest, expected, 50, True)


@pytest.mark.parametrize("beam", [1, 7, 40])
def test_pruned_search_ignores_batching_and_device(device, tmp_path, monkeypatch, beam):
    model, search = ToyModel.random(4, translations=8).build(tmp_path), SearchSettings(beam)
    sentences = random_sentences(4, [12, 3, 25, 0, 9, 17])
    lists = ListSettings(5)
    alone = [decode_nbest(model, as_inputs([one]), search, lists) for one in sentences]
    model.to(device)
    for budget in (1, 1 << 30):
        monkeypatch.setattr("mt_torch.decode.search.CPU_BATCH_BYTES", budget)
        together = decode_nbest(model, as_inputs(sentences, device), search, lists)
        expected = torch.cat([nbest.scores for nbest in alone])
        torch.testing.assert_close(together.scores.cpu(), expected, atol=1e-6, rtol=0)
        assert together.tolist() == [nbest.tolist()[0] for nbest in alone]
        best = decode_best(model, as_inputs(sentences, device), search)
        assert best.lines() == together.best()


@pytest.mark.parametrize(("beam", "scale"), [(1, 1), (9, 1), (60, 1), (60, 0)])
def test_the_size_of_a_team_changes_nothing(tmp_path, monkeypatch, beam, scale):
    toy = ToyModel.random(4, translations=8, lm_count=2)
    toy.weights = {name: [scale * w for w in values] for name, values in toy.weights.items()}
    arguments = toy.build(tmp_path), as_inputs(random_sentences(4, [12, 3, 0, 25]))
    arguments += SearchSettings(beam), ListSettings(20, distinct=False, segmentation=True)
    alone = decode_nbest(*arguments)
    monkeypatch.setattr(Kernel, "_run_on_cpu", partialmethod(run_in_rounds, run=Kernel._run_on_cpu))
    for size in (2, 7, 128):
        monkeypatch.setitem(TEAM_SIZES, "cpu", size)
        together = decode_nbest(*arguments)
        assert together.segmentation.tolist() == alone.segmentation.tolist()
        assert torch.equal(together.features, alone.features)


@pytest.mark.parametrize("limit", [0, 6, 10, 20, None])
@pytest.mark.parametrize("scale", [0, -1, 1])
def test_a_narrow_beam_always_finishes_within_the_limit(device, tmp_path, limit, scale):
    toy = ToyModel.random(5, translations=4)
    toy.weights = {name: [scale * w for w in values] for name, values in toy.weights.items()}
    sentences = [*random_sentences(5, [90]), "a " * 200, "u " * 200]
    model, search = toy.build(tmp_path).to(device), SearchSettings(12, limit)
    lists = ListSettings(2, segmentation=True)
    nbest = decode_nbest(model, as_inputs(sentences, device), search, lists)
    for sentence, spans in zip(nbest.sentence_ids(), nbest.segmentation.tolist(), strict=True):
        covered = [word for start, stop, _, _ in spans for word in range(start, stop)]
        assert sorted(covered) == list(range(len(sentences[sentence].split())))
        jumps = [
            abs(span[0] - last[1]) for last, span in zip([[0, 0], *spans], spans, strict=False)
        ]
        assert limit is None or max(jumps) <= limit
    weights = torch.tensor([w for name in nbest.layout for w in toy.weights[name]])
    torch.testing.assert_close(nbest.features.cpu() @ weights, nbest.scores.cpu().float())


def test_scaling_the_weights_changes_no_translation(tmp_path):
    toy, search = ToyModel.random(6, translations=8), SearchSettings(24)
    model, lattices = toy.build(tmp_path), as_inputs(random_sentences(6, [15] * 8))
    before = decode_best(model, lattices, search).lines()
    model.weights = {name: [1024 * w for w in values] for name, values in toy.weights.items()}
    assert decode_best(model, lattices, search).lines() == before


def test_lattices_with_long_arcs_finish(device, tmp_path):
    rng = random.Random(7)
    lattice = [list(arcs) for arcs in random_lattice(rng, 185)]
    for node in range(0, 99, 9):
        lattice[node].append(lattice[node][0]._replace(distance=86))
    model = ToyModel.random(7).build(tmp_path).to(device)
    lists = ListSettings(1, segmentation=True)
    nbest = decode_nbest(
        model, Inputs(Lattices.from_arcs([lattice])).to(device), SearchSettings(8), lists
    )
    spans = sorted(nbest.segmentation.tolist()[0])
    assert [node for start, stop, _, _ in spans for node in range(start, stop)] == [*range(185)]


def test_segmentation_and_alignment(device, tmp_path):
    toy = ToyModel.random(8)
    toy.tables = {
        "TM0": {("a", "b"): [(("x", "y", "z"), [1, 1])], ("a",): [(("w",), [1e-9, 1e-9])]}
    }
    toy.weights |= {"TM0": [1, 1], "Distortion0": [-50]}
    lists = ListSettings(1, segmentation=True, alignment=True)
    model, search = toy.build(tmp_path).to(device), SearchSettings(max_phrase_length=2)
    model.weights = toy.weights | {"UnknownWordPenalty0": [10]}
    nbest = decode_nbest(model, as_inputs(["", "a b u"], device), search, lists)
    assert nbest.best() == ["", "u x y z"]
    assert nbest.segmentation.tolist() == [[], [[2, 3, 0, 1], [0, 2, 1, 4]]]
    assert nbest.alignment.tolist() == [[], [[2, 0], [0, 3]]]


def test_a_phrase_with_50000_translations(tmp_path):
    toy = ToyModel.random(9)
    toy.tables = {
        "TM0": {
            ("a",): [((f"t{n}",), [(n * 7919 % 50_000 + 1) / 50_000, 1]) for n in range(50_000)]
        }
    }
    toy.weights["TM0"] = [1, 1]
    ranked = [t[0] for t, _ in sorted(toy.tables["TM0"]["a",], key=lambda row: -row[1][0])]
    model = toy.build(tmp_path)
    for limit, size in ((20, 20), (None, 100)):
        model.table_limits["TM0"] = limit
        nbest = decode_nbest(model, as_inputs(["a"]), SearchSettings(), ListSettings(100))
        assert nbest.tolist() == [ranked[:size]]


def test_an_all_empty_batch(device, tmp_path):
    model = ToyModel.random(1).build(tmp_path).to(device)
    lists = ListSettings(3, alignment=True)
    nbest = decode_nbest(model, as_inputs(["", " "], device), SearchSettings(), lists)
    assert nbest.tolist() == [[""], [""]]
    assert not nbest.features.any() and not nbest.scores.any()


def test_searches_past_the_limits_are_refused(tmp_path):
    model, lattices = ToyModel.random(1).build(tmp_path), as_inputs(["u " * 21_000])
    search = SearchSettings(distortion_limit=None)
    with pytest.raises(InputError, match="21,000 words needs a lower distortion limit"):
        decode_best(model, lattices, search)
    with pytest.raises(InputError, match="needs a narrower beam"):
        decode_best(model, lattices, replace(search, distortion_limit=6, beam=100_000))
    with pytest.raises(InputError, match="beam must be at least 1"):
        SearchSettings(beam=0)
