"""`mt-torch prepare`"""

from typing import Annotated

import typer

from mt_torch.cli import corpus_options as options
from mt_torch.cli.options import DeviceOption, ThreadsOption, start_torch
from mt_torch.corpus.filtering import MAX_LENGTH, MAX_RATIO
from mt_torch.corpus.huggingface import DatasetPart


def prepare(
    source: options.SourceOption,
    source_lang: options.SourceLangOption,
    target_lang: options.TargetLangOption,
    output: Annotated[str, typer.Option("--output", help="A new folder for the text files.")],
    target: options.TargetsOption = None,
    format: options.FormatOption = options.CorpusFormat.TEXT,
    columns: options.ColumnsOption = None,
    split: options.SplitOption = "train",
    config: options.ConfigOption = None,
    revision: options.RevisionOption = None,
    data_files: options.DataFilesOption = None,
    tokenize: Annotated[bool, typer.Option("--tokenize", help="Write tokens.")] = False,
    lowercase: Annotated[bool, typer.Option("--lowercase", help="Write lowercase.")] = False,
    max_length: Annotated[int, typer.Option(min=1, help="Most tokens in a side.")] = MAX_LENGTH,
    max_ratio: Annotated[float, typer.Option(min=1, help="Largest length ratio.")] = MAX_RATIO,
    keep_all: Annotated[
        bool, typer.Option("--keep-all", help="Skip no pair, as a test set needs.")
    ] = False,
    device: DeviceOption = "auto",
    threads: ThreadsOption = None,
) -> None:
    """Turn a corpus in any format into clean parallel text files.

    \b
    Example:
      mt-torch prepare --format iwslt --source train.tags.en --target train.tags.fr \\
          --source-lang en --target-lang fr --output ted
    """
    from mt_torch.jobs.writing import atomic_folder
    from mt_torch.preprocess.preparation import Preparation, prepare_corpus, write_corpus

    reader = options.CorpusReader(format, source_lang, target_lang, columns)
    settings = Preparation(
        source_lang, target_lang, tokenize, lowercase, keep_all, max_length, max_ratio
    )
    with atomic_folder(output) as folder:
        corpus = reader.read(source, target, DatasetPart(split, config, revision, data_files or ()))
        corpus = prepare_corpus(corpus, settings, start_torch(device, threads))
        write_corpus(corpus, folder, source_lang, target_lang)
