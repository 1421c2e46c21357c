"""The commands that prepare and select training data, and that score translations."""

import json
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from mt_torch.cli.commands import Commands, Offer
from mt_torch.cli.options import (
    CorpusReader,
    Hardware,
    SourceOption,
    TargetsOption,
    WorkFolderOption,
    job_resources,
)
from mt_torch.errors import InputError
from mt_torch.jobs.writing import refuse_existing
from mt_torch.metrics.settings import EvaluationSettings
from mt_torch.preprocess.preparation import Preparation, prepare_corpus, write_corpus
from mt_torch.select.settings import (
    CURVE_SHARES,
    Cut,
    FragmentSettings,
    RankingSettings,
    parse_share,
)

if TYPE_CHECKING:
    from mt_torch.metrics.report import Score

app = Commands()


@app.command()
def prepare(
    *,
    source: SourceOption,
    settings: Preparation,
    output: Annotated[str, typer.Option("--output", help="A new folder for the text files.")],
    target: TargetsOption = None,
    reader: CorpusReader,
    hardware: Hardware,
) -> None:
    """Turn a corpus in any format into clean parallel text files.

    \b
    Example:
      mt-torch prepare --format iwslt --source train.tags.en --target train.tags.fr \\
          --source-lang en --target-lang fr --output ted
    """
    from mt_torch.jobs.writing import atomic_folder

    languages = settings.source_language, settings.target_language
    with atomic_folder(output) as folder:
        corpus = reader.read(source, target, languages)
        corpus = prepare_corpus(corpus, settings, hardware.start())
        write_corpus(corpus, folder, *languages)


@app.command()
def select(
    *,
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
    reader: Annotated[
        CorpusReader, Offer(dict.fromkeys(["columns", "split", "config", "revision", "data_files"]))
    ],
    settings: RankingSettings,
    tokenized: Annotated[
        bool, typer.Option("--tokenized", help="The languages only name a data set's columns.")
    ] = False,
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
    cut: Cut,
    dev: Annotated[
        str | None, typer.Option(help="Keep the share with the least perplexity on this text.")
    ] = None,
    plot: Annotated[str | None, typer.Option(help="Draw that curve: .png, .svg or .pdf.")] = None,
    output: Annotated[
        str | None,
        typer.Option(help="A new folder for the kept lines.", show_default="standard output"),
    ] = None,
    work_folder: WorkFolderOption = None,
    hardware: Hardware,
) -> None:
    """Keep the part of a pool that is closest to a domain.

    \b
    Example:
      mt-torch select --in-domain ted.fr --pool europarl.fr --pool-source europarl.en \\
          --target-lang fr --share 30% --output selected
    """
    source_lang, target_lang = settings.source_language, settings.target_language
    if tokenized:
        settings = settings.updated(source_language=None, target_language=None)
    shares = list(map(parse_share, share)) if share else CURVE_SHARES if dev else [Cut.share]
    cuts = [cut.updated(share=value) for value in sorted(set(shares))]
    if scores and output == "-":
        raise InputError("--scores prints the scores, so the kept lines need a folder")
    if pool_dataset and (pool or pool_source or not (source_lang and target_lang)):
        raise InputError("--pool-dataset needs --source-lang and --target-lang, and no --pool")
    chosen = hardware.start()
    from mt_torch.select.pool import Pool
    from mt_torch.select.selection import SelectionFiles, select_data

    printed = "-" if scores else None
    kept = output or (None if scores else "-")
    files = SelectionFiles(in_domain, in_domain_source, from_scores, dev, printed, plot, kept)
    if pool_dataset and source_lang and target_lang:
        languages = source_lang, target_lang
        corpora = Pool.of_datasets(pool_dataset, languages, reader.column_names, reader)
    else:
        corpora = Pool.of_files(pool or (), pool_source or ())
    select_data(corpora, files, settings, cuts, chosen, job_resources(work_folder))


@app.command()
def fragments(
    *,
    model: Annotated[
        str, typer.Argument(help="An in-domain system; or a phrase table, for tokenized text.")
    ],
    source: Annotated[str, typer.Option(help="Source sentences.")],
    target: Annotated[str, typer.Option(help="Target sentences that may translate parts of them.")],
    output: Annotated[
        str, typer.Option(help="A new folder for source.txt and target.txt; - prints a table.")
    ] = "-",
    documents: Annotated[
        bool, typer.Option("--documents", help="Pair the texts between blank lines, not the lines.")
    ] = False,
    settings: FragmentSettings,
    hardware: Hardware,
) -> None:
    """Find the parallel parts of noisy or comparable texts.

    \b
    Example:
      mt-torch fragments ted-en-fr --source web.en --target web.fr --output fragments
    """
    if output != "-":
        refuse_existing(output)
    chosen = hardware.start()
    from mt_torch.phrases.table import PhraseTable
    from mt_torch.select.fragments import Encoders, write_fragments
    from mt_torch.system.folder import is_system
    from mt_torch.system.translator import Translator

    encoders = Encoders()
    if is_system(model):
        system = Translator.load(model, "cpu")
        table = next(iter(system.model.tables.values()))
        if system.source and system.target:
            encoders = Encoders(system.source.encode, system.target.encode)
    else:
        table = PhraseTable.load(model, "cpu")
    write_fragments(table.to(chosen), source, target, output, documents, settings, encoders)


@app.command()
def evaluate(
    *,
    hypotheses: Annotated[
        list[str], typer.Argument(help="Translations. Further files are tested against the first.")
    ],
    reference: Annotated[list[str], typer.Option(help="Reference file; repeat for more.")],
    metric: Annotated[
        list[str] | None,
        typer.Option(
            help="bleu, chrf, ter, nist or wer; repeat for more.", show_default="all but wer"
        ),
    ] = None,
    settings: EvaluationSettings,
    reference_format: Annotated[
        Literal["text", "iwslt", "btec"], typer.Option(help="Translations are always text.")
    ] = "text",
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
    hardware: Hardware,
) -> None:
    """Score translations with BLEU, chrF, TER, NIST or WER.

    \b
    Example:
      mt-torch evaluate baseline.fr new.fr --reference test.fr --lowercase
    """
    if metric:
        settings = settings.updated(metrics=",".join(metric).lower().split(","))
    chosen = hardware.start()
    from mt_torch.metrics.report import compare, read_test_set

    systems, references = read_test_set(hypotheses, reference, reference_format, not settings.recut)
    reports = list(zip(hypotheses, compare(systems, references, settings, chosen), strict=True))
    if as_json:
        rows = [
            {"system": path} | {name: asdict(score) for name, score in scores.items()}
            for path, scores in reports
        ]
        print(json.dumps(rows, indent=2))
        return
    for path, scores in reports:
        if len(reports) > 1:
            print(path)
        print(*(_describe(name, score) for name, score in scores.items()), "", sep="\n")
    for name, score in reports[0][1].items():
        print(f"{name:<4} signature: {score.signature}")


def _describe(name: str, score: "Score") -> str:
    digits = 4 if name == "NIST" else 2
    line = f"{name:<4} {score.value:7.{digits}f}"
    if score.margin is not None:
        line += f" ± {score.margin:.{digits}f}"
    if score.p_value is not None:
        line += f"  p = {score.p_value:.3f}"
    return f"{line}  {score.details}".rstrip()
