"""Translates a file or a pipe block by block, in bounded memory."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

from mt_torch.corpus.lines import open_output, read_blocks, read_lines
from mt_torch.decode.settings import ListSettings
from mt_torch.errors import InputError, StrPath
from mt_torch.jobs.parts import Tensors, open_job
from mt_torch.jobs.progress import progress
from mt_torch.jobs.resources import ALL_MEMORY, Resources
from mt_torch.lattice.batch import read_lattices
from mt_torch.nbest.moses_format import format_nbest
from mt_torch.system.inputs import Chunk, chunk_characters
from mt_torch.system.translator import Translator
from mt_torch.tensors.tokens import byte_tensor, join_lines

if TYPE_CHECKING:
    from mt_torch.preprocess.casing import CaptionState


def translate_file(
    translator: Translator,
    source: StrPath,
    output: StrPath = "-",
    lists: ListSettings | None = None,
    lists_output: StrPath = "-",
    captions: "CaptionState | None" = None,
    trees: StrPath | None = None,
    input_format: str = "text",
    log_scores: bool = False,
    resources: Resources = ALL_MEMORY,
) -> None:
    """Write one line per input in `source`. Lists sent to the same place replace those lines."""
    shares_stream = lists is not None and lists_output == output

    def translate(numbered: tuple[int, Chunk]) -> Tensors:
        first, chunk = numbered
        _, lines, nbest = translator.translate_chunk(chunk, lists, captions=captions)
        listed = b"" if nbest is None else format_nbest(nbest, first)
        lines = [] if shares_stream else lines
        if advance:
            advance(len(chunk.sentences))
        return {"lines": byte_tensor(join_lines(lines)), "lists": byte_tensor(listed)}

    with open_job(output, resources) as job, ExitStack() as stack:
        if captions and job.ranks.size > 1:
            raise InputError("--captions needs one process, since each line depends on the last")
        files = [Path(source), trees and Path(trees)]
        size = lists.size if lists else 1
        characters = chunk_characters(translator.device, size)
        options = [lists, shares_stream, input_format, log_scores, characters]
        task = job.task("translations", [*files, *options, *_identity(translator)])
        # On a terminal, the translations themselves show the progress.
        on_terminal = output == "-" and sys.stdout.isatty()
        advance = None if on_terminal else stack.enter_context(progress("Translating"))
        chunks = _read_chunks(translator, source, size, trees, input_format, log_scores)
        results = task.map("translations", translate, _numbered(chunks))
        task.dismiss_others()
        stream = lists_stream = stack.enter_context(open_output(output))
        if lists and not shares_stream:
            lists_stream = stack.enter_context(open_output(lists_output))
        for result in results:
            lists_stream.write(result["lists"].numpy().data)
            stream.write(result["lines"].numpy().data)
            if "-" in (output, lists_output):
                sys.stdout.buffer.flush()


def _identity(translator: Translator) -> list[object]:
    """What a translation depends on."""
    sides = [side and side.settings for side in (translator.source, translator.target)]
    settings = translator.search, translator.weights, translator.model.table_limits
    return [*translator.buffers(), *sides, *settings, translator.parser, translator.glossary]


def _numbered(chunks: Iterator[Chunk]) -> Iterator[tuple[int, Chunk]]:
    first = 0
    for chunk in chunks:
        yield first, chunk
        first += len(chunk.sentences)


def _read_chunks(
    translator: Translator,
    source: StrPath,
    list_size: int,
    trees: StrPath | None,
    input_format: str,
    log_scores: bool,
) -> Iterator[Chunk]:
    """A pipe's lines are decoded as they arrive. Trees are first checked against the whole text."""
    if input_format != "text":
        for lattices in read_lattices(source, input_format, log_scores):
            yield from translator.chunks(lattices, list_size, trees)
        return
    if trees is not None:
        yield from translator.chunks(read_lines(source), list_size, trees)
        return
    for block in read_blocks(source, chunk_characters(translator.device, list_size)):
        yield from translator.chunks(block.lines(), list_size)
