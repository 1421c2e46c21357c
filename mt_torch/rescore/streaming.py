"""Adds features to a file of lists, in bounded memory."""

from collections import deque
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from pathlib import Path

import torch
from torch import Tensor

from mt_torch.corpus.lines import read_blocks, read_lines
from mt_torch.errors import InputError, StrPath
from mt_torch.jobs.parts import open_job
from mt_torch.jobs.progress import progress
from mt_torch.jobs.resources import ALL_MEMORY, Resources
from mt_torch.kernels.devices import BatchSize
from mt_torch.kernels.threads import stream_threads
from mt_torch.nbest.formats import ListBlock, output_format, read_list_blocks, write_list_text
from mt_torch.nbest.lists import NBest
from mt_torch.nbest.settings import MOSES, ListFormat, OutputFormat
from mt_torch.rescore.rescorer import Lists, Rescorer

_BLOCK_BYTES = BatchSize(1 << 22, 1 << 24)


def score_file(
    rescorer: Rescorer,
    source: StrPath,
    nbest: StrPath,
    output: StrPath = "-",
    features: Sequence[str] | None = None,
    format: ListFormat = MOSES,
    tokenized: bool = False,
    resources: Resources = ALL_MEMORY,
    models: Sequence[object] = (),
    written_as: OutputFormat | None = None,
) -> None:
    """Write the lists with the named `features`, or all that they lack, after their own.

    For processes that share the job, `models` identifies the rescorer, as `Job.task` takes it.
    """
    written = output_format(output, written_as, format)
    if not rescorer.choose_features(features):
        raise InputError(f"no feature is chosen; there are {', '.join(rescorer.feature_names)}")

    def score(blocks: Iterator[tuple[ListBlock, list[str]]]) -> Iterator[bytes]:
        pending: deque[ListBlock] = deque()

        def read() -> Iterator[Lists]:
            for block, sources in blocks:
                pending.append(block)
                yield Lists(sources, NBest(**vars(block.lists)), block.first_sentence)

        def format_block(scored: tuple[ListBlock, dict[str, Tensor]]) -> tuple[bytes, int]:
            block, columns = scored
            layout = {name: values.shape[1] for name, values in columns.items()}
            values = torch.cat([block.lists.features[:, :0], *columns.values()], 1)
            return block.append_features(values, layout, written), len(block.lists)

        found = rescorer.score_blocks(read(), names, tokenized)
        for text, lists in stream_threads(format_block, ((pending.popleft(), c) for c in found)):
            yield text
            advance(lists)

    with open_job(output, resources) as job:
        block_bytes = _BLOCK_BYTES.on(rescorer.device)
        count, sentences = _stream_lines(source)
        blocks = read_list_blocks(nbest, format, count, block_bytes)
        first = list(islice(blocks, 1))
        names = rescorer.choose_features(features, first[0].lists.layout if first else ())
        inputs = [
            Path(source),
            Path(nbest),
            names,
            format,
            written,
            tokenized,
            block_bytes,
            *models,
        ]
        task = job.task("list features", inputs)
        with_sources = (
            (block, list(islice(sentences, len(block.lists)))) for block in chain(first, blocks)
        )
        with progress("Scoring lists", count) as advance:
            texts = task.stream("scored lists", score, with_sources)
            task.dismiss_others()
            write_list_text(texts, output, written)


def _stream_lines(path: StrPath) -> tuple[int, Iterator[str]]:
    """The number of lines, and the lines. A pipe cannot be read twice, so it is held whole."""
    if path == "-" or not Path(path).is_file():
        lines = read_lines(path)
        return len(lines), iter(lines)
    count = sum(block.data.count(b"\n") for block in read_blocks(path))
    return count, (line for block in read_blocks(path) for line in block.lines())
