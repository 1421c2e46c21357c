import torch
from hypothesis import given
from hypothesis import strategies as st

from mt_torch.tensors.sorting import best_first, best_of_each


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(-2, 2)), max_size=20), st.integers(1, 4))
def test_ranks_as_a_stable_sort_does(device, rows, most):
    groups, scores = torch.tensor(rows, dtype=torch.int64, device=device).view(-1, 2).T
    order = sorted(range(len(rows)), key=lambda row: (rows[row][0], -rows[row][1]))
    kept = [[row for row in order if rows[row][0] == group][:most] for group in range(4)]
    assert best_first(groups, scores.float()).tolist() == order
    assert best_of_each(groups, scores.float(), most).tolist() == [r for k in kept for r in k]
