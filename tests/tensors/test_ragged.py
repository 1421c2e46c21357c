import torch
from hypothesis import given
from hypothesis import strategies as st

from mt_torch.tensors.ragged import Ragged, expand_ranges

ROWS = st.lists(st.lists(st.integers(-9, 9), max_size=5), max_size=6)


@given(rows=ROWS, data=st.data())
def test_operations_match_lists(device, rows, data):
    ragged = Ragged.from_lists(rows, device=device)
    assert ragged.tolist() == rows
    assert ragged.row_ids().tolist() == [r for r, row in enumerate(rows) for _ in row]
    assert ragged.positions().tolist() == [i for row in rows for i in range(len(row))]
    assert ragged.with_values(ragged.values.double()).sum().tolist() == list(map(sum, rows))
    assert ragged.filter(ragged.values > 0).tolist() == [[v for v in row if v > 0] for row in rows]
    assert Ragged.concatenate([ragged, ragged]).tolist() == rows + rows
    if rows:
        picked = data.draw(st.lists(st.integers(0, len(rows) - 1)))
        selected = ragged.select(torch.tensor(picked, dtype=torch.int64, device=device))
        assert selected.tolist() == [rows[r] for r in picked]
        assert ragged.slice(1, 3).tolist() == rows[1:3]


def test_rows_of_vectors(device):
    ragged = Ragged(torch.arange(8.0).view(4, 2), torch.tensor([0, 1, 1, 4])).to(device)
    selected = ragged.select(torch.tensor([2, 0], device=device))
    assert selected.tolist() == [[[2, 3], [4, 5], [6, 7]], [[0, 1]]]
    assert ragged.sum().tolist() == [[0, 1], [0, 0], [12, 15]]


def test_expand_ranges(device):
    owners, members = expand_ranges(*torch.tensor([[5, 9, 0], [2, 0, 1]], device=device))
    assert (owners.tolist(), members.tolist()) == ([0, 0, 2], [5, 6, 0])
