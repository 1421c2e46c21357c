"""The kernel checks must notice a race, even one that no order of the lanes would show."""

from collections import Counter

import pytest
import torch

from mt_torch.kernels.intrinsics import atomic_add
from mt_torch.kernels.launch import kernel
from tests.kernel_checks import checked_lanes


@kernel(grain=1)
def _add_atomically(lane, cells):
    atomic_add(cells, 0, 1)


@kernel(grain=1)
def _add_plainly(lane, cells):
    cells[0] += 1


@kernel(grain=1)
def _read_a_neighbour(lane, cells):
    cells[lane] = cells[(lane + 1) % len(cells)] + 1


def test_atomic_adds_pass_and_count_once():
    cells = torch.zeros(6, dtype=torch.int64)
    with checked_lanes(Counter()):
        _add_atomically(6, cells)
    assert cells[0] == 6


@pytest.mark.parametrize("racing", [_add_plainly, _read_a_neighbour])
def test_a_shared_cell_is_noticed(racing):
    with checked_lanes(Counter()), pytest.raises(AssertionError, match="share a cell"):
        racing(6, torch.zeros(6, dtype=torch.int64))
