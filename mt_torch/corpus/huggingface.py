"""Parallel corpora from Hugging Face `datasets`: on the Hub, in a folder or in a file."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

from mt_torch.corpus.parallel import ParallelCorpus
from mt_torch.errors import InputError, StrPath

_BATCH_ROWS = 1 << 15
_BUILDERS = {
    ".parquet": "parquet",
    ".arrow": "arrow",
    ".json": "json",
    ".jsonl": "json",
    ".csv": "csv",
}


@dataclass(frozen=True)
class DatasetPart:
    """Which part of a data set to load, in the terms of `datasets.load_dataset`."""

    split: str = "train"
    config: str | None = None  # by default the language pair, in either order
    revision: str | None = None
    data_files: Sequence[str] = ()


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
    dataset, names = open_dataset(path, (source_language, target_language), columns, part)
    sides = [list(chain.from_iterable(sentence_batches(dataset, name, path))) for name in names]
    return ParallelCorpus(sides[0], sides[1:])


def open_dataset(
    path: StrPath, languages: tuple[str, str], columns: Sequence[str], part: DatasetPart | None
) -> tuple[Any, list[str]]:
    """The memory-mapped data set, and the full names of the wanted columns."""
    from datasets.exceptions import DatasetsError

    try:
        dataset = _load(str(path), languages, part or DatasetPart()).with_format("arrow")
        found = dataset[:1].flatten().column_names
    except (DatasetsError, ValueError, RuntimeError, OSError) as error:
        cause = error.__cause__ or error
        raise InputError(f"cannot be loaded as a data set ({cause})", path) from error
    names = {name.removeprefix("translation."): name for name in found}
    if not columns and "en" in languages and {"english", "non_english"} <= names.keys():
        columns = ["english" if language == "en" else "non_english" for language in languages]
    for column in columns or languages:
        if column not in names:
            listed = ", ".join(names)
            raise InputError(f"has no column '{column}'; name the columns, among {listed}", path)
    return dataset, [names[column] for column in columns or languages]


def sentence_batches(dataset: Any, column: str, path: StrPath) -> Iterator[list[str]]:
    """Stream a column of what `open_dataset` gave. No sentence holds a line break."""
    for table in dataset.iter(_BATCH_ROWS):
        texts = table.flatten()[column].to_pylist()
        if not all(isinstance(text, str | None) for text in texts):
            name = column.removeprefix("translation.")
            raise InputError(f"column '{name}' does not hold sentences", path)
        yield [(text or "").replace("\r\n", " ").replace("\n", " ") for text in texts]


def _load(path: str, languages: tuple[str, str], part: DatasetPart) -> Any:
    import datasets

    if Path(path).is_file():
        return _load_file(path, part.split)
    if Path(path, "state.json").exists():
        return datasets.load_from_disk(path)
    if Path(path, "dataset_dict.json").exists():
        return datasets.load_from_disk(str(Path(path, part.split)))
    config, files = part.config, list(part.data_files) or None
    if config is None and files is None:
        offered = datasets.get_dataset_config_names(path, revision=part.revision)
        pairs = ("-".join(languages), "-".join(reversed(languages)))
        config = next((pair for pair in pairs if pair in offered), None)
    return datasets.load_dataset(
        path, config, split=part.split, revision=part.revision, data_files=files
    )


def _load_file(path: str, split: str) -> Any:
    import datasets

    builders = [_BUILDERS[end] for end in Path(path.lower()).suffixes if end in _BUILDERS]
    if not builders:
        raise ValueError(f"its name has none of the endings {', '.join(_BUILDERS)}")
    # In a table of sentences, "NULL" and "None" are words.
    options = {"na_filter": False} if builders[-1] == "csv" else {}
    files = {split.partition("[")[0]: path}
    return datasets.load_dataset(builders[-1], data_files=files, split=split, **options)
