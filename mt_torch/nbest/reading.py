"""Streams n-best files in blocks of whole sentences.

After the sentence id and the hypothesis, all fields are optional and are told by what they hold,
so Moses' lists, old and new, and Marian's all read the same way.
"""

import logging
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from mt_torch.corpus.lines import BLOCK_BYTES, read_blocks
from mt_torch.errors import InputError, StrPath
from mt_torch.kernels.devices import CPU
from mt_torch.kernels.threads import stream_threads
from mt_torch.nbest import fields
from mt_torch.nbest.features import Layout
from mt_torch.nbest.lists import NBest
from mt_torch.nbest.moses_format import SEPARATOR, format_features, unescape_words
from mt_torch.nbest.rows import NO_ID, Rows
from mt_torch.tensors.ragged import offsets_of
from mt_torch.tensors.text import Text
from mt_torch.tensors.tokens import split_words

logger = logging.getLogger(__name__)

MAX_SKIPPED_SENTENCES = 1_000_000
_PER_WORD = re.compile(r"WordScores=|[-.\de]+,\d")  # Marian's scores, and its soft alignment
_WIDTH_CAUSES = "it is cut short, or a hypothesis holds '|||' (write it as '&#124;&#124;&#124;')"


@dataclass(frozen=True)
class NBestBlock:
    """The lists of consecutive sentences, and the lines that they were read from."""

    nbest: NBest
    first_sentence: int
    rows: Rows
    feature_field: int | None

    def append_features(self, features: Tensor, layout: Layout) -> bytes:
        """The lines with more features [H, F] at the end of theirs, and all else unchanged."""
        if repeated := [name for name in layout if name in self.nbest.layout]:
            raise InputError(f"the lists already have a feature called {repeated[0]}")
        values = format_features(features, layout)
        if self.feature_field is not None:
            return self.rows.extended(self.feature_field, [*map(b" ".__add__, values)], True)
        field = b" ||| %b " if self.rows.width > 2 else b" ||| %b"
        return self.rows.extended(1, [*map(field.__mod__, values)], False)


class _Table(NamedTuple):
    """The lines of the sentences from `first` to `stop`."""

    rows: Rows
    columns: list[fields.Column]
    places: dict[str, int]  # of the optional fields
    first: int
    stop: int


def read_nbest_blocks(
    path: StrPath, sentences: int | None = None, block_bytes: int = BLOCK_BYTES
) -> Iterator[NBestBlock]:
    """Yield blocks that cover every sentence id in turn; a skipped id gets an empty list.

    `sentences`, if known, is how many lists the file should hold.
    """
    first, layout, skipped, first_skipped = 0, None, 0, 0
    for block in stream_threads(_parse, _tables(path, sentences, block_bytes)):
        layout = block.nbest.layout if layout is None else layout
        if list(block.nbest.layout.items()) != list(layout.items()):
            raise InputError(fields.features_mismatch(layout), path, int(block.rows.numbers[0]))
        if empty := (block.nbest.sizes == 0).nonzero().flatten().tolist():
            first_skipped = first_skipped if skipped else first + empty[0]
            skipped += len(empty)
        yield block
        first += len(block.nbest)
    if layout is None and sentences:
        raise InputError(f"is empty, but should hold lists for {sentences} sentences", path)
    if skipped:
        message = (
            "%s has no hypotheses for %d of %d sentences (the first is id %d); they stay empty."
        )
        logger.warning(message, path, skipped, first, first_skipped)


def _tables(path: StrPath, sentences: int | None, block_bytes: int) -> Iterator[_Table]:
    """The part of reading that depends on earlier blocks."""
    first, places = 0, dict[str, int]()
    for rows, is_last in _whole_sentences(path, sentences, block_bytes):
        stop = sentences if is_last and sentences is not None else int(rows.sentences[-1]) + 1
        columns = [fields.Column(rows.column(n), path, rows.numbers) for n in range(rows.width)]
        _identify(columns, places)
        yield _Table(rows, columns, places.copy(), first, stop)
        first = stop


def _whole_sentences(
    path: StrPath, sentences: int | None, block_bytes: int
) -> Iterator[tuple[Rows, bool]]:
    """Cut lines into fields, holding back each block's last sentence, which may go on."""
    pending: list[Rows] = []
    previous, width, first_line = 0, 0, 0
    for block in read_blocks(path, block_bytes):
        if block.data.isspace():
            continue
        width = width or block.data.lstrip().partition(b"\n")[0].count(SEPARATOR) + 1
        rows = Rows.cut(block, width)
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


def _parse(table: _Table) -> NBestBlock:
    rows, columns, places, first, stop = table
    text = Text.from_bytes(columns[1].data)
    features, layout = torch.zeros((len(text), 0), dtype=torch.float32, device=CPU), Layout()
    scores = torch.zeros(len(text), dtype=torch.float64, device=CPU)
    segmentation = alignment = None
    if "features" in places:
        features, layout = fields.parse_features(columns[places["features"]])
    if "total" in places:
        scores = fields.parse_totals(columns[places["total"]])
    if "segmentation" in places:
        segmentation = fields.parse_segmentation(columns[places["segmentation"]])
    if "alignment" in places:
        alignment = fields.parse_alignment(columns[places["alignment"]])
    sizes = (rows.sentences - first).bincount(minlength=stop - first)
    text = Text(unescape_words(text.vocabulary), text.ids)
    nbest = NBest(text, offsets_of(sizes), features, layout, scores, segmentation, alignment)
    return NBestBlock(nbest, first, rows, places.get("features"))


def _identify(columns: list[fields.Column], places: dict[str, int]) -> None:
    """Place the optional fields, each by its first entry. Fields of other kinds are ignored."""
    for place, column in enumerate(columns[2:], 2):
        if place in places.values():
            continue
        words = split_words(column.data.lstrip().partition(b"\n")[0].decode())
        if not words:
            if "total" not in places and _total_follows(columns, place):
                places.setdefault("features", place)
        elif fields.LINK.fullmatch(words[0]):
            places.setdefault("alignment", place)
        elif fields.SPANS.fullmatch(words[0]):
            places.setdefault("segmentation", place)
        elif "total" in places:
            continue
        elif len(words) == 1 and (
            "features" in places
            or (fields.NUMBER.fullmatch(words[0]) and not _total_follows(columns, place))
        ):
            places["total"] = place
        elif not _PER_WORD.match(words[0]):
            places.setdefault("features", place)


def _total_follows(columns: list[fields.Column], place: int) -> bool:
    following = columns[place + 1].data.partition(b"\n")[0] if place + 1 < len(columns) else b""
    return fields.NUMBER.fullmatch(following.decode().strip()) is not None
