"""Parallel corpora as Hugging Face data sets: on the Hub, in a folder or in a file.

`datasets` fetches from the Hub and opens what it saved. Other local files are read directly, since
it would guess their types, expand their names and cache them by their time stamps.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

from mt_torch.corpus.parallel import ParallelCorpus
from mt_torch.corpus.tables import TABLE_READERS, Columns, as_sentence
from mt_torch.errors import InputError, StrPath
from mt_torch.settings import Settings, setting

_BATCH_ROWS = 1 << 15
_ENDINGS = {f".{name}": name for name in ("parquet", "arrow", *TABLE_READERS)} | {".json": "jsonl"}


class DatasetPart(Settings):
    """Which part of a data set to load, in the terms of `datasets.load_dataset`."""

    split: str = setting("train", "A data set's split.")
    config: str | None = setting(None, "A data set's configuration.", shown="the language pair")
    revision: str | None = setting(None, "A data set's revision.")
    data_files: tuple[str, ...] = setting((), "Only these files of a data set.")


def load_dataset_corpus(
    path: StrPath,
    source_language: str,
    target_language: str,
    columns: Sequence[str] = (),
    part: DatasetPart | None = None,
) -> ParallelCorpus:
    """Load a `translation` column of dictionaries, or plain columns.

    `columns` names the source and then the references, if the languages' codes do not.
    """
    batches = stream_dataset_corpus(path, source_language, target_language, columns, part, True)
    return ParallelCorpus.concatenate(list(batches))


def stream_dataset_corpus(
    path: StrPath,
    source_language: str,
    target_language: str,
    columns: Sequence[str] = (),
    part: DatasetPart | None = None,
    download: bool = False,
) -> Iterator[ParallelCorpus]:
    """The same in batches. Only what is read is fetched; `download` fetches and keeps it all."""
    wanted, part = Columns(columns, (source_language, target_language)), part or DatasetPart()
    if Path(path).is_file():
        return _read_files([path], wanted, part.split)
    return _read_repository(str(path), wanted, part, download)


def _read_repository(
    path: str, columns: Columns, part: DatasetPart, download: bool
) -> Iterator[ParallelCorpus]:
    import datasets
    from datasets.exceptions import DatasetsError

    name, is_sliced = part.split.partition("[")[0], "[" in part.split
    try:
        if Path(path, "state.json").exists() or Path(path, "dataset_dict.json").exists():
            saved = path if Path(path, "state.json").exists() else str(Path(path, name))
            tables = datasets.load_from_disk(saved).with_format("arrow").iter(_BATCH_ROWS)
            yield from _sliced(_read_arrow(tables, columns, path), part.split)
            return
        if part.config is None and not part.data_files:
            offered = datasets.get_dataset_config_names(path, revision=part.revision)
            pairs = "-".join(columns.languages), "-".join(reversed(columns.languages))
            part = replace(part, config=next((pair for pair in pairs if pair in offered), None))
        options = {"revision": part.revision, "data_files": list(part.data_files) or None}
        if Path(path).is_dir():
            config = datasets.load_dataset_builder(path, part.config, **options).config
            files = list(config.data_files.get(name, ()))
            is_described = any(getattr(config, key, None) for key in ("field", "column_names"))
            if files and not is_described and all(Path(f).is_file() and _format(f) for f in files):
                yield from _read_files(files, columns, part.split)
                return
        streaming = not (download or is_sliced or "+" in name)
        dataset = datasets.load_dataset(
            path, part.config, split=part.split, streaming=streaming, **options
        )
        yield from _read_arrow(dataset.with_format("arrow").iter(_BATCH_ROWS), columns, path)
    except InputError:
        raise
    except (DatasetsError, ValueError, RuntimeError, OSError) as error:
        cause = error.__cause__ or error
        raise InputError(f"cannot be loaded as a data set ({cause})", path) from error


def _format(path: StrPath) -> str | None:
    endings = reversed(Path(str(path).lower()).suffixes)
    return next((_ENDINGS[ending] for ending in endings if ending in _ENDINGS), None)


def _read_files(paths: Sequence[StrPath], columns: Columns, split: str) -> Iterator[ParallelCorpus]:
    return _sliced((batch for path in paths for batch in _read_file(path, columns)), split)


def _read_file(path: StrPath, columns: Columns) -> Iterator[ParallelCorpus]:
    format = _format(path)
    if format is None:
        raise InputError(f"has none of the endings {', '.join(_ENDINGS)}", path)
    if format in TABLE_READERS:
        rows = TABLE_READERS[format](path, columns)
        while batch := list(islice(rows, _BATCH_ROWS)):
            yield ParallelCorpus.of_rows(batch)
        return
    import pyarrow as pa
    from pyarrow import parquet

    try:
        with Path(path).open("rb") as file:
            if format == "parquet":
                batches = parquet.ParquetFile(file).iter_batches(_BATCH_ROWS)
            elif file.peek(6).startswith(b"ARROW1"):
                reader = pa.ipc.open_file(file)
                batches = map(reader.get_batch, range(reader.num_record_batches))
            else:
                batches = pa.ipc.open_stream(file)
            yield from _read_arrow(map(pa.table, batches), columns, path)
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"cannot be loaded as a data set ({error})", path) from error


def _read_arrow(tables: Iterable[Any], columns: Columns, path: StrPath) -> Iterator[ParallelCorpus]:
    for table in tables:
        flat = table.flatten()
        names = [name.removeprefix("translation.") for name in flat.column_names]
        source, *references = (
            [as_sentence(value, names[place], path) for value in flat.column(place).to_pylist()]
            for place in columns.require(names, path)
        )
        yield ParallelCorpus(source, references)


def _sliced(batches: Iterator[ParallelCorpus], split: str) -> Iterator[ParallelCorpus]:
    """The rows that a split such as `train[:10%]` asks for."""
    if "[" not in split:
        yield from batches
        return
    from datasets import ReadInstruction

    whole = ParallelCorpus.concatenate(list(batches))
    try:
        parts = ReadInstruction.from_spec(split).to_absolute({split.partition("[")[0]: len(whole)})
    except ValueError as error:
        raise InputError(f"cannot take the split {split} ({error})") from error
    for part in parts:
        yield whole.select(range(part.from_, part.to))
