import math
import statistics
from collections import Counter

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from mt_torch import NBest
from mt_torch.align.table import TranslationTable
from mt_torch.combine import expansion as expansion_module
from mt_torch.combine.expansion import MAX_WORDS, Expansion, starting_weights
from mt_torch.combine.ngram_graph import WordModels
from mt_torch.combine.settings import CombinationSettings
from mt_torch.lm.kneser_ney import estimate_kneser_ney
from mt_torch.tensors.text import Text
from mt_torch.tensors.vocabulary import Vocabulary
from mt_torch.tune.reranking import rerank

SYSTEMS = [
    [["a b c", "a b b c", "z"], [], ["b", ""], []],
    [["c b a", "a b c"], ["a z a"], ["b c"], []],
]
SOURCES = ["x y w", "", "y", "x"]
DIRECT = {("x", "a"): 0.7, ("x", "b"): 0.3, ("y", "b"): 0.9, (None, "c"): 0.2}
INVERSE = {("a", "x"): 0.6, ("b", "y"): 0.8, ("c", "y"): 0.1, (None, "x"): 0.05}


def table(entries, given_words, predicted_words):
    ids = [[[*given_words, None].index(g), predicted_words.index(p)] for g, p in entries]
    vocabularies = map(Vocabulary.from_words, (given_words, predicted_words))
    pairs = torch.tensor(ids, dtype=torch.int32).T.contiguous()
    return TranslationTable(*vocabularies, pairs, torch.tensor(list(entries.values())))


@pytest.fixture(scope="module")
def models(device):
    lm = estimate_kneser_ney(Text.from_lines(["a b c", "b b a", "c a"]), 3)
    tables = table(DIRECT, list("xy"), list("cba")), table(INVERSE, list("abc"), list("yx"))
    return WordModels(*(model.to(device) for model in (lm, *tables)))


def expand(systems, weights, settings, models=None, sources=None, device="cpu"):
    lists = [NBest.from_lists(system).to(device) for system in systems]
    text = sources and Text.from_lines(sources).to(device)
    return rerank(Expansion.build(lists, settings, models, text).candidates(weights), weights)


def ngrams(line, order):
    words = ["<s>", *line.split(), "</s>"]
    return Counter(tuple(words[at : at + order]) for at in range(len(words) - order + 1))


def support(line, lists, scale):
    """Expected clipped matches by order. The start marker alone is no match."""
    matches = [0.0] * 4
    for row in filter(None, lists):
        scores = [-math.log(rank + 1) for rank in range(len(row))]
        masses = [math.exp(scale * score / (statistics.pstdev(scores) or 1)) for score in scores]
        for other, mass in zip(row, masses, strict=True):
            for order in range(4):
                shared = (ngrams(line, order + 1) & ngrams(other, order + 1)).total() - (order == 0)
                matches[order] += shared * mass / sum(masses) / len(lists)
    return matches


def ibm1(entries, given_words, predicted_words):
    total = 0
    for word in predicted_words:
        mass = sum(entries.get((other, word), 0) for other in [None, *given_words])
        total += math.log(max(mass, 1e-7) / (len(given_words) + 1))
    return total


def test_features_equal_their_formulas(models, device):
    weights = starting_weights(True) | {"LM": [0.3], "IBM1": [0.1], "InverseIBM1": [0.2]}
    found = expand(SYSTEMS, weights, CombinationSettings(beam=4), models, SOURCES, device)
    assert found.sizes[0] > 4 and found.sizes[3] == 0
    rows = zip(found.sentence_ids().tolist(), found.hypotheses.lines(), found.features, strict=True)
    for sentence, line, features in rows:
        lists, source = [system[sentence] for system in SYSTEMS], SOURCES[sentence].split()
        expected = [*support(line, lists, 2), *support(line, lists, 0), len(line.split())]
        expected += [float(models.lm.score([line]))]
        expected += [ibm1(DIRECT, source, line.split()), ibm1(INVERSE, line.split(), source)]
        assert features.tolist() == pytest.approx(expected, abs=1e-4)


def chains(lines, overlap):
    """Every sentence within the length limit whose n-grams of `overlap + 1` tokens all occur."""
    padded = [["<s>"] * overlap + line.split() + ["</s>"] for line in lines]
    seen = {tuple(row[at : at + overlap + 1]) for row in padded for at in range(len(row) - overlap)}
    prefixes, found = [("<s>",) * overlap], set()
    for _ in range(max(len(line.split()) for line in lines) + 3):
        longer = [(*p, gram[-1]) for p in prefixes for gram in seen if gram[:-1] == p[-overlap:]]
        found |= {" ".join(row[overlap:-1]) for row in longer if row[-1] == "</s>"}
        prefixes = [row for row in longer if row[-1] != "</s>"]
    return found


@given(
    st.lists(st.lists(st.sampled_from("abc"), max_size=3).map(" ".join), min_size=1, max_size=4),
    st.integers(1, 3),
)
def test_a_wide_beam_finds_exactly_the_chains_of_ngrams(lines, overlap):
    found = expand([[lines]], starting_weights(False), CombinationSettings(1000, overlap))
    assert sorted(found.tolist()[0]) == sorted(chains(lines, overlap))


def test_expansion_makes_a_correct_sentence_that_is_in_no_list():
    lines = [
        "me would like a room with a view",
        "i would like the room with a view",
        "i would like a room with a sight",
    ]
    found = expand([[[line]] for line in lines], starting_weights(False), CombinationSettings(2))
    assert found.best() == ["i would like a room with a view"]


def test_batches_and_order_change_nothing(models, device, monkeypatch):
    weights, settings = starting_weights(True) | {"InverseIBM1": [0.2]}, CombinationSettings(3)
    together = expand(SYSTEMS, weights, settings, models, SOURCES, device)
    monkeypatch.setattr(expansion_module, "_CPU_BATCH_BYTES", 1)
    backwards = [system[::-1] for system in SYSTEMS]
    apart = expand(backwards, weights, settings, models, SOURCES[::-1], device)
    assert apart.tolist()[::-1] == together.tolist()


def test_a_sentence_past_the_limit_is_left_to_the_vote():
    found = expand(
        [[["a " * (MAX_WORDS + 1)], ["b"]]], starting_weights(False), CombinationSettings()
    )
    assert found.tolist() == [[], ["b"]]
