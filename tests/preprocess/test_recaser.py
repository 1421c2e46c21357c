import random
from itertools import product

import pytest

from mt_torch.preprocess.recaser import Recaser

FORMS = {"ab": ["ab", "Ab", "AB", "aB"], "c": ["c", "C"], "d": ["D"], "new": ["new"]}


def test_viterbi_equals_brute_force(device):
    draw = random.Random(0)
    seen = [*FORMS["ab"], *FORMS["c"], *FORMS["d"]]
    corpus = [" ".join(draw.choices(seen, k=draw.randint(1, 6))) for _ in range(80)]
    recaser = Recaser.fit(corpus, "en", device=device)
    lines = [" ".join(draw.choices(list(FORMS), k=draw.randint(0, 6))) for _ in range(30)]
    recased = recaser.recase(lines)
    assert [line.lower() for line in recased] == lines
    for line, score in zip(lines, recaser.lm.score(recased).tolist(), strict=True):
        casings = map(" ".join, product(*(FORMS[word] for word in line.split())))
        assert score == pytest.approx(float(recaser.lm.score(casings).max()), abs=1e-5)
    assert [recaser.recase([line])[0] for line in lines] == recased


def test_only_the_most_frequent_forms_are_candidates():
    corpus = ["abc", "Abc", "ABc", "ABC"] * 2 + ["x aBc y"]
    assert Recaser.fit(corpus, "en").recase(["x abc y"]) != ["x aBc y"]


def test_unknown_words_take_their_case_from_the_source():
    recaser = Recaser.fit(["voici Paris"], "fr")
    lines = ["voici mcleod-ırak , l' iphone paris", "", "zut"]
    sources = ["Here’s McLeod-Irak's iPhone, PARIS", "", "Drat"]
    assert recaser.recase(lines, sources) == ["voici McLeod-Irak , l' iPhone Paris", "", "zut"]
