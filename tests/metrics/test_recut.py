from functools import cache
from itertools import combinations_with_replacement, pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mt_torch import InputError
from mt_torch.metrics.recut import MAX_WORDS, recut

WORDS = st.text("abc", max_size=4)


@cache
def distance(one, other):
    if not one or not other:
        return len(one) + len(other)
    replaced = distance(one[1:], other[1:]) + (one[0] != other[0])
    return min(replaced, distance(one[1:], other) + 1, distance(one, other[1:]) + 1)


@given(st.lists(WORDS, max_size=3), st.lists(WORDS, min_size=1, max_size=4))
def test_no_other_cut_is_closer(hypotheses, reference):
    words = "".join(hypotheses)
    cut = recut([" ".join(line) for line in hypotheses], [" ".join(line) for line in reference])
    cut = [line.replace(" ", "") for line in cut]
    assert ("".join(cut), len(cut)) == (words, len(reference))
    lowest = min(
        sum(map(distance, [words[a:b] for a, b in pairwise([0, *cuts, len(words)])], reference))
        for cuts in combinations_with_replacement(range(len(words) + 1), len(reference) - 1)
    )
    assert sum(map(distance, cut, reference)) == lowest


def test_case_and_punctuation_do_not_hide_a_match():
    cut = recut(["well um uh thanks bye", "now"], ["Well.", "Thanks!", "Bye now."])
    assert cut == ["well um uh", "thanks", "bye now"]


def test_too_much_text_is_refused():
    with pytest.raises(InputError, match="talk by talk"):
        recut(["a " * (MAX_WORDS + 1)], ["a"])
