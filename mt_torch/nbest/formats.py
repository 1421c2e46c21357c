"""Streams files of lists in any format, checks how they are described, and writes them."""

import json
import logging
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path

import torch
from torch import Tensor

from mt_torch.corpus.lines import BLOCK_BYTES, Block, open_output, read_blocks
from mt_torch.errors import InputError, StrPath
from mt_torch.nbest import records
from mt_torch.nbest.features import Layout
from mt_torch.nbest.fields import ListFields, check_subwords
from mt_torch.nbest.moses_format import format_nbest
from mt_torch.nbest.moses_reader import MosesBlock, read_moses_blocks
from mt_torch.nbest.settings import MOSES, ListFormat, OutputFormat
from mt_torch.settings import require_choice

logger = logging.getLogger(__name__)

_SAMPLE_BYTES = 1 << 16
_TELLING_RISES = 100


@dataclass(frozen=True)
class ListBlock:
    """The lists of consecutive sentences, and what they were read from."""

    lists: ListFields  # in whole words, with higher totals better
    first_sentence: int
    given: ListFields  # the same with the file's subwords and totals
    lines: MosesBlock | None = None
    contents: list[records.Content] | None = None

    def append_features(self, features: Tensor, layout: Layout, format: OutputFormat) -> bytes:
        """The block's text with more features [H, F], and all else kept that has room."""
        given = self.given
        if repeated := [name for name in layout if name in given.layout]:
            raise InputError(f"the lists already have a feature called {repeated[0]}")
        if format == "moses" and self.lines is not None:
            return self.lines.append_features(features, layout)
        if format != "moses" and self.contents is not None:
            longer = records.with_features(self.contents, given.offsets, features, layout)
            return records.json_lines(longer)
        features = torch.cat([given.features, features.to(given.features)], 1)
        given = replace(given, features=features, layout=given.layout | layout)
        return list_text(given, format, self.first_sentence)


def read_list_blocks(
    path: StrPath,
    format: ListFormat = MOSES,
    sentences: int | None = None,
    block_bytes: int = BLOCK_BYTES,
) -> Iterator[ListBlock]:
    """Yield blocks that cover every sentence in turn.

    `sentences`, if known, is how many lists the file should hold.
    """
    has_words, direction = False, _Direction(path, format.totals is not None)
    held: list[ListBlock] = []  # Nothing is passed on while the direction is in doubt.
    for block in _given_blocks(path, format, sentences, block_bytes):
        lists = block.lists
        if not has_words:
            check_subwords(lists.hypotheses, format.subwords, path)
            has_words = len(lists.hypotheses.ids.values) > 0
        direction.watch(lists)
        if format.totals == "costs" and format.name != "sockeye":  # Its reader has turned them.
            lists = replace(lists, scores=0 - lists.scores)
        held.append(replace(block, lists=lists.join_subwords(format.subwords)))
        if direction.is_settled or not direction.rises:
            yield from held
            held = []
    direction.judge()
    yield from held


def output_format(
    path: StrPath, named: OutputFormat | None = None, given: ListFormat = MOSES
) -> OutputFormat:
    """The one that is named; or else what the file's name says; or else the `given` one."""
    if named is not None:
        require_choice("output format", named, OutputFormat)
        return named
    suffixes = Path(path).suffixes[-2:]
    if ".parquet" in suffixes:
        return "parquet"
    return "jsonl" if ".jsonl" in suffixes or given.name in ("jsonl", "parquet") else "moses"


def list_text(lists: ListFields, format: OutputFormat, first_sentence: int = 0) -> bytes:
    """A block for `write_list_text`. Parquet passes through JSON Lines."""
    if format == "moses":
        return format_nbest(lists, first_sentence)
    return records.json_lines(records.contents_of(lists))


def write_list_text(blocks: Iterable[bytes], path: StrPath, format: OutputFormat) -> None:
    with open_output(path) as stream:
        if format != "parquet":
            stream.writelines(blocks)
            return
        import pyarrow.parquet  # `translate` starts without it.

        # A column's type may show only in a late block, so the table is whole before it is written.
        rows = ([json.loads(line) for line in block.splitlines()] for block in chain(blocks, [b""]))
        try:
            tables = list(map(records.arrow_table, rows))
            table = pyarrow.concat_tables(tables, promote_options="permissive")
            pyarrow.parquet.write_table(table, stream)
        except pyarrow.ArrowException as error:
            raise InputError(f"cannot hold these records as Parquet ({error})", path) from None


def write_lists(
    blocks: Iterable[ListFields], path: StrPath, format: OutputFormat | None = None
) -> None:
    """Write the lists of consecutive sentences."""
    chosen = output_format(path, format)

    def texts() -> Iterator[bytes]:
        first = 0
        for lists in blocks:
            yield list_text(lists, chosen, first)
            first += len(lists)

    write_list_text(texts(), path, chosen)


@dataclass
class _Direction:
    """Notices totals that rise down every list, as costs do."""

    path: StrPath
    is_settled: bool
    rises: int = 0
    has_negative: bool = False

    def watch(self, lists: ListFields) -> None:
        if not self.is_settled:
            steps = lists.steps()
            self.is_settled = bool((steps < 0).any())
            self.rises += int((steps > 0).sum())
            self.has_negative |= bool((lists.scores < 0).any())
            if self.rises >= _TELLING_RISES:
                self.judge()

    def judge(self) -> None:
        if self.rises and not self.is_settled:
            self.is_settled = True
            cause = "its totals rise down every list, as costs do"
            remedy = "say whether they are 'costs' or 'scores' (--totals, or totals= in Python)"
            if not self.has_negative:
                raise InputError(f"{cause}; {remedy}", self.path)
            message = "%s: %s. They are negative, so the highest counts as best. To be sure, %s."
            logger.warning(message, self.path, cause, remedy)


def _given_blocks(
    path: StrPath, format: ListFormat, sentences: int | None, block_bytes: int
) -> Iterator[ListBlock]:
    if format.name == "parquet" or (format.name == "moses" and Path(path).suffix == ".parquet"):
        return _record_blocks(records.read_parquet(path), path, sentences, block_bytes)
    blocks = _refuse_other_formats(read_blocks(path, block_bytes), format.name, path)
    if format.name == "moses":
        found = read_moses_blocks(blocks, path, sentences)
        return (ListBlock(each.lists, each.first_sentence, each.lists, each) for each in found)
    lines = chain.from_iterable(enumerate(block.lines(), block.first_line) for block in blocks)
    contents = records.parse_lines(lines, format, path, sentences)
    return _record_blocks(contents, path, sentences, block_bytes)


def _refuse_other_formats(blocks: Iterator[Block], name: str, path: StrPath) -> Iterator[Block]:
    for first in blocks:
        lines = first.data[:_SAMPLE_BYTES].decode(errors="ignore").split("\n")[:-1]
        likely = records.likely_format(lines or first.lines()[:1])
        is_checked = name in ("moses", "lines", "jsonl") or likely == "fairseq"
        if is_checked and likely not in (name, None):
            cause = f"looks like the list format {likely}, not {name}"
            raise InputError(f"{cause}; say so (--nbest-format, or format= in Python)", path)
        yield first
        yield from blocks


def _record_blocks(
    contents: Iterator[tuple[int, object]], path: StrPath, sentences: int | None, block_bytes: int
) -> Iterator[ListBlock]:
    """Only the count shows that a record is missing. Empty lists wait for the features' names."""
    first, size, layout = 0, 0, None
    pending: list[records.Record] = []

    def block() -> ListBlock:
        lists = records.fields_of(pending, layout or {}, path)
        return ListBlock(lists, first, lists, contents=[record.content for record in pending])

    checked = records.checked_records(contents, path)
    for record in checked:
        pending.append(record)
        if sentences is not None and first + len(pending) > sentences:
            first += sum(1 for _ in checked)
            break
        layout = record.layout if layout is None and record.hypotheses else layout
        size += sum(map(len, record.hypotheses)) + len(record.hypotheses) + 1
        if size >= block_bytes and layout is not None:
            yield block()
            first, size, pending = first + len(pending), 0, []
    if sentences not in (None, found := first + len(pending)):
        raise InputError(
            f"holds {found:,} lists, but there are {sentences:,} sentences; each needs one", path
        )
    if pending:
        yield block()
