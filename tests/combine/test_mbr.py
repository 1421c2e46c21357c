from collections import Counter

import pytest
import sacrebleu
import torch

from mt_torch import InputError, NBest
from mt_torch.combine import rank_by_utility

LISTS = [["Yes, I do.", "Yes, I do think so.", "No!", "Yes, I do."], [], ["No!", "Not (yet)."]]
TOTALS = [[-1, -1.5, -2, -3], [], [-1, -1.1]]
OTHERS = [["Yes I think so.", "No!"], ["a"], ["Not yet."]]
SENTENCE_SCORES = {"bleu": sacrebleu.sentence_bleu, "chrf": sacrebleu.sentence_chrf}


def expected(score, lists, references, totals):
    rows = []
    for row, others, scores in zip(lists, references, totals, strict=True):
        pairs = list(zip(others, torch.tensor(scores).double().softmax(0).tolist(), strict=True))
        rows += sorted((sum(p * score(h, [r]).score for r, p in pairs) for h in row), reverse=True)
    return pytest.approx(rows)


@pytest.mark.parametrize("as_function", [False, True])
@pytest.mark.parametrize("name", SENTENCE_SCORES)
def test_utilities_on_raw_text_are_sacrebleus(name, as_function, device):
    score, nbest = SENTENCE_SCORES[name], NBest.from_lists(LISTS, TOTALS).to(device)

    def function(hypotheses, references):
        return [score(h, [r]).score for h, r in zip(hypotheses, references, strict=True)]

    metric = function if as_function else name
    assert rank_by_utility(nbest, metric).scores.tolist() == expected(score, LISTS, LISTS, TOTALS)
    found = rank_by_utility(nbest, metric, references=OTHERS).scores.tolist()
    assert found == expected(score, LISTS, OTHERS, [[0] * len(row) for row in OTHERS])


def test_chinese_is_compared_by_character():
    lists = [["今天下雨", "我们明天去北京", "我们今天去北京", "他们明天去北京"]]
    assert rank_by_utility(lists, "bleu").best() == ["我们明天去北京"]


@pytest.mark.parametrize("sources", [None, ["one", "two", "three"]])
def test_a_function_gets_each_distinct_pair_once_in_batches(sources):
    batches = []

    def utility(*columns):
        batches.append(list(zip(*columns, strict=True)))
        return torch.ones(len(columns[0]), requires_grad=True)

    rank_by_utility(LISTS, utility, sources=sources, batch_size=5)
    names = sources or [None] * 3
    wanted = {
        (h, r, s)[: 3 if s else 2]
        for row, s in zip(LISTS, names, strict=True)
        for h in row
        for r in row
    }
    assert Counter(pair for batch in batches for pair in batch) == Counter(wanted)
    assert [len(batch) for batch in batches[:-1]] == [5, 5]


def test_mistakes_are_explained():
    for result in [1.0], [torch.nan] * 4:
        with pytest.raises(InputError, match="one finite number for each of 4 pairs"):
            rank_by_utility([["a", "b"]], lambda h, r, result=result: result)
    with pytest.raises(InputError, match="sentence id 0 has no pseudo-references"):
        rank_by_utility([["a"]], references=[[]])
    with pytest.raises(InputError, match="1 lists, but pseudo-references for 2"):
        rank_by_utility([["a"]], references=[["a"], ["b"]])
