"""The options that name a parallel corpus, shared by the commands that read one."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Annotated, cast

import typer

from mt_torch.corpus.huggingface import DatasetPart, load_dataset_corpus
from mt_torch.corpus.parallel import FileFormat, ParallelCorpus, read_parallel
from mt_torch.errors import InputError


class CorpusFormat(StrEnum):
    TEXT = "text"
    TSV = "tsv"
    IWSLT = "iwslt"
    BTEC = "btec"
    DATASET = "dataset"


SourceOption = Annotated[
    str, typer.Option("--source", help="Source file; or the table or data set with both sides.")
]
TargetsOption = Annotated[
    list[str] | None, typer.Option("--target", help="Target file; repeat for more references.")
]
SourceLangOption = Annotated[str, typer.Option("--source-lang", help="Language code, such as en.")]
TargetLangOption = Annotated[str, typer.Option("--target-lang", help="Language code, such as fr.")]
FormatOption = Annotated[
    CorpusFormat, typer.Option("--format", help="Corpus format; dataset is Hugging Face's.")
]
ColumnsOption = Annotated[
    str | None,
    typer.Option(
        "--columns", help="Source and target columns of a table or data set: 1,2 or en,fr."
    ),
]
SplitOption = Annotated[str, typer.Option("--split", help="A data set's split.")]
ConfigOption = Annotated[
    str | None,
    typer.Option("--config", help="A data set's configuration.", show_default="the language pair"),
]
RevisionOption = Annotated[str | None, typer.Option("--revision", help="A data set's revision.")]
DataFilesOption = Annotated[
    list[str] | None, typer.Option("--data-files", help="Only these files of a data set.")
]


@dataclass(frozen=True)
class CorpusReader:
    """Reads the corpora of one command, such as its training and dev sets, in one format."""

    format: CorpusFormat
    source_lang: str
    target_lang: str
    columns: str | None = None

    def read(
        self, source: str, targets: Sequence[str] | None, part: DatasetPart | None = None
    ) -> ParallelCorpus:
        columns = [name.strip() for name in self.columns.split(",")] if self.columns else []
        if self.format is not CorpusFormat.DATASET:
            return read_parallel(source, targets or (), cast(FileFormat, self.format), columns)
        if targets:
            raise InputError("a data set holds both sides; name no target file", source)
        return load_dataset_corpus(source, self.source_lang, self.target_lang, columns, part)
