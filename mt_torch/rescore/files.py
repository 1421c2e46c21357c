"""Adds features to a file of lists, in bounded memory."""

from collections import deque
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

import torch

from mt_torch.core.errors import InputError, StrPath
from mt_torch.core.progress import progress
from mt_torch.corpus.lines import open_output, read_blocks, read_lines
from mt_torch.nbest.formats import ListBlock, read_list_blocks
from mt_torch.nbest.settings import MOSES, ListFormat
from mt_torch.rescore.rescorer import Lists, Rescorer

_BLOCK_BYTES = {"cpu": 1 << 21, "cuda": 1 << 25}


def score_file(
    rescorer: Rescorer,
    source: StrPath,
    nbest: StrPath,
    output: StrPath = "-",
    features: Sequence[str] | None = None,
    format: ListFormat = MOSES,
    tokenized: bool = False,
) -> None:
    """Write the lists with the named `features`, or all, after their own."""
    if source == nbest == "-":
        raise InputError("the source and the lists cannot both come from standard input")
    names = rescorer.choose_features(features)
    if not names:
        raise InputError(f"no feature is chosen; there are {', '.join(rescorer.feature_names)}")
    count, sentences = _stream_lines(source)
    pending: deque[ListBlock] = deque()

    def read() -> Iterator[Lists]:
        for block in read_list_blocks(nbest, format, count, _BLOCK_BYTES[rescorer.device.type]):
            pending.append(block)
            yield Lists(
                list(islice(sentences, len(block.nbest))), block.nbest, block.first_sentence
            )

    with open_output(output) as stream, progress("Scoring lists", count) as advance:
        for columns in rescorer.score_blocks(read(), names, tokenized):
            block = pending.popleft()
            layout = {name: values.shape[1] for name, values in columns.items()}
            stream.write(block.append_features(torch.cat(list(columns.values()), 1), layout))
            advance(len(block.nbest))


def _stream_lines(path: StrPath) -> tuple[int, Iterator[str]]:
    """The number of lines, and the lines. A pipe cannot be read twice, so it is held whole."""
    if path == "-" or not Path(path).is_file():
        lines = read_lines(path)
        return len(lines), iter(lines)
    count = sum(block.data.count(b"\n") for block in read_blocks(path))
    return count, (line for block in read_blocks(path) for line in block.lines())
