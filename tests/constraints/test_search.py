"""The constrained searches against an exhaustive one that is filtered afterwards."""

import itertools
import random

import pytest

from mt_torch import InputError, Translator
from mt_torch.decode.settings import ListSettings, SearchSettings
from mt_torch.lattice.batch import Arc, Lattices
from tests.decode.test_stack_search import NO_PRUNING, assert_lists_match
from tests.decode.toy_models import ToyModel, bounds, chain, paths, random_lattice

TERMS = {"a b": ["x x", "w"], "a b c": ["y"], "d": ["z y"], "c a": ["x"]}
OPENING, CLOSING, WALL = "<zone>", "</zone>", "<wall/>"
TAGS = OPENING, CLOSING, WALL


class ConstrainedToy(ToyModel):
    """A term is one word, with underscores. Its options and those of tags have no scores."""

    def options(self, words, table_limit=None, drop_unknown=False):
        if len(words) == 1 and words[0] in TAGS:
            return [((), {}, [1] * 6)]
        if len(words) == 1 and words[0].startswith("_"):
            return [(tuple(t.split()), {}, [1] * 6) for t in TERMS[words[0][1:].replace("_", " ")]]
        return super().options(words, table_limit, drop_unknown)


def join_terms(words):
    taken = {}
    spans = [(i, j) for i in range(len(words)) for j in range(i + 1, len(words) + 1)]
    for i, j in sorted(spans, key=lambda span: span[0] - span[1]):
        if " ".join(words[i:j]) in TERMS and not taken.keys() & range(i, j):
            taken |= dict.fromkeys(range(i, j), "") | {i: "_" + "_".join(words[i:j])}
    return [taken.get(place, word) for place, word in enumerate(words) if taken.get(place) != ""]


def obeys_tags(words, order):
    """`order` lists source positions as the translation has them."""
    opened = []
    for place, word in enumerate(words):
        if word == OPENING:
            opened.append(place)
        elif word == CLOSING:
            first = opened.pop()
            stretch = order[order.index(first) : order.index(place) + 1]
            if sorted(stretch) != list(range(first, place + 1)):
                return False
        elif word == WALL:
            first = opened[-1] if opened else 0
            if any(order.index(other) > order.index(place) for other in range(first, place)):
                return False
            rest = itertools.takewhile(lambda p: p not in opened, order[: order.index(place)][::-1])
            if any(other > place for other in rest):
                return False
    return True


def toy_system(seed, folder, device, decoder="stack", **limits):
    toy = ConstrainedToy(**vars(ToyModel.random(seed, translations=1)))
    if decoder == "btg":
        del toy.weights["LexicalReordering0"], toy.weights["Distortion0"]
    search = SearchSettings(NO_PRUNING, moses_markup=True, decoder=decoder, **limits)
    translator = Translator(toy.build(folder).features, toy.weights, search).to(device)
    return toy, translator


def is_separable(order):
    patterns = {
        tuple(sorted(four).index(n) for n in four) for four in itertools.combinations(order, 4)
    }
    return not patterns & {(1, 3, 0, 2), (2, 0, 3, 1)}


@pytest.mark.parametrize("decoder", ["stack", "btg"])
@pytest.mark.parametrize(
    "sentence",
    [
        "b <zone> c d </zone> a",
        "<zone> <zone> b </zone> a </zone> c",
        "c b <wall/> b a",
        "b <zone> c <wall/> b </zone> a b",
        "c a b c d a b",
    ],
)
def test_tags_and_terms_equal_enumeration(device, tmp_path, decoder, sentence):
    toy, translator = toy_system(len(sentence), tmp_path, device, decoder, distortion_limit=None)
    translator.glossary, words = TERMS, join_terms(sentence.split())

    def is_allowed(spans):
        order = [node for span in spans for node in range(*bounds(span))]
        return obeys_tags(words, order) and (decoder == "stack" or is_separable(order))

    expected = toy.derivations(chain(" ".join(words)), translator.search, allows=is_allowed)
    assert_lists_match(translator.nbest([sentence], 40), [expected], 40, True)


@pytest.mark.parametrize("seed", range(6))
def test_terms_hold_on_every_path_of_a_lattice(device, tmp_path, seed):
    toy, translator = toy_system(seed, tmp_path, device, distortion_limit=0)
    lattice, rng = list(random_lattice(random.Random(seed), 5)), random.Random(seed)
    lattice[2] = (*lattice[2], Arc("", -rng.random()))
    lattice[1], lattice[3] = (*lattice[1], Arc("a", -0.1)), (*lattice[3], Arc("b", -0.2))
    translator.glossary, best = TERMS, {}
    for path in paths(lattice):
        words = join_terms([arc.word for _, arc in path if arc.word])
        cost = toy.weights["InputFeature0"][0] * sum(arc.score for _, arc in path)
        for score, string, _ in toy.derivations(chain(" ".join(words)), translator.search):
            best[string] = max(best.get(string, -1e9), score + cost)
    found = translator.nbest(Lattices.from_arcs([lattice]), 15)
    assert found.scores.tolist() == pytest.approx(sorted(best.values())[::-1][:15], abs=1e-4)
    assert found.scores.tolist() == pytest.approx([best[s] for s in found.tolist()[0]], abs=1e-4)


@pytest.mark.parametrize(
    "limits", [{"distortion_limit": n} for n in (0, 2, 5)] + [{"ibm_window": 2}]
)
@pytest.mark.parametrize("decoder", ["stack", "btg"])
def test_a_narrow_beam_finishes_and_obeys(device, tmp_path, decoder, limits):
    _, translator = toy_system(3, tmp_path, device, decoder, **limits)
    if decoder == "stack":
        translator.weights = {"Distortion0": [-1]}  # It loves to jump.
    rng = random.Random(str(limits))

    def stretch(depth):
        words = []
        for _ in range(rng.randrange(1, 6)):
            is_zone = depth < 3 and rng.random() < 0.3
            words += (
                [OPENING, *stretch(depth + 1), CLOSING]
                if is_zone
                else rng.choices([*"abcdu", WALL])
            )
        return words

    sentences = [stretch(0) + stretch(0) for _ in range(30)]
    (chunk,) = translator.chunks([" ".join(words) for words in sentences])
    nbest = translator.decode_lists(chunk.inputs, ListSettings(3, segmentation=True), beam=3)
    for number, spans in zip(
        nbest.sentence_ids().tolist(), nbest.segmentation.tolist(), strict=True
    ):
        order = [place for start, stop, _, _ in spans for place in range(start, stop)]
        assert sorted(order) == list(range(len(sentences[number])))
        assert obeys_tags(sentences[number], order)


def test_moses_markup_is_an_option(tmp_path):
    _, translator = toy_system(1, tmp_path, "cpu", distortion_limit=0)
    line = "<n translation=\"P &amp; Q||R\" prob='0.5'>a b</n> u"
    assert sorted(translator.nbest([line], 9).tolist()[0]) == ["P & Q u", "R u"]
    with pytest.raises(InputError, match="must be followed by plain words and </n>"):
        translator.translate(['<n translation="P">a'])
    translator.search = translator.search.updated(moses_markup=False)
    assert translator.translate(['<n translation="P">u</n>']) == ['<n translation="P">u</n>']
