"""Streams n-best files in blocks of whole sentences.

After the sentence id and the hypothesis, all fields are optional and are told by what they hold,
so Moses' lists, old and new, and Marian's all read the same way.
"""

import logging
from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from mt_torch.core.devices import CPU
from mt_torch.core.errors import InputError, StrPath
from mt_torch.core.ragged import offsets_of
from mt_torch.core.text import Text
from mt_torch.core.tokens import split_words
from mt_torch.corpus.lines import BLOCK_BYTES, read_blocks
from mt_torch.nbest import fields
from mt_torch.nbest.features import Layout
from mt_torch.nbest.lists import NBest
from mt_torch.nbest.moses_format import SEPARATOR, format_features, unescape_words

logger = logging.getLogger(__name__)

MAX_SKIPPED_SENTENCES = 1_000_000
_WIDTH_CAUSES = "it is cut short, or a hypothesis holds '|||' (write it as '&#124;&#124;&#124;')"


@dataclass(frozen=True)
class NBestBlock:
    """The lists of consecutive sentences, and the lines that they were read from."""

    nbest: NBest
    first_sentence: int
    lines: list[list[bytes]]  # the fields of each hypothesis, as they were written
    feature_field: int | None

    def append_features(self, features: Tensor, layout: Layout) -> bytes:
        """The lines with more features [H, F] at the end of theirs, and all else unchanged."""
        if repeated := [name for name in layout if name in self.nbest.layout]:
            raise InputError(f"the lists already have a feature called {repeated[0]}")
        place, output = self.feature_field, []
        for line, added in zip(self.lines, format_features(features, layout), strict=True):
            line = line.copy()
            if place is None:
                line[1] = line[1].rstrip(b" ") + b" "
                line.insert(2, b" " + added + b" " * (len(line) > 2))
            else:
                kept = line[place].rstrip(b" ")
                line[place] = kept + b" " + added + line[place][len(kept) :]
            output.append(SEPARATOR.join(line))
        return b"\n".join([*output, b""])


class _Lines(NamedTuple):
    fields: list[list[bytes]]
    sentences: list[int]
    numbers: list[int]  # in the file, counted from 1


def read_nbest_blocks(
    path: StrPath, sentences: int | None = None, block_bytes: int = BLOCK_BYTES
) -> Iterator[NBestBlock]:
    """Yield blocks that cover every sentence id in turn; a skipped id gets an empty list.

    `sentences`, if known, is how many lists the file should hold.
    """
    first, layout, skipped, first_skipped = 0, None, 0, 0
    places: dict[str, int] = {}
    for lines, is_last in _whole_sentences(path, sentences, block_bytes):
        stop = sentences if is_last and sentences is not None else lines.sentences[-1] + 1
        block = _parse(lines, path, first, stop, places)
        layout = block.nbest.layout if layout is None else layout
        if list(block.nbest.layout.items()) != list(layout.items()):
            raise InputError(fields.features_mismatch(layout), path, lines.numbers[0])
        if empty := (block.nbest.sizes == 0).nonzero().flatten().tolist():
            first_skipped = first_skipped if skipped else first + empty[0]
            skipped += len(empty)
        yield block
        first = stop
    if layout is None and sentences:
        raise InputError(f"is empty, but should hold lists for {sentences} sentences", path)
    if skipped:
        message = (
            "%s has no hypotheses for %d of %d sentences (the first is id %d); they stay empty."
        )
        logger.warning(message, path, skipped, first, first_skipped)


def _whole_sentences(
    path: StrPath, sentences: int | None, block_bytes: int
) -> Iterator[tuple[_Lines, bool]]:
    """Split lines into fields, holding back each block's last sentence, which may go on."""
    pending, previous, width, first_line = _Lines([], [], []), 0, 0, 0
    for block in read_blocks(path, block_bytes):
        for number, line in enumerate(block.data.split(b"\n"), block.first_line):
            if not line.strip():
                continue
            parts = line.split(SEPARATOR)
            if len(parts) < 2 or not parts[0].strip().isdigit() or len(parts[0]) > 99:
                raise InputError("should start with a sentence id and '|||'", path, number)
            if not width:
                width, first_line = len(parts), number
            if len(parts) != width:
                cause = f"has {len(parts)} fields, but line {first_line} has {width}"
                raise InputError(f"{cause}; {_WIDTH_CAUSES}", path, number)
            sentence = int(parts[0])
            if problem := _id_problem(sentence, previous, sentences):
                raise InputError(problem, path, number)
            pending.fields.append(parts)
            pending.sentences.append(sentence)
            pending.numbers.append(number)
            previous = sentence
        if cut := bisect_left(pending.sentences, previous):
            yield _Lines._make(part[:cut] for part in pending), False
            pending = _Lines._make(part[cut:] for part in pending)
    if pending.fields:
        yield pending, True


def _id_problem(sentence: int, previous: int, sentences: int | None) -> str | None:
    if sentence < previous:
        return f"sentence id {sentence} comes after {previous}; sort the lines by id"
    if sentences is not None and sentence >= sentences:
        return f"has sentence id {sentence}, but there are {sentences} sentences, counted from 0"
    if sentence - previous > MAX_SKIPPED_SENTENCES:
        return (
            f"sentence id {sentence} skips over {MAX_SKIPPED_SENTENCES:,} ids; renumber the lists"
        )
    return None


def _parse(
    lines: _Lines, path: StrPath, first: int, stop: int, places: dict[str, int]
) -> NBestBlock:
    """`places` says where earlier blocks had each field, and learns from this one."""
    columns = [
        fields.Column(cells, path, lines.numbers) for cells in zip(*lines.fields, strict=True)
    ]
    _identify(columns, places)
    text = Text.from_bytes(columns[1].joined())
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
    sizes = (torch.tensor(lines.sentences, device=CPU) - first).bincount(minlength=stop - first)
    text = Text(unescape_words(text.vocabulary), text.ids)
    nbest = NBest(text, offsets_of(sizes), features, layout, scores, segmentation, alignment)
    return NBestBlock(nbest, first, lines.fields, places.get("features"))


def _identify(columns: list[fields.Column], places: dict[str, int]) -> None:
    """Place the optional fields, each by its first entry. Fields of other kinds are ignored."""
    for place, column in enumerate(columns[2:], 2):
        if place in places.values():
            continue
        words = split_words(next(filter(bytes.strip, column.cells), b"").decode())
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
        elif not words[0].startswith("WordScores="):  # Marian's, one per word
            places.setdefault("features", place)


def _total_follows(columns: list[fields.Column], place: int) -> bool:
    following = columns[place + 1].cells[0] if place + 1 < len(columns) else b""
    return fields.NUMBER.fullmatch(following.decode().strip()) is not None
