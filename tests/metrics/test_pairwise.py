import random

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sacrebleu.metrics import BLEU, CHRF

from mt_torch import InputError, NBest
from mt_torch.metrics import pairwise
from mt_torch.metrics.pairwise import expected_utility

ORACLES = {
    "chrf": CHRF(),
    "bleu": BLEU(tokenize="none", effective_order=True),
}
WORDS = ["a", "bb", "cab", "é", "你好", "|||"]


def check(lists, metric, device="cpu"):
    nbest = NBest.from_lists(lists).to(device)
    weights = [[(place + 1) % 3 for place in range(len(row))] for row in lists]
    flat = nbest.scores.new_tensor([weight for row in weights for weight in row])
    expected = [
        sum(
            weight * ORACLES[metric].sentence_score(hypothesis, [reference]).score
            for reference, weight in zip(row, row_weights, strict=True)
        )
        for row, row_weights in zip(lists, weights, strict=True)
        for hypothesis in row
    ]
    found = expected_utility(nbest.hypotheses, nbest.offsets, flat, metric)
    assert found.tolist() == pytest.approx(expected)


@pytest.mark.parametrize("metric", ORACLES)
def test_long_hypotheses_with_repeats_equal_sacrebleu(metric, device):
    draw = random.Random(0)
    lists = [[" ".join(draw.choices(WORDS, k=k)) for k in (150, 140, 3, 0)], [], ["a"], ["", ""]]
    check(lists, metric, device)


@pytest.mark.parametrize("metric", ORACLES)
@given(st.lists(st.lists(st.lists(st.sampled_from(WORDS)).map(" ".join), max_size=4), max_size=3))
def test_any_lists_equal_sacrebleu(metric, lists):
    check(lists, metric)


def test_chrf_ignores_every_kind_of_space():
    check([["a\u00a0b c", "ab\u3000c", "\u00a0"]], "chrf")


def test_batches_change_nothing(monkeypatch):
    nbest = NBest.from_lists([["a bb cab", "a cab"], [], ["bb", "bb bb", "a"], ["cab é"]])
    arguments = nbest.hypotheses, nbest.offsets, torch.ones_like(nbest.scores), "chrf"
    together = expected_utility(*arguments)
    monkeypatch.setattr(pairwise, "_CPU_BATCH_BYTES", 1)
    assert expected_utility(*arguments).equal(together)


def test_a_huge_list_is_refused():
    nbest = NBest.from_lists([["a"] * (pairwise.MAX_LIST_SIZE + 1)])
    with pytest.raises(InputError, match="10,001 hypotheses"):
        expected_utility(nbest.hypotheses, nbest.offsets, nbest.scores, "bleu")
