import math
from decimal import Decimal

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from mt_torch.tensors.numbers import format_floats, parse_floats
from mt_torch.tensors.tokens import Tokens, byte_tensor, join_lines


def parse(words):
    tokens = Tokens.split(byte_tensor(join_lines(words)))
    return parse_floats(tokens, torch.arange(len(words))).tolist()


def test_numbers_are_read_as_python_reads_them(device):
    words = ["0", "-.5", "+3.", "1E+3", "2.5e-50", "0e999", "1e999", "1e-999", "7" * 40 + ".5"]
    assert parse(words) == pytest.approx(list(map(float, words)), rel=1e-14, abs=0)
    assert all(map(math.isnan, parse(["-", ".", "e5", "1e", "1.2.3", "1,5", "nan", "inf", "1x"])))


@given(st.lists(st.floats(1e-200, 1e200)))
def test_any_printed_float_is_read_back(values):
    assert parse(list(map(repr, values))) == pytest.approx(values, rel=1e-14, abs=0)


@pytest.mark.parametrize("decimals", [0, 1, 6])
def test_formatting_equals_pythons_without_trailing_zeros(device, decimals):
    values = [0, -1e-9, 1, -10, 100.26, -0.000123, 0.9999999, 123456789.0123]
    lines = format_floats(torch.tensor(values, dtype=torch.float64, device=device), decimals)
    expected = [f"{Decimal(f'{value:z.{decimals}f}').normalize():f}\n" for value in values]
    assert [bytes(row).decode() for row in lines.tolist()] == expected
