"""Translates a file or a pipe block by block, in bounded memory."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack
from typing import TYPE_CHECKING

from mt_torch.core.errors import StrPath
from mt_torch.core.progress import progress
from mt_torch.core.tokens import join_lines
from mt_torch.corpus.lines import open_output, read_blocks, read_lines
from mt_torch.decode.decoder import ListSettings
from mt_torch.lattice.files import read_lattices
from mt_torch.nbest.moses_format import format_nbest
from mt_torch.system.source_side import Chunk, chunk_characters, encode_chunks
from mt_torch.system.translator import Translator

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
) -> None:
    """Write one line per input in `source`. Lists sent to the same place replace those lines."""
    with ExitStack() as stack:
        stream = stack.enter_context(open_output(output))
        lists_stream = stream
        if lists and lists_output != output:
            lists_stream = stack.enter_context(open_output(lists_output))
        # On a terminal, the translations themselves show the progress.
        on_terminal = output == "-" and sys.stdout.isatty()
        advance = None if on_terminal else stack.enter_context(progress("Translating"))
        done = 0
        size = lists.size if lists else 1
        chunks = _read_chunks(translator, source, size, trees, input_format, log_scores)
        for sentences, inputs in chunks:
            if lists is None:
                tokens = translator.decode(inputs)
            else:
                nbest = translator.decode_lists(inputs, lists)
                lists_stream.write(format_nbest(nbest, done))
                tokens = nbest.best()
            if lists is None or lists_stream is not stream:
                stream.write(join_lines(translator.finish(tokens, sentences, captions)))
            if "-" in (output, lists_output):
                sys.stdout.buffer.flush()
            done += len(sentences)
            if advance:
                advance(len(sentences))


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
            yield from encode_chunks(translator.system, lattices, list_size, trees)
        return
    if trees is not None:
        yield from encode_chunks(translator.system, read_lines(source), list_size, trees)
        return
    for block in read_blocks(source, chunk_characters(translator.device, list_size)):
        yield from encode_chunks(translator.system, block.lines(), list_size)
