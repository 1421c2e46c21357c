from collections import Counter
from itertools import chain, combinations, product

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mt_torch.maxent.examples import AlignedCorpus, extract_block_pairs, extract_bracketings
from mt_torch.maxent.settings import ExampleSettings


@st.composite
def sentence_pairs(draw):
    height, width = draw(st.integers(0, 7)), draw(st.integers(0, 8))
    cells = list(product(range(height), range(width)))
    matching = zip(range(height), draw(st.permutations(range(width))), strict=False)
    noise = draw(st.sets(st.sampled_from(cells), max_size=2)) if cells else set()
    return height, width, {link for link in matching if draw(st.integers(0, 4))} | noise


def gather(pairs, device):
    source, target = (["w " * pair[side] for pair in pairs] for side in (0, 1))
    links = [" ".join(f"{i}-{j}" for i, j in pair[2]) for pair in pairs]
    return AlignedCorpus.gather(source, target, links, device=device)[:3]


def all_blocks(height, width, links):
    """Every consistent pair of spans, loose ones included."""
    spans = product(combinations(range(height + 1), 2), combinations(range(width + 1), 2))
    for (a, b), (c, d) in spans:
        sides = [(a <= i < b, c <= j < d) for i, j in links]
        if (True, True) in sides and all(x == y for x, y in sides):
            yield a, b, c, d


def listed(pairs, source, target):
    columns = [pairs.sentences[:, None], pairs.labels[:, None], pairs.weights[:, None]]
    columns.append(pairs.source - source.ids.offsets[pairs.sentences, None])
    columns.append(pairs.target - target.ids.offsets[pairs.sentences, None])
    return [tuple(chain(*row)) for row in zip(*(c.tolist() for c in columns), strict=True)]


@given(st.lists(sentence_pairs(), max_size=3), st.integers(2, 8))
def test_pairs_equal_enumeration(device, pairs, window):
    expected = set()
    for sentence, pair in enumerate(pairs):
        for (a, b, c, d), (e, f, g, h) in product(list(all_blocks(*pair)), repeat=2):
            if b == e and f - a <= window and (d == g or h == c):
                expected.add((sentence, int(h == c), 1.0, a, b, f, c, d, g, h))
    source, target, links = gather(pairs, device)
    found = extract_block_pairs(source, target, links, ExampleSettings(window, per_gap=0))
    found = listed(found, source, target)
    assert set(found) <= expected
    assert sorted(row[:6] for row in found) == sorted({row[:6] for row in expected})


@given(st.lists(sentence_pairs(), min_size=1, max_size=3), st.integers(1, 4))
def test_each_gap_weighs_one_wherever_its_sentence_stands(device, pairs, per_gap):
    def extract(pairs, per_gap):
        corpus = gather(pairs, device)
        return listed(extract_block_pairs(*corpus, ExampleSettings(per_gap=per_gap)), *corpus[:2])

    everything, sample = extract(pairs, 0), extract(pairs, per_gap)
    sizes = Counter((row[0], row[4]) for row in everything)
    assert Counter((r[0], r[4]) for r in sample) == {g: min(n, per_gap) for g, n in sizes.items()}
    for sentence, label, weight, *edges in sample:
        assert (sentence, label, 1.0, *edges) in everything
        assert weight == pytest.approx(1 / min(sizes[sentence, edges[1]], per_gap))
    alone = [row[1:] for row in extract(pairs[-1:], per_gap)]
    assert alone == [row[1:] for row in sample if row[0] == len(pairs) - 1]


@given(st.lists(sentence_pairs(), max_size=3), st.integers(2, 8))
def test_bracketings_equal_enumeration(device, pairs, window):
    expected = [
        (sentence, a, b, int(any(block[:2] == (a, b) for block in all_blocks(*pair))))
        for sentence, pair in enumerate(pairs)
        for a, b in combinations(range(pair[0] + 1), 2)
        if 2 <= b - a <= window and any(a <= i < b for i, _ in pair[2])
    ]
    corpus = gather(pairs, device)
    (sentences, starts, ends), labels = extract_bracketings(*corpus, window)
    shifts = corpus[0].ids.offsets[sentences]
    columns = sentences, starts - shifts, ends - shifts, labels
    assert list(zip(*(column.tolist() for column in columns), strict=True)) == expected
