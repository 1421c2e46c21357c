import random

import pytest
import torch

from mt_torch.decode.decoder import decode_nbest
from mt_torch.decode.options import build_options
from mt_torch.decode.search import Inputs
from mt_torch.decode.settings import ListSettings, SearchSettings
from mt_torch.lattice.batch import Arc, Lattices
from mt_torch.phrases import lookup
from tests.decode.test_stack_search import NO_PRUNING, as_inputs, assert_lists_match
from tests.decode.toy_models import ToyModel, chain, paths, random_lattice

INPUT = "InputFeature0"


def with_epsilons(rng, lattice):
    def node(arcs):
        return tuple(arc._replace(word="") if rng.random() < 0.4 else arc for arc in arcs)

    return tuple(map(node, lattice))


def network(rng, length, words):
    return [[Arc(word, -5 * rng.random()) for word in words] for _ in range(length)]


def decode(model, lattices, search, lists):
    inputs = Inputs(Lattices.from_arcs(lattices)).to(model.device)
    return decode_nbest(model, inputs, search, lists)


def spelled(path):
    return " ".join(arc.word for _, arc in path if arc.word)


def folded(path):
    """One arc per word, with the epsilons before it. The last has those after it too."""
    stops = [place + 1 for place, (_, arc) in enumerate(path) if arc.word][:-1]
    runs = [path[a:b] for a, b in zip([0, *stops], [*stops, len(path)], strict=True)]
    return tuple(
        (run[0][0], Arc(spelled(run), *(sum(arc[n] for _, arc in run) for n in (1, 2))))
        for run in runs
    )


def wordless(toy, path):
    features = {name: [0.0] * len(values) for name, values in toy.weights.items()}
    features |= {name: [lm.score([])] for name, lm in toy.lms.items()}
    features |= {"PhrasePenalty0": [1], INPUT: [sum(arc.score for _, arc in path)]}
    return toy.total(features), "", features


@pytest.mark.parametrize("weight", [0.7, -0.7])
@pytest.mark.parametrize("limit", [0, 2, None])
def test_epsilons_equal_enumeration(device, tmp_path, limit, weight):
    rng = random.Random(f"{limit} {weight}")
    toy = ToyModel.random(rng.random(), table_count=2, translations=1)
    toy.weights[INPUT] = [weight]
    search = SearchSettings(NO_PRUNING, limit)
    lattices = [with_epsilons(rng, random_lattice(rng, size)) for size in (6, 1, 2, 3, 4, 5, 6)]
    lattices += [((Arc("", -1),), (Arc("", -2),)), ((Arc("a"), Arc("", -1)),) * 3]
    expected = []
    for lattice in lattices:
        among = [folded(path) for path in paths(lattice) if spelled(path)]
        found = toy.derivations(lattice, search, among=among)
        found += [wordless(toy, path) for path in paths(lattice) if not spelled(path)]
        expected.append(sorted(found, key=lambda derivation: -derivation[0]))
    nbest = decode(toy.build(tmp_path).to(device), lattices, search, ListSettings(20))
    assert_lists_match(nbest, expected, 20, True)


def test_each_hypothesis_is_a_translation_of_its_source_path(device, tmp_path):
    rng, toy = random.Random(1), ToyModel.random(1, table_count=2, translations=1)
    toy.weights |= {"Distortion0": [0.0], INPUT: [0.5]}
    model, search = toy.build(tmp_path).to(device), SearchSettings(NO_PRUNING, None)
    lattices = [(*with_epsilons(rng, random_lattice(rng, size)), (Arc("b"),)) for size in (5, 2, 4)]
    lists = ListSettings(6, alignment=True, source_paths=True)
    nbest = decode(model, lattices, search, lists)
    sources, strings = nbest.source_paths.lines(), nbest.hypotheses.lines()
    as_text = decode_nbest(model, as_inputs(sources, device), search, lists)
    assert as_text.source_paths.lines() == [sources[row] for row in as_text.sentence_ids()]
    for row, number in enumerate(nbest.sentence_ids().tolist()):
        own = [path for path in paths(lattices[number]) if spelled(path) == sources[row]]
        arc_score = max(sum(arc.score for _, arc in path) for path in own)
        twin = int(as_text.offsets[row]) + as_text.tolist()[row].index(strings[row])
        expected = float(as_text.scores[twin]) + 0.5 * arc_score
        assert float(nbest.scores[row]) == pytest.approx(expected, abs=1e-4)
        assert nbest.alignment.tolist()[row] == as_text.alignment.tolist()[twin]


def test_one_path_equals_text_beside_other_lattices(tmp_path):
    rng, model = random.Random(2), ToyModel.random(2, translations=6).build(tmp_path)
    sentences = [" ".join(rng.choices("abcdu", k=length)) for length in (14, 0, 30)]
    search, lists = SearchSettings(16), ListSettings(8, alignment=True)
    text = decode_nbest(model, as_inputs(sentences), search, lists)
    lattices = [*map(chain, sentences), network(rng, 9, ["a", "b", ""])]
    found = decode(model, lattices, search, lists).select_sentences(torch.arange(3))
    assert found.tolist() == text.tolist()
    assert found.features.equal(text.features)
    assert found.alignment.tolist() == text.alignment.tolist()


def test_a_dense_network_of_epsilons_stays_small(tmp_path):
    toy, words = ToyModel.random(3), [f"w{number}" for number in range(19)]
    rng = random.Random(3)
    phrases = [(*rng.choices(words, k=length),) for length in (1, 2, 3, 4) * 3000]
    toy.tables = {"TM0": {phrase: [(("x",), [0.5, 0.5])] for phrase in phrases}}
    toy.weights[INPUT] = [1000]
    model, columns = toy.build(tmp_path), network(rng, 50, [*words, ""])
    options = build_options(model, Lattices.from_arcs([columns]), SearchSettings())
    assert len(options.matches.starts) <= 50 * (2 * 19 + 4 * 160)
    nbest = decode(model, [columns], SearchSettings(), ListSettings(1))
    best = sum(max(arc.score for arc in column) for column in columns)
    assert float(nbest[INPUT]) == pytest.approx(best, abs=0.1)


@pytest.mark.parametrize("gap", [[Arc("")], [Arc("", -0.01), Arc("c", -9)]])
def test_a_phrase_reaches_across_a_long_run_of_epsilons(device, tmp_path, gap):
    toy = ToyModel.random(4)
    toy.tables = {"TM0": {("a", "b"): [(("x",), [1, 1])], ("c",): [(("y",), [1, 1])]}}
    toy.weights |= {INPUT: [10], "UnknownWordPenalty0": [1]}
    lattice = [*[gap] * 70, [Arc("a")], *[gap] * 70, [Arc("b")], *[gap] * 70]
    lists = ListSettings(1, source_paths=True)
    nbest = decode(toy.build(tmp_path).to(device), [lattice], SearchSettings(40), lists)
    assert (nbest.best(), nbest.source_paths.lines()) == (["x"], ["a b"])


@pytest.mark.parametrize("is_tied", [False, True])
def test_pruned_paths_ignore_batching(tmp_path, monkeypatch, is_tied):
    rng, model = random.Random(5), ToyModel.random(5, table_count=2).build(tmp_path)
    lattices = [network(rng, 12, rng.sample([*"abcdu", ""], 6)) for _ in range(3)]
    if is_tied:
        lattices = [[[Arc(arc.word) for arc in arcs] for arcs in one] for one in lattices]
    search, lists = SearchSettings(20), ListSettings(5, source_paths=True)
    alone = [decode(model, [one], search, lists) for one in lattices]
    monkeypatch.setattr(lookup, "_MAX_EXTENSIONS", 3000)
    together = decode(model, lattices, search, lists)
    assert together.scores.equal(torch.cat([nbest.scores for nbest in alone]))
    assert together.source_paths.lines() == [p for n in alone for p in n.source_paths.lines()]
