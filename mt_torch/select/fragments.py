"""From two files of paired texts to their parallel fragments, a batch at a time."""

import logging
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from itertools import chain, groupby
from typing import NamedTuple

import torch

from mt_torch.corpus.lines import clean_block, open_output
from mt_torch.corpus.parallel import ParallelCorpus
from mt_torch.errors import InputError, StrPath
from mt_torch.jobs.progress import progress
from mt_torch.jobs.writing import atomic_folder
from mt_torch.kernels.devices import BatchSize
from mt_torch.kernels.threads import stream_threads
from mt_torch.phrases.table import PhraseTable
from mt_torch.select.linking import Linker, find_fragments
from mt_torch.select.pool import Lines
from mt_torch.select.settings import FragmentSettings
from mt_torch.tensors.batching import in_halves
from mt_torch.tensors.ragged import Ragged, Spans
from mt_torch.tensors.text import Text
from mt_torch.tensors.tokens import join_lines

logger = logging.getLogger(__name__)

OUTPUT_FILES = "source.txt", "target.txt"
_BATCH_CHARACTERS = BatchSize(1 << 18, 1 << 24, item_bytes=300)
_DEFAULTS = FragmentSettings()

Document = list[str]
Encode = Callable[[list[str]], list[str]]


class Encoders(NamedTuple):
    """From the lines of each side to the table's tokens."""

    source: Encode = list
    target: Encode = list


_AS_THEY_ARE = Encoders()


def extract_fragments(
    table: PhraseTable,
    pairs: Iterable[tuple[Document, Document]],
    settings: FragmentSettings = _DEFAULTS,
    encoders: Encoders = _AS_THEY_ARE,
) -> Iterator[ParallelCorpus]:
    """The fragments of each batch of paired documents, which are lists of sentences."""
    linker = Linker(table)

    def extract(batch: list[tuple[Document, Document]]) -> ParallelCorpus:
        texts, sizes = [], []
        for documents, encode in zip(zip(*batch, strict=True), encoders, strict=True):
            texts.append(Text.from_lines(encode([line for lines in documents for line in lines])))
            sizes.append(torch.tensor(list(map(len, documents)), device=linker.device))
        found = find_fragments(linker, texts[0], texts[1], settings, (sizes[0], sizes[1]))
        return ParallelCorpus(_spell(texts[0], found.source), [_spell(texts[1], found.target)])

    def extract_halving(batch: list[tuple[Document, Document]]) -> list[ParallelCorpus]:
        return in_halves(lambda first, stop: extract(batch[first:stop]), 0, len(batch))

    batches = _batches(pairs, _BATCH_CHARACTERS.on(linker.device))
    return chain.from_iterable(stream_threads(extract_halving, batches))


def write_fragments(
    table: PhraseTable,
    source: StrPath,
    target: StrPath,
    output: StrPath = "-",
    documents: bool = False,
    settings: FragmentSettings = _DEFAULTS,
    encoders: Encoders = _AS_THEY_ARE,
) -> None:
    """Print `source<tab>target` lines, or make a folder with the OUTPUT_FILES.

    The files are paired line by line, or else hold `documents` with blank lines between them.
    """
    sides = Lines.of_file(source), Lines.of_file(target)
    counts = [sum(1 for _ in _documents(side, True)) if documents else side.count for side in sides]
    if counts[0] != counts[1]:
        unit = "documents between blank lines" if documents else "lines"
        remedy = "they are paired in order" if documents else "for whole texts use --documents"
        cause = f"{source} has {counts[0]:,} {unit} but {target} has {counts[1]:,}"
        raise InputError(f"{cause}; {remedy}")
    pairs = zip(*(_documents(side, documents) for side in sides), strict=True)
    total = 0
    with ExitStack() as stack:
        paths: list[StrPath] = ["-"]
        if output != "-":
            folder = stack.enter_context(atomic_folder(output))
            paths = [folder / name for name in OUTPUT_FILES]
        streams = [stack.enter_context(open_output(path)) for path in paths]
        advance = stack.enter_context(progress("Finding fragments"))
        for found in extract_fragments(table, pairs, settings, encoders):
            columns = [found.source, found.target]
            if output == "-":
                columns = [list(map("\t".join, zip(*columns, strict=True)))]
            for stream, lines in zip(streams, columns, strict=True):
                stream.write(join_lines(lines))
            total += len(found)
            advance(len(found))
    logger.info(f"Found {total:,} fragments in {counts[0]:,} pairs of texts.")
    if counts[0] and not total:
        logger.warning("Check that the sides are in the table's order, and tokenized like it.")


def _documents(side: Lines, between_blanks: bool) -> Iterator[Document]:
    blocks = (clean_block(block, side.origin) for block in side.blocks())
    lines = (line for block in blocks for line in block.lines())
    if not between_blanks:
        return ([line] for line in lines)
    runs = groupby(lines, key=lambda line: bool(line.strip()))
    return (list(run) for has_words, run in runs if has_words)


def _batches(
    pairs: Iterable[tuple[Document, Document]], characters: int
) -> Iterator[list[tuple[Document, Document]]]:
    batch, size = [], 0
    for source, target in pairs:
        batch.append((source, target))
        size += 1 + sum(map(len, source)) + sum(map(len, target))
        if size >= characters:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _spell(text: Text, spans: Spans) -> list[str]:
    starts, ends = spans.starts.cpu(), spans.ends.cpu()
    return text.vocabulary.decode(Ragged.from_slices(text.ids.values, starts, ends - starts))
