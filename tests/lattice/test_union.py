from itertools import product

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mt_torch.lattice.respelling import segmentation_lattices, weigh_segmentations
from mt_torch.tensors.text import Text

SEGMENTS = st.lists(st.sampled_from("abc"), min_size=1, max_size=4)


def all_paths(lattices, number):
    """Every (words, score) from the first node to the last, by walking the arcs."""
    offsets, ends, scores = (
        t.tolist() for t in (lattices.arc_offsets, lattices.ends, lattices.scores)
    )
    words = [lattices.vocabulary.words[word] for word in lattices.words.tolist()]
    first, stop = lattices.node_offsets[number : number + 2].tolist()

    def walk(node):
        if node == stop - 1:
            yield (), 0.0
        for arc in range(offsets[node], offsets[node + 1]):
            assert node < ends[arc] < stop
            for rest, score in walk(ends[arc]):
                yield (words[arc], *rest), score + scores[arc]

    return sorted(walk(first))


def test_schemes_weigh_less_the_more_they_split():
    assert weigh_segmentations([["ab"], ["a", "b"], ["a", "b", "c"]]) == {
        ("ab",): 0,
        ("a", "b"): -0.5,
        ("a", "b", "c"): -1,
    }
    assert weigh_segmentations([["ab"], ["ab"], ["a", "b"]]) == {("ab",): 0, ("a", "b"): -1}


@given(
    schemes=st.fixed_dictionaries(dict.fromkeys("xyz", st.lists(SEGMENTS, min_size=1, max_size=3))),
    sentences=st.lists(st.lists(st.sampled_from("xyz"), max_size=3), max_size=4),
)
def test_the_paths_are_all_choices_of_one_segmentation_per_word(schemes, sentences):
    paths = {word: weigh_segmentations(ways) for word, ways in schemes.items()}
    lattices = segmentation_lattices(Text.from_lines(map(" ".join, sentences)), paths.__getitem__)
    assert len(lattices) == len(sentences)
    for number, words in enumerate(sentences):
        choices = product(*(paths[word].items() for word in words))
        expected = [(sum((s for s, _ in c), ()), sum(w for _, w in c)) for c in choices]
        assert all_paths(lattices, number) == sorted(expected)


def test_shared_segments_have_one_arc(device):
    paths = {("and", "books", "my"): 0.0, ("and", "book", "s", "my"): -0.5}
    lattices = segmentation_lattices(Text.from_lines(["word"]).to(device), lambda _: paths)
    assert lattices.device == device
    assert len(lattices.words) == 5
    assert dict(all_paths(lattices, 0)) == pytest.approx(paths)
