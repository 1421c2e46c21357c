import random

import pytest
from sacrebleu.metrics import TER

from mt_torch.metrics.scoring import Ter
from tests.metrics.samples import HYPOTHESES, REFERENCES


def assert_as_sacrebleu(hypotheses, references, device="cpu"):
    oracle = TER(case_sensitive=True)
    scores = map(oracle.sentence_score, hypotheses, zip(*references, strict=True))
    expected = [[score.num_edits, score.ref_length] for score in scores]
    assert (
        Ter(references, lowercase=False, device=device).statistics(hypotheses).tolist() == expected
    )


def scrambled(rng, words):
    """With a few phrases moved, and a few words dropped or replaced."""
    words = [rng.choice([word] * 6 + ["x", ""]) for word in words]
    for _ in range(3):
        first, middle, stop = sorted(rng.choices(range(len(words) + 1), k=3))
        words[first:stop] = words[middle:stop] + words[first:middle]
    return " ".join(words)


def test_a_moved_phrase_is_one_edit(device):
    statistics = Ter([["a b c d e", "a b", ""]], device=device).statistics(["c d e a b", "", "a"])
    assert statistics.tolist() == [[1, 5], [2, 2], [1, 0]]


def test_the_closest_reference_counts(device):
    assert_as_sacrebleu(HYPOTHESES, REFERENCES, device)


def test_ties_between_shifts_fall_as_in_sacrebleu():
    rng = random.Random(0)
    references = [rng.choices("abcd", k=rng.randrange(12)) for _ in range(300)]
    hypotheses = [scrambled(rng, words) for words in references]
    assert_as_sacrebleu(hypotheses, [list(map(" ".join, references))])


@pytest.mark.parametrize(
    ("length", "reference_length", "vocabulary"),
    [(30, 30, 2), (70, 70, 500), (2, 130, 9), (130, 2, 9), (12, 70, 30)],
)
def test_the_search_has_sacrebleus_limits(length, reference_length, vocabulary):
    rng = random.Random(1)
    words = [str(rng.randrange(vocabulary)) for _ in range(max(length, reference_length))]
    assert_as_sacrebleu([scrambled(rng, words[-length:])], [[" ".join(words[:reference_length])]])
