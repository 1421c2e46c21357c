"""Parallel corpora: reading them in a named format, and finding the pairs to skip in training."""

import logging
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from os import PathLike
from typing import TYPE_CHECKING, Literal, NamedTuple

from mt_torch.corpus.iwslt import read_talks, read_versions
from mt_torch.corpus.lines import read_lines
from mt_torch.corpus.tables import TABLE_READERS, Columns
from mt_torch.errors import InputError, StrPath
from mt_torch.settings import require_choice

if TYPE_CHECKING:
    from torch import Tensor

    from mt_torch.tensors.text import Text

logger = logging.getLogger(__name__)

MAX_LENGTH = 100
MAX_RATIO = 9.0
FileFormat = Literal["text", "tsv", "csv", "jsonl", "tmx", "iwslt", "btec"]


@dataclass(frozen=True)
class ParallelCorpus:
    """Source sentences with one or more translations each."""

    source: list[str]
    references: list[list[str]]  # one list per reference set, each as long as `source`
    document_starts: tuple[int, ...] = ()  # the first sentence of each talk, where that is known

    def __post_init__(self) -> None:
        if not self.references:
            raise InputError("a parallel corpus needs at least one target side")
        for reference in self.references:
            require_parallel("the source", len(self.source), "a target side", len(reference))

    @staticmethod
    def of_rows(rows: Iterable[Sequence[str]]) -> "ParallelCorpus":
        """Each row is a source sentence and its references."""
        source, *references = [list(side) for side in zip(*rows, strict=True)] or [[], []]
        return ParallelCorpus(source, references)

    def __len__(self) -> int:
        return len(self.source)

    @property
    def target(self) -> list[str]:
        """The first reference set."""
        return self.references[0]

    def select(self, indices: Iterable[int]) -> "ParallelCorpus":
        """The given pairs, in the given order."""
        chosen = list(indices)
        source, *references = (
            [side[i] for i in chosen] for side in (self.source, *self.references)
        )
        if not self.document_starts:
            return ParallelCorpus(source, references)
        talks = [bisect_right(self.document_starts, index) for index in chosen]
        starts = (i for i, talk in enumerate(talks) if i == 0 or talk != talks[i - 1])
        return ParallelCorpus(source, references, tuple(starts))

    @staticmethod
    def concatenate(parts: Sequence["ParallelCorpus"]) -> "ParallelCorpus":
        """All pairs. A part with fewer reference sets than another repeats its first."""
        source: list[str] = []
        width = max((len(part.references) for part in parts), default=1)
        references: list[list[str]] = [[] for _ in range(width)]
        starts: list[int] = []
        for part in filter(len, parts):
            starts += [len(source) + start for start in part.document_starts or (0,)]
            source += part.source
            for number, reference in enumerate(references):
                reference += part.references[number if number < len(part.references) else 0]
        has_documents = any(part.document_starts for part in parts)
        return ParallelCorpus(source, references, tuple(starts) if has_documents else ())


def read_parallel(
    source: StrPath,
    targets: StrPath | Sequence[StrPath] = (),
    format: FileFormat = "text",
    columns: Sequence[str] = (),
    languages: Sequence[str] = (),
) -> ParallelCorpus:
    """Read a source file and its reference files, or one table that holds both.

    `columns` picks a table's source and reference columns: by name, or by number from 1. Without
    it, they are those named after the two `languages`, or the only two of a TSV file.
    """
    require_choice("format", format, FileFormat)
    paths = [targets] if isinstance(targets, str | PathLike) else list(targets)
    if format in TABLE_READERS:
        if paths:
            raise InputError(f"a {format} file holds both sides; name no target file", source)
        if len(columns) == 1:
            raise InputError("choose a source and a target column, not just one", source)
        wanted = Columns(list(map(str, columns)), languages)
        return ParallelCorpus.of_rows(TABLE_READERS[format](source, wanted))
    if columns:
        raise InputError(f"the {format} format has no columns; did you mean tsv or csv?")
    if not paths:
        raise InputError(f"the {format} format needs a target file beside this source", source)
    if format == "btec":
        return _read_btec(source, paths)
    if format == "iwslt":
        return _read_iwslt(source, paths)
    sentences, references = read_lines(source), [read_lines(path) for path in paths]
    for path, reference in zip(paths, references, strict=True):
        require_parallel(source, len(sentences), path, len(reference))
    return ParallelCorpus(sentences, references)


def read_sentences(path: StrPath, format: FileFormat = "text") -> list[str]:
    """Read one side: of a table its first column, and of BTEC the first version of each id."""
    require_choice("format", format, FileFormat)
    if format == "iwslt":
        return read_talks(path).sentences
    if format == "btec":
        return [texts[0] for texts in read_versions(path).values()]
    if format in TABLE_READERS:
        return [row[0] for row in TABLE_READERS[format](path, Columns(["1"]))]
    return read_lines(path)


def read_reference_sets(path: StrPath, format: FileFormat = "text") -> list[list[str]]:
    """A BTEC file holds several sets, which are blank where an id has fewer versions."""
    if format != "btec":
        return [read_sentences(path, format)]
    sets = zip_longest(*read_versions(path).values(), fillvalue="")
    return list(map(list, sets)) or [[]]


def require_parallel(name: StrPath, count: int, other_name: StrPath, other_count: int) -> None:
    if count != other_count:
        raise InputError(
            f"{name} has {count:,} sentences but {other_name} has {other_count:,}; "
            "both sides need one line per pair"
        )


def _read_iwslt(source: StrPath, paths: list[StrPath]) -> ParallelCorpus:
    talks, references = read_talks(source), [read_talks(path) for path in paths]
    for path, reference in zip(paths, references, strict=True):
        require_parallel(source, len(talks.sentences), path, len(reference.sentences))
        if len(reference.starts) > 1 < len(talks.starts) and reference.starts != talks.starts:
            sentence = min(set(reference.starts) ^ set(talks.starts)) + 1
            raise InputError(
                f"only one of {source} and {path} starts a talk at sentence {sentence:,}, "
                "so they are not aligned"
            )
    return ParallelCorpus(talks.sentences, [side.sentences for side in references], talks.starts)


def _read_btec(source: StrPath, paths: list[StrPath]) -> ParallelCorpus:
    """Ids are matched by name. One with fewer references than another repeats its first."""
    sources = read_versions(source)
    if any(len(texts) > 1 for texts in sources.values()):
        logger.warning("%s has several versions of some sentences; using the first.", source)
    translations: dict[str, list[str]] = {name: [] for name in sources}
    for path in paths:
        versions = read_versions(path)
        if unmatched := sources.keys() ^ versions.keys():
            raise InputError(
                f"{source} has {len(sources):,} ids and {path} has {len(versions):,}, "
                f"and {min(unmatched)} is in only one of them"
            )
        for name, texts in versions.items():
            translations[name] += texts
    count = max(map(len, translations.values()), default=1)
    rows = [texts + texts[:1] * (count - len(texts)) for texts in translations.values()]
    references = [[row[number] for row in rows] for number in range(count)]
    return ParallelCorpus([texts[0] for texts in sources.values()], references)


class LengthFilter(NamedTuple):
    """The pairs to keep. Each other pair counts under the first reason that applies."""

    keep: "Tensor"  # [pairs] bool
    empty: int
    too_long: int
    unbalanced: int

    def __str__(self) -> str:
        skipped = self.empty + self.too_long + self.unbalanced
        return (
            f"Kept {len(self.keep) - skipped:,} of {len(self.keep):,} pairs; skipped "
            f"{self.empty:,} with an empty side, {self.too_long:,} too long and "
            f"{self.unbalanced:,} of very unequal length."
        )


def filter_lengths(
    source: "Text", target: "Text", max_length: int = MAX_LENGTH, max_ratio: float = MAX_RATIO
) -> LengthFilter:
    """Keep pairs of 1 to `max_length` tokens a side, within `max_ratio`, as Moses does."""
    shorter = source.ids.lengths.minimum(target.ids.lengths)
    longer = source.ids.lengths.maximum(target.ids.lengths)
    empty = shorter == 0
    too_long = ~empty & (longer > max_length)
    unbalanced = ~empty & ~too_long & (longer > max_ratio * shorter)
    counts = (int(reason.sum()) for reason in (empty, too_long, unbalanced))
    return LengthFilter(~(empty | too_long | unbalanced), *counts)
