"""Turns whatever a Python caller gives as text into lines, and two such things into a corpus."""

from collections.abc import Iterable, Mapping, Sequence, Set
from os import PathLike
from typing import Any, cast

from mt_torch.corpus.lines import one_line, read_lines
from mt_torch.corpus.parallel import ParallelCorpus, require_parallel
from mt_torch.errors import InputError, StrPath

# A file's name, or sentences: a list, a generator, or a pandas, NumPy, Arrow or `datasets` column.
TextLike = StrPath | Iterable[str]

_TRANSLATION = "translation"  # the column in which the Hub's corpora keep a dictionary of languages


def as_lines(text: TextLike, name: str = "the text") -> list[str]:
    """The sentences by position, each on one line. A string is always a file's name."""
    if isinstance(text, str | PathLike):
        return read_lines(text)
    if _column_names(text) is not None:
        raise InputError(f"{name} is a whole table; give one of its columns")
    if isinstance(text, Set | bytes) or not isinstance(text, Iterable):
        raise InputError(f"{name} must be a file's name or sentences in order, not {_kind(text)}")
    lines = _values(text)
    for number, line in enumerate(lines):
        if not isinstance(line, str):
            is_missing = line is None or str(line) in ("nan", "<NA>", "NaT")
            cause = f"is missing ({line}); drop or fill such rows" if is_missing else None
            raise InputError(f"{name}: item {number} {cause or f'is {_kind(line)}, not a string'}")
    return [one_line(line) if "\n" in line else line for line in lines]


def as_references(
    target: TextLike | Sequence[TextLike], name: str = "the target"
) -> list[list[str]]:
    """One reference set, or a list of several. In a list, files are `Path`s and not strings."""
    if isinstance(target, list | tuple) and target and all(map(_is_text, target)):
        return [as_lines(side, f"{name} {number}") for number, side in enumerate(target, 1)]
    return [as_lines(cast(TextLike, target), name)]


def as_corpus(source: Any, target: Any = None, columns: Sequence[str] = ()) -> ParallelCorpus:
    """A corpus from two texts, or from one table: a DataFrame, a data set or a dictionary.

    `columns` names a table's source column and then its references; language codes will do for a
    `translation` column. It is not used for two texts. A corpus or a (source, target) tuple passes.
    """
    if target is None:
        if isinstance(source, ParallelCorpus):
            return source
        if isinstance(source, tuple) and len(source) == 2 and source[1] is not None:
            return as_corpus(*source)
        sentences, *references = (
            as_lines(column, f"column '{name}'") for name, column in _columns(source, columns)
        )
        return ParallelCorpus(sentences, references)
    sentences, references = as_lines(source, "the source"), as_references(target)
    for reference in references:
        names = _name(source, "the source"), _name(target, "the target")
        require_parallel(names[0], len(sentences), names[1], len(reference))
    return ParallelCorpus(sentences, references)


def _columns(table: Any, wanted: Sequence[str]) -> list[tuple[str, Any]]:
    names = _column_names(table)
    if names is None:
        raise InputError("the target side is missing; give two texts, or one table of both")
    if _TRANSLATION in names and not (wanted and set(wanted) <= set(names)):
        rows = _values(table[_TRANSLATION])
        if all(isinstance(row, Mapping) for row in rows):
            names = list(dict.fromkeys(name for row in rows for name in row))
            table = {name: [row.get(name) for row in rows] for name in wanted}
    if len(wanted) < 2 or not set(wanted) <= set(names):
        cause = f"has no columns {list(wanted)}" if wanted else "needs its columns named"
        raise InputError(f"the table {cause}; choose a source and a target among {names}")
    return [(name, table[name]) for name in wanted]


def _column_names(table: Any) -> list[Any] | None:
    if isinstance(table, Mapping):
        return list(table)
    # Looked up on the class, since a pandas column offers its row labels as attributes.
    if hasattr(type(table), "column_names"):
        return list(table.column_names or ())
    return list(table.columns) if hasattr(type(table), "columns") else None


def _values(column: Any) -> list[Any]:
    for method in ("to_pylist", "tolist"):
        if hasattr(type(column), method):
            return getattr(column, method)()
    return list(column)


def _is_text(item: Any) -> bool:
    return isinstance(item, PathLike | Iterable) and not isinstance(item, str | bytes)


def _name(text: Any, default: str) -> StrPath:
    return text if isinstance(text, str | PathLike) else default


def _kind(value: Any) -> str:
    return f"of type {type(value).__name__}"
