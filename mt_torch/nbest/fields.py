"""Parses the fields of n-best lines, one whole column at a time."""

import io
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from mt_torch.core.devices import CPU
from mt_torch.core.errors import InputError, StrPath
from mt_torch.core.ragged import Ragged
from mt_torch.core.text import Text
from mt_torch.core.tokens import Tokens, byte_tensor, split_words
from mt_torch.nbest.features import Layout

UNLABELLED = "Features"  # the name of values that come before any label

LINK = re.compile(r"(\d{1,9})-(\d{1,9})")
SPANS = re.compile(r"(\d{1,9})(?:-(-?\d{1,9}))?=(\d{1,9})(?:-(-?\d{1,9}))?")


@dataclass(frozen=True)
class Column:
    """One field of H lines, and where those lines are, for error messages."""

    cells: Sequence[bytes]
    path: StrPath
    line_numbers: Sequence[int]

    def joined(self) -> bytes:
        return b"\n".join([*self.cells, b""])

    def error(self, row: int, cause: str) -> InputError:
        return InputError(cause, self.path, self.line_numbers[row])


def is_number(word: str) -> bool:
    try:
        float(word)
    except ValueError:
        return False
    return word.isascii() and "_" not in word


def parse_totals(column: Column) -> Tensor:
    """One number per line: float64 [H]."""
    data = column.joined()
    _require(column, Tokens.split(byte_tensor(data)).offsets.diff() == 1, "needs one total score")
    return _parse_numbers(column, data, [0]).squeeze(1)


def parse_features(column: Column) -> tuple[Tensor, Layout]:
    """Values after labels such as `LM0=` or `lm:`, the same on every line: float32 [H, F]."""
    data = column.joined().replace(b"=", b"= ")  # Some decoders write `LM0=-9.1`.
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
    label_hashes = tokens.hashes.view(len(column.cells), len(words))[:, labels]
    _require(column, (label_hashes == label_hashes[0]).all(1), mismatch)
    values = _parse_numbers(column, data, [place for row in places.values() for place in row])
    _require(column, values.float().isfinite().all(1), "has a feature value that is too large")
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
    text = Text.from_bytes(column.joined())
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


def _parse_numbers(column: Column, data: bytes, places: list[int]) -> Tensor:
    """The words at `places` of each line: float64 [H, len(places)]."""
    if not places:
        return torch.zeros((len(column.cells), 0), dtype=torch.float64, device=CPU)
    try:
        array = np.loadtxt(io.BytesIO(data), usecols=places, comments=None, ndmin=2)
    except ValueError as error:
        for row, line in enumerate(data.decode().split("\n")[:-1]):
            words = split_words(line)
            if bad := [words[place] for place in places if not is_number(words[place])]:
                raise column.error(row, f"has '{bad[0]}' where a number is expected") from None
        raise column.error(0, f"is followed by unreadable numbers ({error})") from None
    values = torch.from_numpy(array)
    _require(column, values.isfinite().all(1), "has a score that is not finite (nan or inf)")
    return values


def _require(column: Column, holds: Tensor, cause: str) -> None:
    if not holds.all():
        raise column.error(int((~holds).nonzero()[0]), cause)
