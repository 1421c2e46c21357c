"""Rows of unequal length as one flat tensor plus offsets, with their spans and end markers."""

from collections.abc import Sequence
from itertools import chain, pairwise
from typing import NamedTuple

import torch
from torch import Tensor

from mt_torch.kernels.devices import CPU, Device
from mt_torch.kernels.launch import Array, kernel


def offsets_of(lengths: Tensor) -> Tensor:
    """Lengths [R] to int64 offsets [R + 1]."""
    offsets = torch.zeros(len(lengths) + 1, dtype=torch.int64, device=lengths.device)
    torch.cumsum(lengths, 0, out=offsets[1:])
    return offsets


def expand_ranges(starts: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
    """List the members of int64 ranges [R]: the range of each member, and the member itself."""
    offsets = offsets_of(lengths)
    owners = torch.empty(int(offsets[-1]), dtype=torch.int64, device=starts.device)
    members = torch.empty_like(owners)
    _fill_ranges(len(starts), starts.contiguous(), offsets, owners, members)
    return owners, members


class Ragged(NamedTuple):
    """Row r is `values[offsets[r]:offsets[r + 1]]`. Kernels can take it whole."""

    values: Array  # [N, ...]
    offsets: Array  # [R + 1] int64, from 0 to N

    @staticmethod
    def from_lists(
        rows: Sequence[Sequence[float]], dtype: torch.dtype = torch.int32, device: Device = CPU
    ) -> "Ragged":
        values = torch.tensor(list(chain.from_iterable(rows)), dtype=dtype, device=device)
        lengths = torch.tensor([len(row) for row in rows], dtype=torch.int64, device=device)
        return Ragged(values, offsets_of(lengths))

    @staticmethod
    def from_slices(values: Tensor, starts: Tensor, lengths: Tensor) -> "Ragged":
        """Copy `values[starts[r]:starts[r] + lengths[r]]` into row r."""
        offsets = offsets_of(lengths)
        rows = Ragged(values.new_empty((int(offsets[-1]), *values.shape[1:])), offsets)
        # As bytes, one compiled kernel serves every dtype and shape.
        width = values.element_size() * values.shape[1:].numel()
        if rows.values.numel():
            source, target = (part.reshape(-1).view(torch.uint8) for part in (values, rows.values))
            _copy_slices(len(starts), source, starts.long().contiguous(), width, offsets, target)
        return rows

    @staticmethod
    def concatenate(parts: Sequence["Ragged"]) -> "Ragged":
        """The rows of all parts, in order."""
        if len(parts) == 1:
            return parts[0]
        lengths = torch.cat([part.lengths for part in parts])
        return Ragged(torch.cat([part.values for part in parts]), offsets_of(lengths))

    @property
    def row_count(self) -> int:
        return len(self.offsets) - 1

    @property
    def lengths(self) -> Tensor:
        return self.offsets.diff()

    @property
    def device(self) -> torch.device:
        return self.values.device

    def to(self, device: Device) -> "Ragged":
        return Ragged(self.values.to(device), self.offsets.to(device))

    def with_values(self, values: Tensor) -> "Ragged":
        return Ragged(values, self.offsets)

    def row_ids(self) -> Tensor:
        """The row of each value: int64 [N]."""
        return expand_ranges(self.offsets[:-1], self.lengths)[0]

    def positions(self) -> Tensor:
        """The position of each value within its row: int64 [N]."""
        return expand_ranges(torch.zeros_like(self.offsets[1:]), self.lengths)[1]

    def select(self, rows: Tensor) -> "Ragged":
        """The given rows [K], in the given order."""
        starts = self.offsets[:-1][rows]
        return Ragged.from_slices(self.values, starts, self.offsets[1:][rows] - starts)

    def slice(self, first: int, stop: int) -> "Ragged":
        """Consecutive rows, sharing this tensor's memory."""
        offsets = self.offsets[first : stop + 1]
        return Ragged(self.values[offsets[0] : offsets[-1]], offsets - offsets[0])

    def filter(self, keep: Tensor) -> "Ragged":
        """The same rows with only the values where `keep` [N] is true."""
        return Ragged(self.values[keep], offsets_of(keep)[self.offsets])

    def sum(self) -> Tensor:
        """The sum of each row of floats [R, ...]. A GPU may round it differently."""
        if len(self.values) == 0:
            return self.values.new_zeros((self.row_count, *self.values.shape[1:]))
        return torch.segment_reduce(self.values, "sum", offsets=self.offsets, unsafe=True)

    def totals(self) -> Tensor:
        """The float64 sum of each row of float32 numbers, without a float64 copy of them: [R]."""
        totals = self.values.new_empty(self.row_count, dtype=torch.float64)
        _add_rows(self.row_count, self, totals)
        return totals

    def tolist(self) -> list[list]:
        values = self.values.tolist()
        return [values[start:stop] for start, stop in pairwise(self.offsets.tolist())]


@kernel(grain=16384)
def _fill_ranges(row: int, starts: Array, offsets: Array, owners: Array, members: Array) -> None:
    shift = starts[row] - offsets[row]
    for cell in range(offsets[row], offsets[row + 1]):
        owners[cell] = row
        members[cell] = cell + shift


@kernel(grain=8192)
def _add_rows(row: int, rows: Ragged, totals: Array) -> None:
    total = 0.0
    for cell in range(rows.offsets[row], rows.offsets[row + 1]):
        total += rows.values[cell]
    totals[row] = total


@kernel(grain=8192)
def _copy_slices(
    row: int, source: Array, starts: Array, width: int, offsets: Array, target: Array
) -> None:
    shift = (starts[row] - offsets[row]) * width
    for byte in range(offsets[row] * width, offsets[row + 1] * width):
        target[byte] = source[byte + shift]


def enclose(sentences: Ragged, start: int, end: int) -> Ragged:
    """Each row of ids between a `start` and an `end` of its own."""
    offsets = offsets_of(sentences.lengths + 2)
    values = sentences.values.new_full((len(sentences.values) + 2 * sentences.row_count,), start)
    values[offsets[1:] - 1] = end
    is_word = values == start
    is_word[offsets[:-1]] = False
    return Ragged(values.masked_scatter_(is_word, sentences.values), offsets)


def between_boundaries(sentences: Ragged, boundary: int) -> tuple[Tensor, Tensor]:
    """All ids, with a boundary between rows and at both ends, and those places: int64 [R + 1]."""
    places = sentences.offsets + torch.arange(sentences.row_count + 1, device=sentences.device)
    values = sentences.values.new_full((len(sentences.values) + len(places),), boundary)
    is_word = torch.ones_like(values, dtype=torch.bool).index_fill_(0, places, False)
    return values.masked_scatter_(is_word, sentences.values), places


class Spans(NamedTuple):
    """N spans. Their int64 positions count through all the words of a text."""

    sentences: Array  # [N]
    starts: Array  # [N]
    ends: Array  # [N] one past the last word

    def select(self, rows: Tensor) -> "Spans":
        return Spans(*(field.index_select(0, rows) for field in self))


def list_spans(sentences: Ragged, shortest: int, longest: int) -> Spans:
    """Every span of these widths that lies within a sentence, by start and then by width."""
    rows = sentences.row_ids()
    starts = torch.arange(len(rows), device=rows.device)
    widest = (sentences.offsets[1:][rows] - starts).clamp_(max=longest)
    starts, ends = expand_ranges(starts + shortest, (widest - shortest + 1).clamp_(min=0))
    return Spans(rows[starts], starts, ends)
