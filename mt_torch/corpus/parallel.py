"""Parallel corpora, and reading them from files. The format is an option, never guessed."""

import logging
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from os import PathLike
from typing import Literal

from mt_torch.corpus.btec import read_versions, reference_sets
from mt_torch.corpus.iwslt import read_talks
from mt_torch.corpus.lines import read_lines
from mt_torch.errors import InputError, StrPath
from mt_torch.settings import require_choice

logger = logging.getLogger(__name__)

FileFormat = Literal["text", "tsv", "iwslt", "btec"]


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
) -> ParallelCorpus:
    """Read a source file and its reference files, or one tab-separated file of both.

    `columns` picks that file's source and reference columns: by number from 1, or by the names in
    its first line.
    """
    require_choice("format", format, FileFormat)
    paths = [targets] if isinstance(targets, str | PathLike) else list(targets)
    if format == "tsv":
        if paths:
            raise InputError("a tab-separated file holds both sides; name no target file", source)
        sentences, *references = _read_columns(source, columns)
        if not references:
            raise InputError("needs a source and a target column, separated by a tab", source)
        if not columns and any(map(any, references[1:])):
            count = len(references) + 1
            raise InputError(f"has {count} columns; choose among them, as in --columns 1,2", source)
        return ParallelCorpus(sentences, references if columns else references[:1])
    if columns:
        raise InputError(f"the {format} format has no columns; did you mean the tsv format?")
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
    return _read_columns(path, ["1"])[0] if format == "tsv" else read_lines(path)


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


def _read_columns(path: StrPath, columns: Sequence[str]) -> list[list[str]]:
    """Only tabs separate: quotation marks are text. A blank line is a pair of empty sentences."""
    lines = enumerate(read_lines(path), 1)
    rows = {number: line.split("\t") if line.strip() else [] for number, line in lines}
    first = next((number for number, row in rows.items() if row), None)
    if first is None:
        return [[""] * len(rows) for _ in columns or range(2)]
    header = [name.strip() for name in rows[first]]
    for number, row in rows.items():
        if row and len(row) != len(header):
            cause = f"has {len(row)} tab-separated columns but line {first} has {len(header)}"
            raise InputError(cause, path, number)
    if len(rows) > 1 and all(_is_quoted(field) for row in rows.values() for field in row):
        raise InputError("has quotes around every field; save it without quoting", path)
    if all(column.isdecimal() for column in columns):
        header = [str(number) for number in range(1, len(header) + 1)]
    else:
        del rows[first]
    if missing := [column for column in columns if column not in header]:
        raise InputError(f"has no column '{missing[0]}', only {', '.join(header)}", path, first)
    places = [header.index(column) for column in columns or header]
    return [[row[place] if row else "" for row in rows.values()] for place in places]


def _is_quoted(field: str) -> bool:
    return field.startswith('"') and field.endswith('"')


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
    """Ids are matched by name."""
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
    references = reference_sets(translations)
    return ParallelCorpus([texts[0] for texts in sources.values()], references)
