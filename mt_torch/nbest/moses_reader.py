"""Streams Moses' n-best format in blocks of whole sentences, without a Python object per line.

After the sentence id and the hypothesis, all fields are optional and are told by what they hold,
so Moses' lists, old and new, and Marian's all read the same way.
"""

import logging
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from mt_torch.corpus.lines import Block
from mt_torch.errors import InputError, StrPath
from mt_torch.kernels.devices import CPU
from mt_torch.kernels.launch import Array, device_function, kernel
from mt_torch.kernels.threads import stream_threads
from mt_torch.nbest.features import Layout
from mt_torch.nbest.fields import ListFields, encode_strings
from mt_torch.nbest.moses_format import SEPARATOR, format_features, unescape
from mt_torch.tensors.numbers import parse_floats
from mt_torch.tensors.ragged import Ragged, offsets_of
from mt_torch.tensors.text import Text
from mt_torch.tensors.tokens import NEWLINE, SPACE, Tokens, byte_lines, byte_tensor, split_words
from mt_torch.tensors.vocabulary import Vocabulary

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
    data, text = column.data, np.frombuffer(column.data, np.uint8)
    if ((text[:-1] == ord("=")) & (text[1:] != SPACE)).any():  # Some decoders write `LM0=-9.1`.
        data = data.replace(b"=", b"= ")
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
        lines = byte_lines(block.data)
        stops = torch.empty((lines.row_count, width), dtype=torch.int64, device=CPU)
        widths, sentences = stops.new_empty((2, len(stops)))
        _cut_line(len(stops), lines, stops, widths, sentences)
        kept = (sentences != _BLANK).nonzero().squeeze(1)
        lines = lines if len(kept) == len(stops) else lines.select(kept)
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


logger = logging.getLogger(__name__)

MAX_SKIPPED_SENTENCES = 1_000_000
SKIPPED = "%s has no hypotheses for %d of %d sentences (the first is id %d); they stay empty."
_PER_WORD = re.compile(r"WordScores=|[-.\de]+,\d")  # Marian's scores, and its soft alignment
_WIDTH_CAUSES = "it is cut short, or a hypothesis holds '|||' (write it as '&#124;&#124;&#124;')"


@dataclass(frozen=True)
class MosesBlock:
    """The lists of consecutive sentences, and the lines that they were read from."""

    lists: ListFields
    first_sentence: int
    rows: Rows
    feature_field: int | None

    def append_features(self, features: Tensor, layout: Layout) -> bytes:
        """The lines with more features [H, F] at the end of theirs, and all else unchanged."""
        if not layout:
            return self.rows.lines.values.numpy().tobytes()
        values = format_features(features, layout)
        if self.feature_field is not None:
            return self.rows.extended(self.feature_field, [*map(b" ".__add__, values)], True)
        field = b" ||| %b " if self.rows.width > 2 else b" ||| %b"
        return self.rows.extended(1, [*map(field.__mod__, values)], False)


class _Table(NamedTuple):
    """The lines of the sentences from `first` to `stop`."""

    rows: Rows
    path: StrPath
    places: dict[str, int]  # of the optional fields
    first: int
    stop: int


def read_moses_blocks(
    blocks: Iterator[Block], path: StrPath, sentences: int | None
) -> Iterator[MosesBlock]:
    """Yield blocks that cover every sentence id in turn; a skipped id gets an empty list.

    `sentences`, if known, is how many lists the file should hold.
    """
    first, layout, skipped, first_skipped = 0, None, 0, 0
    for block in stream_threads(_parse, _tables(blocks, path, sentences)):
        layout = block.lists.layout if layout is None else layout
        if list(block.lists.layout.items()) != list(layout.items()):
            raise InputError(features_mismatch(layout), path, int(block.rows.numbers[0]))
        if empty := (block.lists.sizes == 0).nonzero().flatten().tolist():
            first_skipped = first_skipped if skipped else first + empty[0]
            skipped += len(empty)
        yield block
        first += len(block.lists)
    if layout is None and sentences:
        raise InputError(f"is empty, but should hold lists for {sentences} sentences", path)
    if skipped:
        logger.warning(SKIPPED, path, skipped, first, first_skipped)


def _tables(blocks: Iterator[Block], path: StrPath, sentences: int | None) -> Iterator[_Table]:
    """The part of reading that depends on earlier blocks."""
    first, places = 0, dict[str, int]()
    for rows, is_last in _whole_sentences(blocks, path, sentences):
        stop = sentences if is_last and sentences is not None else int(rows.sentences[-1]) + 1
        if len(places) < rows.width - 2:
            _identify(_columns(rows, path), places)
        yield _Table(rows, path, places.copy(), first, stop)
        first = stop


def _columns(rows: Rows, path: StrPath) -> list[Column]:
    return [Column(rows.column(place), path, rows.numbers) for place in range(rows.width)]


def _whole_sentences(
    blocks: Iterator[Block], path: StrPath, sentences: int | None
) -> Iterator[tuple[Rows, bool]]:
    """Cut lines into fields, holding back each block's last sentence, which may go on."""
    pending: list[Rows] = []
    previous, first_line = 0, 0
    filled = (block for block in blocks if not block.data.isspace())
    if (head := next(filled, None)) is None:
        return
    width = head.data.lstrip().partition(b"\n")[0].count(SEPARATOR) + 1
    for rows in stream_threads(partial(Rows.cut, width=width), chain([head], filled)):
        first_line = first_line or int(rows.numbers[0])
        _check(rows, path, first_line, previous, sentences)
        last = int(rows.sentences[-1])
        cut = int((rows.sentences < last).sum())
        if cut or (pending and last > previous):
            yield Rows.concatenate([*pending, rows.slice(0, cut)]), False
            pending = []
        pending.append(rows.slice(cut, len(rows.numbers)))
        previous = last
    if pending:
        yield Rows.concatenate(pending), True


def _check(
    rows: Rows, path: StrPath, first_line: int, previous: int, sentences: int | None
) -> None:
    """Refuse the first wrong line. `previous` is the id before these rows."""
    ids, width = rows.sentences, rows.width
    before = torch.cat([ids.new_tensor([previous]), ids[:-1]])
    problems = {
        "should start with a sentence id and '|||'": ids == NO_ID,
        f"has {{width}} fields, but line {first_line} has {width}; {_WIDTH_CAUSES}": (
            rows.widths != width
        ),
        "sentence id {id} comes after {before}; sort the lines by id": ids < before,
        f"has sentence id {{id}}, but there are {sentences} sentences, counted from 0": (
            ids >= (torch.inf if sentences is None else sentences)
        ),
        f"sentence id {{id}} skips over {MAX_SKIPPED_SENTENCES:,} ids; renumber the lists": (
            ids - rows.numbers >= MAX_SKIPPED_SENTENCES
        ),
    }
    if len(found := torch.stack([*problems.values()], 1).nonzero()):
        row, kind = found[0].tolist()
        cause = [*problems][kind].format(id=ids[row], before=before[row], width=rows.widths[row])
        raise InputError(cause, path, int(rows.numbers[row]))


def _parse(table: _Table) -> MosesBlock:
    rows, path, places, first, stop = table
    columns = _columns(rows, path)
    text, verbatim = _parse_hypotheses(columns[1])
    features, layout = torch.zeros((len(text), 0), dtype=torch.float32, device=CPU), Layout()
    scores = torch.zeros(len(text), dtype=torch.float64, device=CPU)
    segmentation = alignment = None
    if "features" in places:
        features, layout = parse_features(columns[places["features"]])
    if "total" in places:
        scores = parse_totals(columns[places["total"]])
    if "segmentation" in places:
        segmentation = parse_segmentation(columns[places["segmentation"]])
    if "alignment" in places:
        alignment = parse_alignment(columns[places["alignment"]])
    sizes = (rows.sentences - first).bincount(minlength=stop - first)
    fields = text, offsets_of(sizes), features, layout, scores, segmentation, alignment
    return MosesBlock(ListFields(*fields, verbatim=verbatim), first, rows, places.get("features"))


def _parse_hypotheses(column: Column) -> tuple[Text, Ragged | None]:
    """Spaces at the ends of the field belong to the format, and all others to the hypothesis."""
    data = unescape(column.data)
    tokens = Tokens.split(byte_tensor(data))
    is_wide = pad(tokens.starts[1:] - tokens.ends[:-1] > 1, (1, 1))  # the gap before each token
    if b"\t" in data or is_wide.index_fill_(0, tokens.offsets, False).any():
        return encode_strings([line.strip(" \t") for line in data.decode().split("\n")[:-1]])
    vocabulary, ids = Vocabulary.build(tokens)
    return Text(vocabulary, Ragged(ids, tokens.offsets)), None


def _identify(columns: list[Column], places: dict[str, int]) -> None:
    """Place the optional fields, each by its first entry. Fields of other kinds are ignored."""
    for place, column in enumerate(columns[2:], 2):
        if place in places.values():
            continue
        words = split_words(column.data.lstrip().partition(b"\n")[0].decode())
        if not words:
            if "total" not in places and _total_follows(columns, place):
                places.setdefault("features", place)
        elif LINK.fullmatch(words[0]):
            places.setdefault("alignment", place)
        elif SPANS.fullmatch(words[0]):
            places.setdefault("segmentation", place)
        elif "total" in places:
            continue
        elif len(words) == 1 and (
            "features" in places
            or (NUMBER.fullmatch(words[0]) and not _total_follows(columns, place))
        ):
            places["total"] = place
        elif not _PER_WORD.match(words[0]):
            places.setdefault("features", place)


def _total_follows(columns: list[Column], place: int) -> bool:
    following = columns[place + 1].data.partition(b"\n")[0] if place + 1 < len(columns) else b""
    return NUMBER.fullmatch(following.decode().strip()) is not None
