"""Parses the fields of n-best lines, one whole column at a time."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from mt_torch.errors import InputError, StrPath
from mt_torch.kernels.devices import CPU
from mt_torch.nbest.features import Layout
from mt_torch.tensors.numbers import parse_floats
from mt_torch.tensors.ragged import Ragged
from mt_torch.tensors.text import Text
from mt_torch.tensors.tokens import Tokens, byte_tensor, split_words

UNLABELLED = "Features"  # the name of values that come before any label

NUMBER = re.compile(r"[-+]?(\d+(\.\d*)?|\.\d+)([eE][-+]?\d+)?")
LINK = re.compile(r"(\d{1,9})-(\d{1,9})")
SPANS = re.compile(r"(\d{1,9})(?:-(-?\d{1,9}))?=(\d{1,9})(?:-(-?\d{1,9}))?")


@dataclass(frozen=True)
class Column:
    """One field of H lines, and where those lines are, for error messages."""

    data: bytes  # each cell ends with a newline
    path: StrPath
    line_numbers: Sequence[int] | Tensor

    def error(self, row: int, cause: str) -> InputError:
        return InputError(cause, self.path, int(self.line_numbers[row]))


def parse_totals(column: Column) -> Tensor:
    """One number per line: float64 [H]."""
    tokens = Tokens.split(byte_tensor(column.data))
    _require(column, tokens.offsets.diff() == 1, "needs one total score after its features")
    return _parse_numbers(column, tokens, [0]).squeeze(1)


def parse_features(column: Column) -> tuple[Tensor, Layout]:
    """Values after labels such as `LM0=` or `lm:`, the same on every line: float32 [H, F]."""
    data = column.data.replace(b"=", b"= ")  # Some decoders write `LM0=-9.1`.
    words = split_words(data[: data.index(b"\n")].decode())
    labels = [place for place, word in enumerate(words) if word.endswith(("=", ":"))]
    places: dict[str, list[int]] = {}
    name = UNLABELLED
    for place, word in enumerate(words):
        if word.endswith(("=", ":")):
            name = word[:-1]
        else:
            places.setdefault(name, []).append(place)
    layout = {name: len(values) for name, values in places.items()}

    tokens = Tokens.split(byte_tensor(data))
    mismatch = features_mismatch(layout)
    _require(column, tokens.offsets.diff() == len(words), mismatch)
    label_hashes = tokens.hashes.view(len(column.line_numbers), len(words))[:, labels]
    _require(column, (label_hashes == label_hashes[0]).all(1), mismatch)
    values = _parse_numbers(column, tokens, [place for row in places.values() for place in row])
    return values.float(), layout


def features_mismatch(layout: Layout) -> str:
    expected = ", ".join(f"{count} of {name}" for name, count in layout.items())
    return (
        f"does not have the same features as the lines before it ({expected or 'none'}); "
        "every line needs them all, in the same order"
    )


def parse_alignment(column: Column) -> Ragged:
    """Rows of int32 [n, 2]."""
    return _parse_tuples(
        column, LINK, "a link such as 0-1", lambda source, target: [source, target]
    )


def parse_segmentation(column: Column) -> Ragged:
    """Rows of int32 [n, 4], with exclusive stops."""

    def bounds(source: int, source_last: int, target: int, target_last: int) -> list[int]:
        return [source, source_last + 1, target, target_last + 1]

    return _parse_tuples(column, SPANS, "a pair of spans such as 0-1=0-2", bounds)


def _parse_tuples(
    column: Column, pattern: re.Pattern[str], expected: str, convert: Callable[..., list[int]]
) -> Ragged:
    """Read the column as text, and parse each of its few distinct words once."""
    text = Text.from_bytes(column.data)
    tuples = []
    for word_id, word in enumerate(text.vocabulary.words):
        if not (match := pattern.fullmatch(word)):
            row = int(text.ids.row_ids()[text.ids.values == word_id][0])
            raise column.error(row, f"has '{word}' where {expected} is expected")
        numbers: list[int] = []
        for group in match.groups():  # A span of one word leaves out its end.
            numbers.append(numbers[-1] if group is None else int(group))
        tuples.append(convert(*numbers))
    table = torch.tensor(tuples, dtype=torch.int32, device=CPU).view(-1, pattern.groups)
    return text.ids.with_values(table.index_select(0, text.ids.values))


def _parse_numbers(column: Column, tokens: Tokens, places: list[int]) -> Tensor:
    """The words at `places` of each line: float64 [H, len(places)]."""
    among = tokens.offsets[:-1, None] + torch.tensor(places, dtype=torch.int64, device=CPU)
    values = parse_floats(tokens, among)
    if not (is_finite := values.float().isfinite()).all():
        row, place = (~is_finite).nonzero()[0].tolist()
        token = among[row, place]
        word = tokens.text[tokens.starts[token] : tokens.ends[token]].numpy().tobytes().decode()
        raise column.error(row, f"has '{word}' where a finite number is expected")
    return values


def _require(column: Column, holds: Tensor, cause: str) -> None:
    if not holds.all():
        raise column.error(int((~holds).nonzero()[0]), cause)
