import math
import random
from collections import Counter
from itertools import pairwise

import pytest
import torch

from mt_torch import InputError
from mt_torch.lm import classes as clustering
from mt_torch.lm.classes import cluster_words
from mt_torch.tensors.text import Text


def likelihood(lines, classes):
    rows = [["edge", *(classes[word] for word in line.split()), "edge"] for line in lines if line]
    pairs = Counter(pair for row in rows for pair in pairwise(row))
    totals = Counter(number for row in rows for number in row[1:-1])
    by_pair, by_class = (sum(n * math.log(n) for n in c.values()) for c in (pairs, totals))
    return by_pair - 2 * by_class


def classes_of(lines, count, device="cpu", iterations=50):
    text = Text.from_lines(lines).to(device)
    return dict(
        zip(text.vocabulary.words, cluster_words(text, count, iterations).tolist(), strict=True)
    )


def parts_of_speech(sentences):
    rng = random.Random(0)
    return [" ".join(f"{tag}{rng.randrange(5)}" for tag in "DANV") for _ in range(sentences)]


@pytest.mark.parametrize("seed", range(3))
def test_no_exchange_improves_the_classes(device, seed, monkeypatch):
    monkeypatch.setattr(clustering, "_TABLE_SIZE", 8)
    rng = random.Random(seed)
    lines = [" ".join(rng.choices("aaabbcdefghij", k=rng.randrange(7))) for _ in range(30)]
    found = classes_of(lines, 4, device)
    best = max(likelihood(lines, found | {word: new}) for word in found for new in range(4))
    assert likelihood(lines, found) == pytest.approx(best)


def test_words_that_move_together_keep_the_counts_right(device, monkeypatch):
    monkeypatch.setattr(clustering, "_BATCHES", 3)
    start, states = clustering._start, []
    monkeypatch.setattr(clustering, "_start", lambda *a: states.append(start(*a)) or states[0])
    rng = random.Random(0)
    lines = [" ".join(rng.choices("abcdefghijklmnop", k=6)) for _ in range(20)]
    found = classes_of(lines, 3, device, iterations=2)
    expected = torch.zeros((2, 4, 4), dtype=torch.int64)
    for line in lines:
        for left, right in pairwise([3, *map(found.get, line.split()), 3]):
            expected[0, right, left] += 1
            expected[1, left, right] += 1
    assert states[0].pairs.tolist() == expected.flatten().tolist()


@pytest.mark.usefixtures("device")
def test_the_command_finds_parts_of_speech(cli):
    output = cli("cluster", "-", "--classes", 4, stdin="\n".join(parts_of_speech(300)))
    rows = [line.split("\t") for line in output.splitlines()]
    assert len(rows) == 20
    assert len({(word[0], number) for word, number in rows}) == len({n for _, n in rows}) == 4


def test_few_words_or_none():
    assert classes_of([], 5) == classes_of([""], 5) == {}
    assert sorted(classes_of(["a b"], 5).values()) == [0, 1]
    with pytest.raises(InputError, match="1 to 2000 classes"):
        classes_of(["a"], 10**6)
