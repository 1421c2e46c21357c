"""Translates a file or a pipe block by block, in bounded memory."""

import sys
from contextlib import ExitStack
from typing import TYPE_CHECKING

from mt_torch.core.errors import StrPath
from mt_torch.core.progress import progress
from mt_torch.core.tokens import join_lines
from mt_torch.corpus.lines import open_output, read_blocks
from mt_torch.decode.decoder import ListSettings
from mt_torch.nbest.moses_format import format_nbest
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
) -> None:
    """Write one line per line of `source`. Lists sent to the same place replace those lines."""
    with ExitStack() as stack:
        stream = stack.enter_context(open_output(output))
        lists_stream = stream
        if lists and lists_output != output:
            lists_stream = stack.enter_context(open_output(lists_output))
        # On a terminal, the translations themselves show the progress.
        on_terminal = output == "-" and sys.stdout.isatty()
        advance = None if on_terminal else stack.enter_context(progress("Translating"))
        for block in read_blocks(source, translator.chunk_characters(lists.size if lists else 1)):
            sentences = block.lines()
            if lists is None:
                stream.write(join_lines(translator.translate(sentences, captions=captions)))
            else:
                nbest = translator.nbest(
                    sentences, lists.size, lists.distinct, lists.segmentation, lists.alignment
                )
                lists_stream.write(format_nbest(nbest, block.first_line - 1))
                if lists_stream is not stream:
                    stream.write(join_lines(translator.finish(nbest.best(), sentences, captions)))
            if "-" in (output, lists_output):
                sys.stdout.buffer.flush()
            if advance:
                advance(len(sentences))
