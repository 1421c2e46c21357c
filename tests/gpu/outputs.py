"""Compares what a command wrote on two devices."""

import re

import pytest
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file

from mt_torch.corpus.lines import read_lines

NUMBER = re.compile(r"(-?\d+\.\d+(?:e[-+]\d+)?|-?\d+e[-+]\d+|-?\d+)")
TOLERANCE = 1e-3  # relative, or else absolute


def files_in(folder):
    return sorted(path.relative_to(folder) for path in folder.rglob("*") if path.is_file())


def assert_same_outputs(ours, theirs, apart_from=()):
    """Words and integer tensors are equal, and numbers agree within the tolerance."""
    assert files_in(ours) == files_in(theirs)
    for name in files_in(ours):
        if name.name in apart_from:
            continue
        try:
            tensors = [load_file(folder / name) for folder in (ours, theirs)]
        except SafetensorError:
            assert_same_lines(read_lines(ours / name), read_lines(theirs / name))
        else:
            assert_same_tensors(*tensors)


def assert_same_lines(ours, theirs):
    for our_line, their_line in zip(ours, theirs, strict=True):
        if our_line != their_line:
            our_parts, their_parts = NUMBER.split(our_line), NUMBER.split(their_line)
            assert our_parts[::2] == their_parts[::2]
            expected = pytest.approx([*map(float, their_parts[1::2])], TOLERANCE, TOLERANCE)
            assert [*map(float, our_parts[1::2])] == expected, (our_line, their_line)


def assert_same_tensors(ours, theirs):
    assert ours.keys() == theirs.keys()
    for name, values in ours.items():
        columns = [(values, theirs[name])]
        if name == "rows" and values.shape == theirs[name].shape:
            columns = zip(split_automaton(values), split_automaton(theirs[name]), strict=True)
        for found, expected in columns:
            tolerance = TOLERANCE if found.is_floating_point() else 0
            torch.testing.assert_close(found, expected, rtol=tolerance, atol=tolerance, msg=name)


def split_automaton(rows):
    """An LM's words and next states, and the scores whose bits lie between them."""
    return rows[:, ::2], rows[:, 1].view(torch.float32).nan_to_num()
