"""`mt-torch train`."""

import logging
from dataclasses import replace
from typing import Annotated, Literal

import typer

from mt_torch.align.settings import AlignerSettings, Heuristic
from mt_torch.cli import background_options
from mt_torch.cli import corpus_options as options
from mt_torch.cli.job_options import MemoryOption, job_resources
from mt_torch.cli.morphology_options import AnalysedOption, SchemesOption, TreebankOption
from mt_torch.cli.options import (
    DeviceOption,
    OverwriteOption,
    ParserOption,
    SeedOption,
    ThreadsOption,
    TreesOption,
    start_torch,
)
from mt_torch.corpus.huggingface import DatasetPart
from mt_torch.decode.settings import BTG_BEAM, Decoder, SearchSettings
from mt_torch.errors import InputError
from mt_torch.jobs.resources import DEFAULT_MEMORY
from mt_torch.phrases.settings import Smoothing
from mt_torch.preprocess.morphology.settings import LatticeWeight, MorphologySettings
from mt_torch.system.settings import (
    DEFAULT_PHRASES,
    Ingredients,
    TrainingSettings,
    Variant,
    default_search,
)
from mt_torch.tune.settings import TuningSettings

logger = logging.getLogger(__name__)


def train(
    source: options.SourceOption,
    source_lang: options.SourceLangOption,
    target_lang: options.TargetLangOption,
    output: Annotated[str, typer.Option(help="The new system's folder.")],
    target: options.TargetsOption = None,
    dev_source: Annotated[
        str | None, typer.Option(help="The dev set to tune on.", show_default="held out")
    ] = None,
    dev_target: Annotated[
        list[str] | None, typer.Option(help="Its references; repeat for more.")
    ] = None,
    background_source: background_options.BackgroundSourcesOption = None,
    background_target: background_options.BackgroundTargetsOption = None,
    background_text: background_options.BackgroundTextsOption = None,
    combine_tables: background_options.CombineTablesOption = TrainingSettings.combine_tables,
    combine_lms: background_options.CombineLMsOption = None,
    format: options.FormatOption = options.CorpusFormat.TEXT,
    columns: options.ColumnsOption = None,
    split: options.SplitOption = "train",
    dev_split: Annotated[str, typer.Option(help="The split of a dev data set.")] = "validation",
    config: options.ConfigOption = None,
    revision: options.RevisionOption = None,
    data_files: options.DataFilesOption = None,
    tokenized: Annotated[
        bool, typer.Option("--tokenized", help="The text is tokens, now and in translation.")
    ] = False,
    casing: Annotated[
        Literal["lower", "truecase", "keep"] | None,
        typer.Option(help="The models' casing.", show_default="lower; keep if tokenized"),
    ] = None,
    scheme: SchemesOption = None,
    analysed: AnalysedOption = False,
    treebank: TreebankOption = None,
    approximate: Annotated[
        bool, typer.Option(help="Offer similar words for an unknown Turkish or Arabic one.")
    ] = MorphologySettings.approximate,
    lattice_weight: Annotated[
        LatticeWeight, typer.Option(help="How the weight of the schemes is found.")
    ] = MorphologySettings.lattice_weight,
    max_length: Annotated[
        int, typer.Option(min=1, max=1000, help="Skip pairs with more tokens on a side.")
    ] = TrainingSettings.max_length,
    heuristic: Annotated[
        list[Heuristic] | None, typer.Option(help="How links are chosen; repeat to combine.")
    ] = None,
    alignment: Annotated[
        list[str] | None, typer.Option(help="Ready links of a tokenized corpus; repeat to combine.")
    ] = None,
    max_phrase_length: Annotated[
        int, typer.Option(help="The most words in a phrase.")
    ] = DEFAULT_PHRASES.max_length,
    smoothing: Annotated[
        Smoothing, typer.Option(help="Of the phrase table.")
    ] = DEFAULT_PHRASES.smoothing,
    lm_order: Annotated[int, typer.Option(min=1, help="Of the LM.")] = TrainingSettings.lm_order,
    lm: Annotated[
        list[str] | None, typer.Option(help="A ready LM, in place of a new one; repeat for more.")
    ] = None,
    strip_markers: Annotated[
        bool, typer.Option("--strip-markers", help="Keep literal <s> and </s> out of the LM.")
    ] = False,
    decoder: Annotated[
        Decoder, typer.Option(help="Phrase-based stacks, or CKY for a BTG.")
    ] = "stack",
    variant: Annotated[
        Variant | None, typer.Option(help="The BTG's reordering model.", show_default="bound")
    ] = None,
    maxent: Annotated[str | None, typer.Option(help="A ready one, from `maxent train`.")] = None,
    trees: TreesOption = None,
    dev_trees: Annotated[str | None, typer.Option(help="The dev set's trees.")] = None,
    parser: ParserOption = None,
    distortion_limit: Annotated[
        int | None,
        typer.Option(min=-1, help="0 is monotone, -1 unlimited.", show_default="6; Turkish 15"),
    ] = None,
    unknown: Annotated[
        Literal["copy", "drop"], typer.Option(help="What becomes of unknown words.")
    ] = "copy",
    weights_from: Annotated[
        str | None, typer.Option(help="Keep this system's weights instead of tuning.")
    ] = None,
    add_dev: Annotated[
        bool, typer.Option("--add-dev", help="After tuning, add the dev set to training.")
    ] = False,
    seed: SeedOption = 0,
    overwrite: OverwriteOption = False,
    memory: MemoryOption = DEFAULT_MEMORY,
    device: DeviceOption = "auto",
    threads: ThreadsOption = None,
) -> None:
    """Train and tune a system from parallel text. Run it again to resume after an interruption.

    \b
    Example:
      mt-torch train --source train.en --target train.fr --source-lang en --target-lang fr \\
          --dev-source dev.en --dev-target dev.fr --output en-fr
    """
    if dev_target and not dev_source:
        raise InputError("--dev-target needs --dev-source")
    if variant and decoder != "btg":
        raise InputError("--variant needs --decoder btg")
    if distortion_limit is not None and decoder == "btg":
        raise InputError(
            "the BTG decoder has a swap_window in system.json, and no distortion limit"
        )
    usual = default_search(source_lang)
    limit = usual.distortion_limit if distortion_limit is None else distortion_limit
    settings = TrainingSettings(
        source_lang,
        target_lang,
        tokenized,
        casing,
        max_length,
        aligner=AlignerSettings(max_length=max_length),
        heuristics=tuple(map(str, heuristic or TrainingSettings.heuristics)),
        phrases=replace(DEFAULT_PHRASES, max_length=max_phrase_length, smoothing=smoothing),
        lm_order=lm_order,
        strip_markers=strip_markers,
        search=SearchSettings(
            beam=BTG_BEAM if decoder == "btg" else usual.beam,
            distortion_limit=None if limit == -1 else limit,
            drop_unknown=unknown == "drop",
            decoder=decoder,
        ),
        variant=variant or "bound",
        parser=parser,
        tuning=TuningSettings(seed=seed),
        add_dev=add_dev,
        combine_tables=combine_tables,
        combine_lms=combine_lms,
        morphology=MorphologySettings(
            tuple(scheme or ()), analysed, treebank, approximate, lattice_weight
        ),
    )
    resources = job_resources(None, memory)
    reader = options.CorpusReader(format, source_lang, target_lang, columns)
    corpus = reader.read(source, target, DatasetPart(split, config, revision, data_files or ()))
    dev_part = DatasetPart(dev_split, config, revision)
    dev = reader.read(dev_source, dev_target, dev_part) if dev_source else None
    background = background_options.read_background(
        reader, background_source or (), background_target or (), background_text or ()
    )
    chosen = start_torch(device, threads)
    from mt_torch.system.folder import read_weights
    from mt_torch.system.training import train_system

    weights = read_weights(weights_from) if weights_from else None
    ready = Ingredients(alignment or (), lm or (), weights, maxent, trees, dev_trees)
    report = train_system(
        corpus,
        output,
        settings,
        dev,
        ready,
        chosen,
        overwrite,
        background=background,
        resources=resources,
    )
    logger.info("Saved %s: %s", output, report)
