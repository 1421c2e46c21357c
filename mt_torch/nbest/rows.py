"""Lines of n-best lists cut at `|||`, without a Python object per line."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from mt_torch.corpus.lines import Block
from mt_torch.kernels.devices import CPU
from mt_torch.kernels.launch import Array, device_function, kernel
from mt_torch.nbest.moses_format import SEPARATOR
from mt_torch.tensors.ragged import Ragged, offsets_of
from mt_torch.tensors.tokens import NEWLINE, SPACE, byte_tensor

NO_ID = -1
_BLANK = -2
_BAR, _ZERO, _NINE, _TAB, _RETURN = b"|09\t\r"
_GAP = len(SEPARATOR)
_MAX_ID = 10**17


class Rows(NamedTuple):
    """The R lines that are not blank. All but their bytes is int64."""

    lines: Ragged  # each with its newline
    stops: Tensor  # [R, W] where each field ends, counted from the start of its line
    widths: Tensor  # [R] how many fields each line really has
    sentences: Tensor  # [R] the id in the first field, or NO_ID
    numbers: Tensor  # [R] in the file, counted from 1

    @staticmethod
    def cut(block: Block, width: int) -> "Rows":
        """Find the first `width` fields of each line."""
        text = byte_tensor(block.data)
        ends = np.flatnonzero(text.numpy() == NEWLINE) + 1
        lines = Ragged(text, torch.from_numpy(np.append(0, ends)))
        stops = torch.empty((len(ends), width), dtype=torch.int64, device=CPU)
        widths, sentences = stops.new_empty((2, len(ends)))
        _cut_line(len(ends), lines, stops, widths, sentences)
        kept = (sentences != _BLANK).nonzero().squeeze(1)
        lines = lines if len(kept) == len(ends) else lines.select(kept)
        return Rows(lines, stops[kept], widths[kept], sentences[kept], kept + block.first_line)

    @staticmethod
    def concatenate(parts: Sequence["Rows"]) -> "Rows":
        lines, *others = zip(*parts, strict=True)
        return Rows(Ragged.concatenate(lines), *map(torch.cat, others))

    @property
    def width(self) -> int:
        return self.stops.shape[1]

    def slice(self, first: int, stop: int) -> "Rows":
        return Rows(self.lines.slice(first, stop), *(part[first:stop] for part in self[1:]))

    def column(self, place: int) -> bytes:
        """One field of all rows, each on a line of its own."""
        starts = self.stops[:, place - 1] + _GAP if place else 0
        sizes = self.stops[:, place] - starts + 1
        cells = Ragged.from_slices(self.lines.values, self.lines.offsets[:-1] + starts, sizes)
        cells.values[cells.offsets[1:] - 1] = NEWLINE
        return cells.values.numpy().tobytes()

    def extended(self, place: int, additions: Sequence[bytes], keep_spaces: bool) -> bytes:
        """The lines, with an addition after the last word of one field of each."""
        text, firsts = self.lines.values, self.lines.offsets[:-1]
        stops = firsts + self.stops[:, place]
        heads = torch.empty_like(stops)
        _skip_back_spaces(len(stops), text, stops, heads)
        tails = heads if keep_spaces else stops
        added = offsets_of(torch.from_numpy(np.fromiter(map(len, additions), np.int64))) + len(text)
        starts = torch.stack([firsts, added[:-1], tails], 1).flatten()
        ends = torch.stack([heads, added[1:], self.lines.offsets[1:]], 1).flatten()
        source = torch.cat([text, byte_tensor(b"".join(additions))])
        return Ragged.from_slices(source, starts, ends - starts).values.numpy().tobytes()


@device_function
def _is_white(byte: int) -> bool:
    return byte == SPACE or _TAB <= byte <= _RETURN


@device_function
def _parse_id(text: Array, start: int, stop: int) -> int:
    while start < stop and _is_white(text[start]):
        start += 1
    while start < stop and _is_white(text[stop - 1]):
        stop -= 1
    number = 0
    for place in range(start, stop):
        if not _ZERO <= text[place] <= _NINE or number > _MAX_ID:
            return NO_ID
        number = 10 * number + text[place] - _ZERO
    return number if start < stop else _BLANK


@kernel(grain=1024)
def _cut_line(line: int, lines: Ragged, stops: Array, widths: Array, sentences: Array) -> None:
    text, first, newline = lines.values, lines.offsets[line], lines.offsets[line + 1] - 1
    width, place = 0, first
    while place <= newline:
        while place < newline and text[place] != _BAR:
            place += 1
        if place == newline or (text[place + 1] == _BAR and text[place + 2] == _BAR):
            if width < stops.shape[1]:
                stops[line, width] = place - first
            width, place = width + 1, place + _GAP
        else:
            place += 1
    sentence = _parse_id(text, first, first + stops[line, 0])
    is_whole = (sentence == _BLANK) == (width == 1)  # An id needs a separator, and the reverse.
    widths[line], sentences[line] = width, sentence if is_whole else NO_ID


@kernel(grain=32768)
def _skip_back_spaces(lane: int, text: Array, stops: Array, found: Array) -> None:
    """A separator stands before the field, and ends the loop."""
    place = stops[lane]
    while text[place - 1] == SPACE:
        place -= 1
    found[lane] = place
