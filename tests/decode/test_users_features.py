"""Features from outside the package, against an exhaustive search."""

import itertools
import random
import re
from pathlib import Path

import pytest
import torch

from mt_torch import Feature, InputError, Translator
from mt_torch.decode.decoder import decode_nbest
from mt_torch.decode.search import Inputs
from mt_torch.decode.settings import ListSettings, SearchSettings
from mt_torch.kernels.launch import kernel
from mt_torch.lattice.batch import Lattices
from mt_torch.system import export_moses
from tests.decode.test_stack_search import (
    NO_PRUNING,
    as_inputs,
    assert_lists_match,
    random_sentences,
)
from tests.decode.toy_models import ToyModel, bounds, chain, random_lattice

GUIDE = (Path(__file__).parents[2] / "docs/features.md").read_text("utf-8")
(EXAMPLE,) = re.findall(r"(?s)class Repeats.*?\n\n(?=translator)", GUIDE)
exec(EXAMPLE, names := {"__name__": "guide", "Feature": Feature, "torch": torch})
Repeats = names["Repeats"]


def repeats(spans, targets):
    return [sum(a == b for a, b in itertools.pairwise(itertools.chain(*targets)))]


class Place(Feature):
    """No state: the start of each phrase times its length, and its source's words `a`."""

    width = 2

    def prepare(self, inputs, target_vocabulary):
        return len(inputs)

    def score_options(self, phrases):
        assert (phrases.sentences < phrases.prepared).all()
        counts = [line.split().count("a") for line in phrases.source.lines()]
        return torch.stack(
            [phrases.starts * phrases.target_lengths, phrases.rows.new_tensor(counts)], 1
        )


def place(spans, targets):
    moments = (bounds(span)[0] * len(t) for span, t in zip(spans, targets, strict=True))
    return [sum(moments), sum(arc.word == "a" for span in spans for _, arc in span)]


@kernel(grain=1024)
def _count(lane, states, lengths, is_last, values, totals):
    totals[lane, 0] = (states[lane, 0] + lengths[lane]) % 3
    values[lane] = totals[lane, 0] if is_last[lane] else 0


class Remainder(Feature):
    """A kernel, a value that is known only at the end, and a part without state."""

    initial_state = (0,)

    def __init__(self, scale=1.0):
        super().__init__()
        self.scale = torch.nn.Parameter(torch.tensor(scale))

    def score_options(self, phrases):
        return self.scale * (phrases.ends - phrases.starts) ** 2

    def advance(self, states, phrases):
        values, totals = torch.empty_like(phrases.rows), torch.empty_like(states)
        _count(len(phrases), states, phrases.target_lengths, phrases.is_last, values, totals)
        return values, totals


def remainder(spans, targets):
    return [sum(map(len, targets)) % 3 + sum((b - a) ** 2 for a, b in map(bounds, spans))]


def toy_with_features(seed, folder):
    toy = ToyModel.random(seed)
    toy.extras = {"Repeats0": repeats, "Place0": place, "Remainder0": remainder}
    toy.weights |= {"Repeats0": [-2.0], "Place0": [0.3, -0.4], "Remainder0": [1.5]}
    return toy, toy.build(folder, others=[Repeats(), Place(), Remainder()])


@pytest.mark.parametrize("seed", range(3))
def test_unpruned_search_equals_enumeration(device, tmp_path, seed):
    toy, model = toy_with_features(seed, tmp_path)
    search = SearchSettings(NO_PRUNING, 3, drop_unknown=seed == 1)
    sentences = random_sentences(seed, [3, 0, 5, 1, 4])
    nbest = decode_nbest(model.to(device), as_inputs(sentences, device), search, ListSettings(30))
    assert_lists_match(nbest, [toy.derivations(chain(s), search) for s in sentences], 30, True)
    lattices = [random_lattice(random.Random(seed), size) for size in (4, 0, 3)]
    inputs = Inputs(Lattices.from_arcs(lattices)).to(device)
    nbest = decode_nbest(model, inputs, search, ListSettings(20))
    assert_lists_match(nbest, [toy.derivations(one, search) for one in lattices], 20, True)


def test_batching_changes_nothing_under_pruning(tmp_path):
    translator = Translator(toy_with_features(5, tmp_path)[1].features, search=SearchSettings(9))
    translator.weights = {"Repeats0": [-2], "Remainder0": [1]}
    sentences = random_sentences(5, [12, 3, 25, 0, 9])
    assert translator.translate(sentences) == [translator.translate([s])[0] for s in sentences]


def test_the_btg_decoder_takes_features_without_state(device, tmp_path):
    toy = ToyModel.random(2)
    del toy.weights["LexicalReordering0"], toy.weights["Distortion0"]
    toy.extras, toy.weights["Place0"] = {"Place0": place}, [0.3, -0.4]
    model = toy.build(tmp_path, others=[Place()]).to(device)
    # Every order of up to three words is a bracketing.
    sentences, search = random_sentences(2, [3, 2, 3]), SearchSettings(500, None, decoder="btg")
    nbest = decode_nbest(model, as_inputs(sentences, device), search, ListSettings(30))
    assert_lists_match(nbest, [toy.derivations(chain(s), search) for s in sentences], 30, True)
    with pytest.raises(InputError, match="Repeats0 is a feature of the stack decoder only"):
        Translator([*model.features, Repeats()], search=search).translate(sentences)


def test_the_guides_feature_is_short_and_is_tuned(tmp_path):
    assert EXAMPLE.count("\n") < 40
    translator = Translator(ToyModel.random(7, translations=5).build(tmp_path).features)
    sources = [line.replace("u", "a") for line in random_sentences(7, [8] * 40)]
    translator.add_feature(Repeats()).weights = {"Repeats0": [-5]}
    references = translator.translate(sources)
    translator.weights = {"Repeats0": [0.5]}
    translator.tune(sources, references)
    assert translator.weights["Repeats0"][0] < 0


def test_loading_needs_the_features_again_and_restores_them(tmp_path, caplog):
    translator = Translator(ToyModel.random(1).build(tmp_path).features)
    translator.add_feature(Remainder(2.5)).weights = {"Remainder0": [1]}
    translator.save(tmp_path / "system")
    with pytest.raises(InputError, match="has a user's feature, Remainder0"):
        Translator.load(tmp_path / "system")
    with pytest.raises(InputError, match="has no user's feature Place0"):
        Translator.load(tmp_path / "system", features=[Remainder(), Place()])
    loaded = Translator.load(tmp_path / "system", "cpu", features=[Remainder()])
    assert loaded.nbest(["a b c"], 9).features.equal(translator.nbest(["a b c"], 9).features)
    export_moses(loaded, tmp_path / "moses")
    assert "Moses has no feature like Remainder0" in caplog.text
    assert "Remainder0" not in (tmp_path / "moses" / "moses.ini").read_text()


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ({}, "must define score_options or advance"),
        ({"name": "Distortion0", "advance": Remainder.advance}, "a name of its own"),
        ({"name": "Inversion0", "advance": Remainder.advance}, "is reserved"),
        ({"name": "COMET 22", "advance": Remainder.advance}, "without spaces"),
        ({"score_options": lambda _, phrases: phrases.rows[1:]}, "values of shape"),
        ({"score_options": lambda _, phrases: phrases.rows / 0}, "not a finite number"),
        ({"advance": lambda _, states, phrases: (phrases.rows, phrases.rows)}, "integer states"),
    ],
)
def test_a_faulty_feature_is_named(tmp_path, body, message):
    translator = Translator(ToyModel.random(1).build(tmp_path).features)
    with pytest.raises(InputError, match=message):
        translator.add_feature(type("Faulty", (Feature,), body)()).translate(["a b"])
