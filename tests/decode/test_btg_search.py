import itertools
import math
import random
from functools import cache
from types import SimpleNamespace

import pytest
import torch

from mt_torch.decode.decoder import decode_best, decode_nbest
from mt_torch.decode.search import Inputs
from mt_torch.decode.settings import ListSettings, SearchSettings
from mt_torch.errors import InputError
from mt_torch.features.maxent import MaxEntReordering
from mt_torch.lattice.batch import Arc, Lattices
from mt_torch.maxent.reordering import Boundaries, BoundaryTables, SpanScores
from mt_torch.tensors.text import Text
from tests.decode.test_stack_search import as_inputs, assert_lists_match, random_sentences
from tests.decode.toy_models import ToyModel

NO_PRUNING = 6000


def noise(*key):
    return random.Random(repr(key)).randrange(-16, 16) / 8


def log_sigmoid(logit):
    return -math.log(1 + math.exp(-logit))


class ToyMaxEnt(torch.nn.Module):
    """Every word and every span has a random weight in each role. Its trees are just the text."""

    kind, needs_trees, lexicon = "lar", True, SimpleNamespace(phrase_templates=[])

    def __init__(self):
        super().__init__()
        self.register_buffer("anchor", torch.zeros(()))

    def boundary_tables(self, *vocabularies):
        sides = []
        for side, vocabulary in enumerate(vocabularies):
            rows = [[noise(side, word, slot) for slot in range(4)] for word in vocabulary.words]
            classes = [ord(word) % 3 for word in vocabulary.words]
            meetings = [noise(side, *key) for key in itertools.product((0, 1), range(3), range(3))]
            tensor = self.anchor.new_tensor
            meetings = torch.nn.functional.pad(tensor(meetings).view(2, 3, 3), (0, 1, 0, 1))
            sides.append(
                Boundaries(tensor([*rows, [0] * 4]), tensor([*classes, 3]).long(), meetings)
            )
        return BoundaryTables(*sides, -0.5)

    def span_scores(self, trees, window):
        rests = [line.split()[i:] for line in trees.lines() for i in range(len(line.split()))]
        planes = [
            [
                [noise(plane, rest[: w + 1]) * (plane < 3 or w > 0) for w in range(window)]
                for rest in rests
            ]
            for plane in range(4)
        ]
        return SpanScores(*self.anchor.new_tensor(planes).view(4, -1, window))


def btg_toy(seed, folder, **sizes):
    toy = ToyModel.random(seed, **sizes)
    del toy.weights["LexicalReordering0"], toy.weights["Distortion0"]
    toy.weights |= {"MaxEntReordering0": [0.7, 0.4], "Inversion0": [0.3], "Bracketing0": [0.2]}
    return toy, toy.build(folder, others=[MaxEntReordering(ToyMaxEnt())])


def with_trees(sentences, device="cpu"):
    return as_inputs(sentences, device)._replace(trees=Text.from_lines(sentences))


def enumerate_btg(toy, words, search):
    """(score, string, features) of every derivation, best first."""
    window = search.swap_window

    def span_score(plane, start, end):
        return noise(plane, words[start:end]) if end - start <= window else 0

    def inversion_logit(start, split, end, left, right):
        sources = [words[start], words[split - 1], words[split], words[end - 1]]
        targets = [*(left[:1] or [None]), *(left[-1:] or [None])]
        targets += [*(right[:1] or [None]), *(right[-1:] or [None])]
        slots = range(end - start > window, 4)
        logit = -0.5 + sum(noise(0, sources[slot], slot) for slot in slots)
        logit += sum(noise(1, targets[slot], slot) for slot in slots if targets[slot])
        for side, edges in enumerate((sources, targets)):
            for meeting, (a, b) in enumerate([(1, 2), (0, 3)]):
                if a in slots and edges[a] and edges[b]:
                    logit += noise(side, meeting, ord(edges[a]) % 3, ord(edges[b]) % 3)
        spans = [(start, split), (split, end), (start, end)]
        return logit + sum(span_score(plane, *span) for plane, span in enumerate(spans))

    @cache
    def derive(start, end):
        """The target words and the (feature, values) entries of each derivation of a span."""
        bracket = log_sigmoid(span_score(3, start, end)) if 1 < end - start <= window else 0
        own = [("Bracketing0", [bracket])]
        options = toy.options(tuple(words[start:end]), None, search.drop_unknown)
        found = [(t, [*own, ("PhrasePenalty0", [1]), *scores.items()]) for t, scores, _ in options]
        found = found if end - start <= window else []
        may_invert = end - start <= window and "," not in words[start:end]
        for split in range(max(start + 1, end - window), end):
            for (a, one), (b, other) in itertools.product(derive(start, split), derive(split, end)):
                logit, both = inversion_logit(start, split, end, a, b), own + one + other
                found.append((a + b, [*both, ("MaxEntReordering0", [log_sigmoid(-logit), 0])]))
                if may_invert:
                    order = [("MaxEntReordering0", [0, log_sigmoid(logit)]), ("Inversion0", [1])]
                    found.append((b + a, both + order))
        return found

    derivations = []
    for target, entries in derive(0, len(words)) if words else [((), [])]:
        features = {name: [0.0] * len(values) for name, values in toy.weights.items()}
        for name, values in entries:
            features[name] = [a + b for a, b in zip(features[name], values, strict=True)]
        features |= {name: [lm.score(target) if words else 0] for name, lm in toy.lms.items()}
        features["WordPenalty0"] = [-len(target)]
        derivations.append((toy.total(features), " ".join(target), features))
    return sorted(derivations, key=lambda derivation: -derivation[0])


@pytest.mark.parametrize(("window", "drop"), [(15, False), (3, True), (2, False), (1, True)])
@pytest.mark.parametrize("count", [1, 2], ids=["one table and LM", "two of each"])
def test_unpruned_search_equals_enumeration(device, tmp_path, window, drop, count):
    sizes = {"table_count": count, "lm_count": count, "translations": 3 - count}
    toy, model = btg_toy(window + count, tmp_path, **sizes)
    search = SearchSettings(NO_PRUNING, decoder="btg", swap_window=window, drop_unknown=drop)
    sentences = [*random_sentences(window, [3, 0, 1, 4]), "a u , c b", "u u a"]
    expected = [enumerate_btg(toy, sentence.split(), search) for sentence in sentences]
    for distinct in (False, True):
        lists = ListSettings(40, distinct)
        nbest = decode_nbest(model.to(device), with_trees(sentences, device), search, lists)
        assert_lists_match(nbest, expected, 40, distinct)


def test_the_lm_score_is_the_same_under_every_bracketing(device, tmp_path):
    toy, model = btg_toy(1, tmp_path, translations=1)
    model.weights = {name: [float(name == "LM0")] * len(w) for name, w in toy.weights.items()}
    search, lists = SearchSettings(NO_PRUNING, decoder="btg"), ListSettings(2000, distinct=False)
    nbest = decode_nbest(model.to(device), with_trees(["a b c d a"], device), search, lists)
    strings = nbest.tolist()[0]
    assert len(strings) > 2 * len(set(strings))
    expected = [toy.lms["LM0"].score(string.split()) for string in strings]
    assert nbest.scores.tolist() == pytest.approx(expected, abs=1e-4)


def test_no_list_has_a_forbidden_inversion(device, tmp_path):
    toy, model = btg_toy(2, tmp_path)
    model.weights = toy.weights | {"Inversion0": [20]}
    words = random_sentences(2, [60])[0].split()
    words[20] = words[45] = "，"
    lists = ListSettings(30, segmentation=True, bracketing=True)
    search = SearchSettings(16, decoder="btg")
    nbest = decode_nbest(model.to(device), with_trees([" ".join(words)], device), search, lists)
    assert len(nbest.scores) == 30
    for merges, phrases in zip(nbest.bracketing.tolist(), nbest.segmentation.tolist(), strict=True):
        inversions = [(start, stop) for start, stop, is_inverted in merges if is_inverted]
        assert inversions and len(merges) == len(phrases) - 1
        assert all(
            stop - start <= 15 and "，" not in words[start:stop] for start, stop in inversions
        )
        for earlier, later in itertools.combinations(phrases, 2):
            if earlier[0] > later[0]:
                assert any(start <= later[0] and earlier[1] <= stop for start, stop in inversions)


def test_pruned_search_ignores_batching_and_device(device, tmp_path, monkeypatch):
    _, model = btg_toy(3, tmp_path, translations=6)
    sentences, search = random_sentences(3, [22, 3, 0, 9]), SearchSettings(7, decoder="btg")
    alone = [decode_nbest(model, with_trees([one]), search, ListSettings(4)) for one in sentences]
    expected = torch.cat([nbest.scores for nbest in alone])
    # Many orders tie here, and another device's rounding ranks those otherwise.
    singles = (with_trees([one], device) for one in sentences)
    alone = [decode_nbest(model.to(device), one, search, ListSettings(4)) for one in singles]
    for budget in (1, 1 << 30):
        monkeypatch.setattr("mt_torch.decode.search.CPU_BATCH_BYTES", budget)
        inputs = with_trees(sentences, device)
        together = decode_nbest(model.to(device), inputs, search, ListSettings(4))
        torch.testing.assert_close(together.scores.cpu(), expected, atol=1e-5, rtol=0)
        assert together.tolist() == [nbest.tolist()[0] for nbest in alone]
        assert decode_best(model, inputs, search).lines() == together.best()


def test_what_the_decoder_cannot_take(tmp_path):
    _, model = btg_toy(4, tmp_path)
    search = SearchSettings(decoder="btg")
    with pytest.raises(InputError, match="needs source trees"):
        decode_best(model, as_inputs(["a"]), search)
    with pytest.raises(InputError, match="lattices need the stack decoder"):
        decode_best(model, Inputs(Lattices.from_arcs([[[Arc("a"), Arc("b")]]])), search)
    with pytest.raises(InputError, match="a feature of the btg decoder only"):
        decode_best(model, as_inputs(["a"]), SearchSettings())
