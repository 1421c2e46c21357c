from typing import get_args

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from mt_torch.align.settings import Heuristic
from mt_torch.align.symmetrize import LinkPosteriors
from mt_torch.errors import InputError
from mt_torch.tensors.ragged import Ragged, offsets_of

SIZE = 6
CHOICES = st.lists(st.none() | st.integers(0, SIZE - 1), min_size=SIZE, max_size=SIZE)


def on_sets(forward, reverse, heuristic):
    """The heuristics as Koehn et al. describe them, in Moses' order, on (target, source) sets."""
    plain = {"forward": forward, "reverse": reverse, "union": forward | reverse}
    if heuristic in plain:
        return plain[heuristic]
    links = forward & reverse
    steps = [(-1, 0), (0, -1), (1, 0), (0, 1)] if "grow" in heuristic else []
    steps += [(-1, -1), (-1, 1), (1, -1), (1, 1)] if "diag" in heuristic else []

    def free(link):
        return [all(link[side] != other[side] for other in links) for side in (0, 1)]

    for _ in range(2 * SIZE):
        for t, s in sorted(forward | reverse):
            for near in [(t + dt, s + ds) for dt, ds in steps if (t, s) in links]:
                if near in forward | reverse and any(free(near)):
                    links.add(near)
    if "final" in heuristic:
        for link in sorted(forward - reverse) + sorted(reverse - forward):
            if (all if heuristic.endswith("and") else any)(free(link)):
                links.add(link)
    return links


def posteriors_of(directions, device):
    rows = [sorted((s, t) for t, s in forward | reverse) for forward, reverse in directions]
    links = torch.tensor([link for row in rows for link in row], dtype=torch.int32).view(-1, 2)
    candidates = Ragged(links, offsets_of(torch.tensor([len(row) for row in rows])))
    probabilities = [
        [
            0.9 if (t, s) in pair[side] else 0.1
            for pair, row in zip(directions, rows, strict=True)
            for s, t in row
        ]
        for side in (0, 1)
    ]
    return LinkPosteriors(candidates.to(device), *torch.tensor(probabilities, device=device))


@given(
    st.lists(st.tuples(CHOICES, CHOICES, st.sets(st.integers(0, SIZE - 1))), min_size=1, max_size=8)
)
def test_heuristics_equal_their_definitions(device, sentences):
    directions = []
    for sources, targets, agreeing in sentences:
        forward = {(t, s) for t, s in enumerate(sources) if s is not None}
        chosen = dict(enumerate(targets)) | {s: t for t, s in sorted(forward) if t in agreeing}
        directions.append((forward, {(t, s) for s, t in chosen.items() if t is not None}))
    posteriors = posteriors_of(directions, device)
    for heuristic in set(get_args(Heuristic)) - {"posterior"}:
        expected = [sorted([s, t] for t, s in on_sets(*pair, heuristic)) for pair in directions]
        assert posteriors.links(heuristic).tolist() == expected, heuristic


def test_the_threshold_applies_to_the_geometric_mean():
    posteriors = posteriors_of([({(0, 0), (1, 0)}, {(0, 0)})], "cpu")
    assert posteriors.links("posterior", 0.29).tolist() == [[[0, 0], [0, 1]]]
    assert posteriors.links("posterior", 0.31).tolist() == [[[0, 0]]]
    with pytest.raises(InputError, match="threshold"):
        posteriors.links("posterior", float("nan"))
    with pytest.raises(InputError, match="use posterior"):
        posteriors.links("gdfa")
