"""`mt-torch select`"""

from typing import Annotated

import typer

from mt_torch.cli import corpus_options as options
from mt_torch.cli.job_options import WorkFolderOption, job_resources
from mt_torch.cli.options import DeviceOption, SeedOption, ThreadsOption, start_torch
from mt_torch.corpus.huggingface import DatasetPart
from mt_torch.errors import InputError
from mt_torch.select.settings import (
    CURVE_SHARES,
    Cut,
    Method,
    RankingSettings,
    Sides,
    Unit,
    parse_share,
)


def select(
    in_domain: Annotated[str | None, typer.Option(help="The domain's target text.")] = None,
    pool: Annotated[
        list[str] | None, typer.Option(help="Target text to select from; repeat for more corpora.")
    ] = None,
    in_domain_source: Annotated[str | None, typer.Option(help="The domain's source text.")] = None,
    pool_source: Annotated[
        list[str] | None, typer.Option(help="The source side of each --pool.")
    ] = None,
    pool_dataset: Annotated[
        list[str] | None, typer.Option(help="A Hugging Face data set of pairs, instead of --pool.")
    ] = None,
    columns: options.ColumnsOption = None,
    split: options.SplitOption = "train",
    config: options.ConfigOption = None,
    revision: options.RevisionOption = None,
    data_files: options.DataFilesOption = None,
    source_lang: Annotated[str | None, typer.Option(help="As --target-lang.")] = None,
    target_lang: Annotated[
        str | None, typer.Option(help="Tokenize and lowercase this language for scoring.")
    ] = None,
    tokenized: Annotated[
        bool, typer.Option("--tokenized", help="The languages only name a data set's columns.")
    ] = False,
    method: Annotated[
        Method, typer.Option(help="cross-entropy is Moore and Lewis's difference.")
    ] = RankingSettings.method,
    side: Annotated[Sides, typer.Option(help="What is scored.")] = RankingSettings.sides,
    order: Annotated[int, typer.Option(min=1, help="Of the LMs.")] = RankingSettings.order,
    scores: Annotated[
        bool, typer.Option("--scores", help="Print each line's score; lower is closer.")
    ] = False,
    from_scores: Annotated[
        str | None, typer.Option(help="Cut by the scores that an earlier run printed.")
    ] = None,
    share: Annotated[
        list[str] | None,
        typer.Option(help="How much to keep; repeat for --dev to choose.", show_default="30%"),
    ] = None,
    unit: Annotated[Unit, typer.Option(help="What the share counts.")] = Cut.unit,
    per_corpus: Annotated[
        bool, typer.Option("--per-corpus", help="Keep the share of each corpus.")
    ] = False,
    dev: Annotated[
        str | None, typer.Option(help="Keep the share with the least perplexity on this text.")
    ] = None,
    plot: Annotated[str | None, typer.Option(help="Draw that curve: .png, .svg or .pdf.")] = None,
    output: Annotated[
        str | None,
        typer.Option(help="A new folder for the kept lines.", show_default="standard output"),
    ] = None,
    seed: SeedOption = 0,
    work_folder: WorkFolderOption = None,
    device: DeviceOption = "auto",
    threads: ThreadsOption = None,
) -> None:
    """Keep the part of a pool that is closest to a domain.

    \b
    Example:
      mt-torch select --in-domain ted.fr --pool europarl.fr --pool-source europarl.en \\
          --target-lang fr --share 30% --output selected
    """
    languages = (None, None) if tokenized else (source_lang, target_lang)
    settings = RankingSettings(method, side, order, seed, *languages)
    shares = list(map(parse_share, share)) if share else CURVE_SHARES if dev else [Cut.share]
    cuts = [Cut(value, unit, per_corpus) for value in sorted(set(shares))]
    if scores and output == "-":
        raise InputError("--scores prints the scores, so the kept lines need a folder")
    if pool_dataset and (pool or pool_source or not (source_lang and target_lang)):
        raise InputError("--pool-dataset needs --source-lang and --target-lang, and no --pool")
    chosen = start_torch(device, threads)
    from mt_torch.select.files import SelectionFiles, select_data
    from mt_torch.select.pool import Pool

    printed = "-" if scores else None
    kept = output or (None if scores else "-")
    files = SelectionFiles(in_domain, in_domain_source, from_scores, dev, printed, plot, kept)
    if pool_dataset and source_lang and target_lang:
        names = [name.strip() for name in columns.split(",")] if columns else []
        part = DatasetPart(split, config, revision, data_files or ())
        corpora = Pool.of_datasets(pool_dataset, (source_lang, target_lang), names, part)
    else:
        corpora = Pool.of_files(pool or (), pool_source or ())
    select_data(corpora, files, settings, cuts, chosen, job_resources(work_folder))
