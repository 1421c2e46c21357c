"""The comparison across devices must fail where the outputs differ."""

from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

from tests.gpu.outputs import assert_same_tensors

WORD, SCORE, NEXT_STATE = range(3)


@pytest.mark.parametrize("column", [WORD, SCORE, NEXT_STATE])
def test_every_column_of_a_language_model_counts(column):
    stored = load_file(Path(__file__).parents[1] / "stored/1/stack/lm-0.safetensors")
    rows = stored["rows"].clone()
    rows[:, SCORE] = (rows[:, SCORE].view(torch.float32) * 1.0001).view(torch.int32)
    assert_same_tensors(stored | {"rows": rows}, stored)
    row = rows[:, SCORE].view(torch.float32).argmin()
    rows[row, column] += 1 << 22 if column == SCORE else 1
    with pytest.raises(AssertionError):
        assert_same_tensors(stored | {"rows": rows}, stored)
