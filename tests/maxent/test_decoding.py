"""A trained model in the stack decoder, against an exhaustive search over its exported weights."""

import math
import random
from collections import namedtuple
from functools import cache

import pytest

from mt_torch import InputError, ReorderingModel, Translator
from mt_torch.decode.decoder import decode_nbest
from mt_torch.decode.search import Inputs
from mt_torch.decode.settings import ListSettings, SearchSettings
from mt_torch.features.maxent import MaxEntPhraseOrder, MaxEntReordering
from mt_torch.lattice.batch import Lattices
from mt_torch.maxent.templates import EDGES
from tests.decode.test_stack_search import (
    NO_PRUNING,
    as_inputs,
    assert_lists_match,
    random_sentences,
)
from tests.decode.toy_models import ToyModel, bounds, chain, random_lattice

Block = namedtuple("Block", "start end source target")


def is_early(word):
    return word in "abwx"


@cache
def noisy_model(back_off):
    """Random orders give every feature some weight. The word `u` stays unknown."""
    rng = random.Random(0)
    sides = [[" ".join(rng.choices(words, k=4)) for _ in range(60)] for words in ("abcd", "wxyz")]
    links = [" ".join(f"{i}-{j}" for i, j in enumerate(rng.sample(range(4), 4))) for _ in range(60)]
    return ReorderingModel.fit(*sides, links, back_off=back_off, templates=[is_early], window=3)


def toy_with_maxent(seed, folder, model):
    weights = {line.split("\t")[0]: float(line.split("\t")[2]) for line in model.weight_lines()}

    @cache
    def views(side, word):
        lexicon = model.lexicon
        row = lexicon.tables[side][lexicon.words[side].find([word]).item()]
        found = {"": word, ".<suffix>": word, ".<class>": row[0].item()}
        return found | {".is_early": is_early(word)}

    def logit(side, left, right):
        """None is a forgotten word."""
        words = [word for block in (left, right) for word in (block[0], block[-1])]
        words = [views(side, word) if word else {} for word in words]
        names = [
            f"{side}.{e}{k}={v}" for e, w in zip(EDGES, words, strict=True) for k, v in w.items()
        ]
        for name, one, other in (("inner", *words[1:3]), ("outer", *words[::3])):
            names.append(f"{side}.classes.{name}={one.get('.<class>')},{other.get('.<class>')}")
        return sum(weights.get(name, 0) for name in names)

    def by_hand(spans, targets):
        values, block = [0] * 4, None
        for span, target in zip(spans, targets, strict=True):
            new = Block(*bounds(span), [arc.word for _, arc in span], list(target))
            if block:
                left, right = sorted([block, new])
                total = weights["<bias>"] + logit("source", left.source, right.source)
                total += logit("target", left.target or [None], right.target or [None])
                inverted, apart = left is new, left.end != right.start
                values[inverted + 2 * apart] -= math.log1p(math.exp(-total if inverted else total))
                if not apart:
                    gone = [None] * (right.end - left.start > model.examples.window)
                    sides = gone + left.source + right.source, gone + block.target + new.target
                    new = Block(left.start, right.end, *sides)
            block = new
        return values

    toy, name = ToyModel.random(seed), MaxEntPhraseOrder.name
    toy.extras, toy.weights[name] = {name: by_hand}, [0.9, 0.5, -0.3, 0.7]
    return toy, toy.build(folder, others=[MaxEntPhraseOrder(model)])


@pytest.mark.parametrize("back_off", [False, True])
def test_unpruned_search_equals_enumeration(device, tmp_path, back_off):
    toy, model = toy_with_maxent(back_off, tmp_path, noisy_model(back_off))
    search, sentences = (
        SearchSettings(NO_PRUNING, 3, drop_unknown=back_off),
        ["a u b", "", "u c a d b", "d", "a b c u d"],
    )
    nbest = decode_nbest(model.to(device), as_inputs(sentences, device), search, ListSettings(30))
    assert_lists_match(nbest, [toy.derivations(chain(s), search) for s in sentences], 30, True)
    assert nbest[MaxEntPhraseOrder.name].any(0).all()
    lattices = [random_lattice(random.Random(back_off), size) for size in (4, 0, 3)]
    inputs = Inputs(Lattices.from_arcs(lattices)).to(device)
    nbest = decode_nbest(model, inputs, search, ListSettings(20))
    assert_lists_match(nbest, [toy.derivations(one, search) for one in lattices], 20, True)


def test_batching_and_saving_change_nothing(tmp_path):
    noisy_model(True).save(tmp_path / "maxent")
    _, model = toy_with_maxent(5, tmp_path, ReorderingModel.load(tmp_path / "maxent", "cpu"))
    translator = Translator(model.features, model.weights, SearchSettings(9, drop_unknown=True))
    sentences = [*random_sentences(5, [12, 3, 25, 0, 9]), "u", "u u"]
    together = translator.nbest(sentences, 3)
    assert together.tolist() == [translator.nbest([one], 3).tolist()[0] for one in sentences]
    translator.save(tmp_path / "system")
    loaded = Translator.load(tmp_path / "system", "cpu")
    assert loaded.nbest(sentences, 3).features.equal(together.features)


def test_models_that_a_decoder_cannot_use_are_refused(corpus):
    model = ReorderingModel.fit(**corpus, templates={"whole": lambda *phrases: 1}, epochs=1)
    for feature in (MaxEntPhraseOrder, MaxEntReordering):
        with pytest.raises(InputError, match="'whole' reads whole phrases"):
            feature(model)
    with pytest.raises(InputError, match="needs the BTG decoder"):
        MaxEntPhraseOrder(ReorderingModel.fit(**corpus, kind="lar", epochs=1))
