"""Streams lists in any of their file formats: Moses', k lines per source, or JSON Lines."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from torch import Tensor

from mt_torch.corpus.lines import BLOCK_BYTES, open_output, read_blocks
from mt_torch.errors import InputError, StrPath
from mt_torch.nbest.features import Layout
from mt_torch.nbest.lists import NBest
from mt_torch.nbest.moses_format import format_nbest
from mt_torch.nbest.moses_reader import read_nbest_blocks
from mt_torch.nbest.records import add_features, read_records
from mt_torch.nbest.settings import MOSES, ListFormat
from mt_torch.nbest.subwords import undo_subwords
from mt_torch.tensors.tokens import join_lines


class ListBlock(NamedTuple):
    """The lists of consecutive sentences."""

    nbest: NBest
    first_sentence: int
    # The block's text with more features [H, F]. Plain lines have no room, and turn into Moses'.
    append_features: Callable[[Tensor, Layout], bytes]


def read_list_blocks(
    path: StrPath,
    format: ListFormat = MOSES,
    sentences: int | None = None,
    block_bytes: int = BLOCK_BYTES,
) -> Iterator[ListBlock]:
    """Yield blocks that cover every sentence in turn, in bounded memory.

    `sentences`, if known, is how many lists the file should hold.
    """
    if format.name == "moses":
        blocks: Iterator[ListBlock] = (
            ListBlock(block.nbest, block.first_sentence, block.append_features)
            for block in read_nbest_blocks(path, sentences, block_bytes)
        )
    elif format.size is not None:
        blocks = _counted(_line_blocks(path, format.size, block_bytes), path, sentences)
    else:
        blocks = _counted(_json_blocks(path, block_bytes), path, sentences)
    return (block._replace(nbest=undo_subwords(block.nbest, format.subwords)) for block in blocks)


def read_lists(path: StrPath, format: ListFormat = MOSES, sentences: int | None = None) -> NBest:
    """A whole file at once."""
    return NBest.concatenate([block.nbest for block in read_list_blocks(path, format, sentences)])


def _line_blocks(path: StrPath, size: int, block_bytes: int) -> Iterator[ListBlock]:
    first, pending = 0, list[str]()
    for block in read_blocks(path, block_bytes):
        pending += block.lines()
        if whole := len(pending) // size * size:
            nbest = NBest.from_lists([pending[at : at + size] for at in range(0, whole, size)])
            yield ListBlock(nbest, first, partial(_as_moses, nbest, first))
            first, pending = first + len(nbest), pending[whole:]
    if pending:
        lines = first * size + len(pending)
        raise InputError(f"has {lines:,} lines, which is no multiple of the list size {size}", path)


def _as_moses(nbest: NBest, first_sentence: int, features: Tensor, layout: Layout) -> bytes:
    return format_nbest(replace(nbest, features=features, layout=layout), first_sentence)


def _json_blocks(path: StrPath, block_bytes: int) -> Iterator[ListBlock]:
    first = 0
    for nbest, records in read_records(path, block_bytes):
        yield ListBlock(nbest, first, partial(add_features, nbest, records))
        first += len(nbest)


def _counted(
    blocks: Iterator[ListBlock], path: StrPath, sentences: int | None
) -> Iterator[ListBlock]:
    """These formats have no sentence ids, so only the count shows a missing list."""
    found = 0
    for block in blocks:
        found += len(block.nbest)
        if sentences is None or found <= sentences:
            yield block
    if sentences not in (None, found):
        raise InputError(
            f"holds {found:,} lists, but there are {sentences:,} sentences; each needs one", path
        )


# Turns tokens into ordinary text, given the raw source lines if there are any.
Finish = Callable[[Sequence[str], Sequence[str] | None], list[str]]


def write_best(
    blocks: Iterable[NBest],
    output: StrPath,
    finish: Finish | None = None,
    sources: Sequence[str] | None = None,
) -> None:
    """Write the first hypothesis of each list, or an empty line where there is none."""
    first = 0
    with open_output(output) as stream:
        for nbest in blocks:
            lines, stop = nbest.best(), first + len(nbest)
            if finish:
                lines = finish(lines, None if sources is None else sources[first:stop])
            stream.write(join_lines(lines))
            first = stop


def write_lists(blocks: Iterable[NBest], output: StrPath) -> None:
    """Write whole lists in Moses' format."""
    first = 0
    with open_output(output) as stream:
        for nbest in blocks:
            stream.write(format_nbest(nbest, first))
            first += len(nbest)
