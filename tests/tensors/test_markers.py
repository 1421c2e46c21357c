from hypothesis import given
from hypothesis import strategies as st

from mt_torch.tensors.ragged import Ragged, between_boundaries, enclose


@given(st.lists(st.lists(st.integers(0, 3), max_size=3), max_size=4))
def test_markers_stand_around_and_between_rows(device, rows):
    sentences = Ragged.from_lists(rows, device=device)
    assert enclose(sentences, 8, 9).tolist() == [[8, *row, 9] for row in rows]
    values, places = between_boundaries(sentences, 9)
    assert values.tolist() == [9, *(word for row in rows for word in (*row, 9))]
    assert places.equal((values == 9).nonzero().squeeze(1))
