"""The commands that train, tune, run and exchange whole systems."""

import logging
from collections.abc import Sequence
from typing import Annotated, Any

import typer

from mt_torch.cli.commands import Commands, Offer
from mt_torch.cli.options import (
    CorpusReader,
    Hardware,
    InputKind,
    MemoryOption,
    NewSystemOption,
    OverwriteOption,
    SourceOption,
    SystemArgument,
    TargetsOption,
    TranslationInputKind,
    WorkFolderOption,
    job_resources,
)
from mt_torch.corpus.parallel import ParallelCorpus, read_sentences
from mt_torch.decode.settings import SearchSettings
from mt_torch.errors import InputError
from mt_torch.jobs.resources import DEFAULT_MEMORY
from mt_torch.jobs.writing import claim_folder, refuse_clashes, refuse_existing
from mt_torch.system.settings import (
    Ingredients,
    TrainingSettings,
    default_search,
)
from mt_torch.tune.settings import TuningSettings

logger = logging.getLogger(__name__)

app = Commands()

TreesOption = Annotated[
    str | None, typer.Option("--trees", help="Source trees, for the lar and bracket variants.")
]
ParserOption = Annotated[
    str | None, typer.Option("--parser", help="A spaCy pipeline that makes those trees.")
]


@app.command()
def demo(
    *,
    output: NewSystemOption = "phrasebook",
    overwrite: OverwriteOption = False,
    hardware: Hardware,
) -> None:
    """Train and try a small system. Its English-French phrasebook is model-written.

    \b
    Example:
      mt-torch demo --output phrasebook
    """
    chosen = hardware.start()
    from mt_torch.system.training import DEMO_SENTENCES, train_demo
    from mt_torch.system.translator import Translator

    train_demo(output, chosen, overwrite)
    translations = Translator.load(output, chosen).translate(DEMO_SENTENCES)
    for sentence, translation in zip(DEMO_SENTENCES, translations, strict=True):
        print(f"{sentence}\n  {translation}")
    logger.info("Try your own sentences with: mt-torch translate %s", output)


@app.command()
def train(
    *,
    source: SourceOption,
    output: NewSystemOption,
    target: TargetsOption = None,
    dev_source: Annotated[
        str | None, typer.Option(help="The dev set to tune on.", show_default="held out")
    ] = None,
    dev_target: Annotated[
        list[str] | None, typer.Option(help="Its references; repeat for more.")
    ] = None,
    background_source: Annotated[
        list[str] | None, typer.Option(help="An out-of-domain corpus; repeat for more.")
    ] = None,
    background_target: Annotated[
        list[str] | None, typer.Option(help="Its target file, one for each.")
    ] = None,
    background_text: Annotated[
        list[str] | None, typer.Option(help="Target-language text for the LM; repeat for more.")
    ] = None,
    reader: CorpusReader,
    dev_split: Annotated[str, typer.Option(help="The split of a dev data set.")] = "validation",
    settings: TrainingSettings,
    ready: Ingredients,
    weights_from: Annotated[
        str | None, typer.Option(help="Keep this system's weights instead of tuning.")
    ] = None,
    overwrite: OverwriteOption = False,
    memory: MemoryOption = DEFAULT_MEMORY,
    hardware: Hardware,
) -> None:
    """Train and tune a system from parallel text. Run it again to resume after an interruption.

    \b
    Example:
      mt-torch train --source train.en --target train.fr --source-lang en --target-lang fr \\
          --dev-source dev.en --dev-target dev.fr --output en-fr
    """
    if dev_target and not dev_source:
        raise InputError("--dev-target needs --dev-source")
    is_btg = settings.search.decoder == "btg"
    usual = default_search(settings.source_language)
    if is_btg and settings.search.distortion_limit != usual.distortion_limit:
        raise InputError(
            "the BTG decoder has a swap_window in system.json, and no distortion limit"
        )
    settings = settings.updated(aligner={"max_length": settings.max_length})
    resources = job_resources(None, memory)
    languages = settings.source_language, settings.target_language
    chosen = hardware.start()
    from mt_torch.system.folder import read_weights, system_files
    from mt_torch.system.training import train_system

    with claim_folder(output, system_files if overwrite else None):
        corpus = reader.read(source, target, languages)
        dev = (
            reader.of_split(dev_split).read(dev_source, dev_target, languages)
            if dev_source
            else None
        )
        background = _read_background(
            reader,
            languages,
            background_source or (),
            background_target or (),
            background_text or (),
        )
        if weights_from:
            ready = ready.updated(weights=read_weights(weights_from))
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


def _read_background(
    reader: CorpusReader,
    languages: tuple[str, str],
    sources: Sequence[str],
    targets: Sequence[str],
    texts: Sequence[str],
) -> list[ParallelCorpus]:
    """The parallel corpora in the reader's format, then the plain texts with empty sources."""
    holds_both_sides = reader.format not in ("text", "iwslt", "btec")
    if len(targets) != len(sources) and (targets or not holds_both_sides):
        raise InputError(
            "give one --background-target for each --background-source; "
            "text without a source is --background-text"
        )
    reader = CorpusReader(format=reader.format, columns=reader.columns)
    corpora = [
        reader.read(source, targets[n : n + 1], languages) for n, source in enumerate(sources)
    ]
    for lines in map(read_sentences, texts):
        corpora.append(ParallelCorpus([""] * len(lines), [lines]))
    return corpora


@app.command()
def translate(
    *,
    system: SystemArgument,
    input: Annotated[str, typer.Option(help="One sentence per line, lattices or subtitles.")] = "-",
    output: Annotated[str, typer.Option(help="One translation per line.")] = "-",
    kind: TranslationInputKind,
    lattice_weight: Annotated[
        float | None, typer.Option(help="The weight of arc scores.", show_default="the system's")
    ] = None,
    search: Annotated[dict[str, Any], Offer(changes=SearchSettings, shown="the system's")],
    table_limit: Annotated[
        int | None,
        typer.Option(min=0, help="Translations per phrase; 0 is all.", show_default="the system's"),
    ] = None,
    glossary: Annotated[
        str | None, typer.Option(help="Terms to obey: a source, a tab and a target on each line.")
    ] = None,
    captions: Annotated[
        bool, typer.Option("--captions", help="Capitalize a line only after a sentence's end.")
    ] = False,
    nbest: Annotated[int | None, typer.Option(min=1, help="Also list so many per line.")] = None,
    nbest_file: Annotated[
        str | None, typer.Option(help="Where the lists go; with -, in place of the translations.")
    ] = None,
    distinct: Annotated[bool, typer.Option(help="List each string once.")] = True,
    segmentation: Annotated[
        bool, typer.Option("--segmentation", help="Add phrase spans to the lists.")
    ] = False,
    alignment: Annotated[
        bool, typer.Option("--alignment", help="Add word links to the lists.")
    ] = False,
    bracketing: Annotated[
        bool, typer.Option("--bracketing", help="Add a BTG system's merges to the lists.")
    ] = False,
    trees: TreesOption = None,
    parser: ParserOption = None,
    work_folder: WorkFolderOption = None,
    hardware: Hardware,
) -> None:
    """Translate text or lattices, one line for each input.

    \b
    Example:
      mt-torch translate ted --input talk.en --nbest 100 --nbest-file talk.nbest
    """
    if (nbest is None) != (nbest_file is None):
        raise InputError("--nbest and --nbest-file go together")
    if nbest is None and (segmentation or alignment or bracketing):
        raise InputError("--segmentation, --alignment and --bracketing need --nbest")
    if lattice_weight is not None and kind.input_format not in ("plf", "confusion"):
        raise InputError("--lattice-weight needs --input-format plf or confusion")
    if kind.input_format in ("srt", "vtt") and (nbest or trees or captions):
        raise InputError("subtitles are translated without --nbest, --trees and --captions")
    refuse_clashes([system, input, trees, glossary], [output, nbest_file])
    chosen = hardware.start()
    from mt_torch.decode.settings import ListSettings
    from mt_torch.features.standard import InputFeature
    from mt_torch.preprocess.casing import CaptionState
    from mt_torch.system.streaming import translate_file
    from mt_torch.system.translator import Translator

    translator = Translator.load(system, chosen)
    if translator.search.decoder == "btg" and search.keys() & {"distortion_limit", "ibm_window"}:
        raise InputError("a BTG system has a swap_window in system.json, and no distortion limits")
    translator.search = translator.search.updated(**search)
    translator.parser, translator.glossary = parser or translator.parser, glossary
    if table_limit is not None:
        translator.model.table_limits = dict.fromkeys(translator.model.tables, table_limit or None)
    if lattice_weight is not None:
        translator.weights = {InputFeature.name: [lattice_weight]}
    if kind.input_format == "srt" or kind.input_format == "vtt":
        translator.translate_subtitles(input, output, kind.input_format)
        return
    fields = segmentation, alignment, bracketing, kind.input_format != "text"
    lists = ListSettings(nbest, distinct, *fields) if nbest else None
    state = CaptionState() if captions else None
    translate_file(
        translator,
        input,
        output,
        lists,
        nbest_file or "-",
        state,
        trees,
        kind.input_format,
        kind.log_scores,
        job_resources(work_folder),
    )


@app.command()
def tune(
    *,
    system: SystemArgument,
    source: SourceOption,
    reference: Annotated[
        list[str] | None, typer.Option(help="Reference translations; repeat for more.")
    ] = None,
    kind: InputKind,
    reader: Annotated[CorpusReader, Offer(defaults=CorpusReader(split="validation"))],
    settings: TuningSettings,
    trees: TreesOption = None,
    parser: ParserOption = None,
    hardware: Hardware,
) -> None:
    """Tune a system's weights on a dev set, in place.

    \b
    Example:
      mt-torch tune ted --source dev.en --reference dev.fr
    """
    settings = settings.updated(
        frozen=dict.fromkeys(TuningSettings.frozen + settings.frozen).keys()
    )
    is_text = kind.input_format == "text"
    if not is_text and (reader.format != "text" or reader.columns or trees):
        raise InputError(
            "lattices go with plain reference files: no --format, --columns or --trees"
        )
    chosen = hardware.start()
    from mt_torch.lattice.batch import Lattices
    from mt_torch.system.folder import editing, replace_weights
    from mt_torch.system.translator import Translator
    from mt_torch.system.tuning import final_scores, tune_on_lattices, tune_system

    with editing(system):
        translator = Translator.load(system, chosen)
        translator.parser = parser or translator.parser
        sides = translator.source, translator.target
        source_lang, target_lang = (side.settings.language if side else "" for side in sides)
        inputs: list[str] | Lattices
        if is_text:
            dev = reader.read(source, reference, (source_lang, target_lang))
            inputs, references = dev.source, dev.references
            result = tune_system(translator, dev, settings, trees)
        else:
            inputs = Lattices.read(source, kind.input_format, kind.log_scores)
            references = list(map(read_sentences, reference or ()))
            result = tune_on_lattices(translator, inputs, references, settings)
        replace_weights(system, result.weights)
    translator.weights = result.history[0].weights
    chunks = translator.chunks(inputs, trees=trees)
    for name, score in final_scores(translator, chunks, references, settings.metric).items():
        logger.info("Dev %s went from %.2f to %.2f.", name, score, result.final[name])


@app.command()
def add_models(
    *,
    system: SystemArgument,
    output: NewSystemOption,
    table: Annotated[
        list[str] | None, typer.Option(help='A table for "either" mode; repeat for more.')
    ] = None,
    lm: Annotated[
        list[str] | None, typer.Option(help="An LM to add log-linearly; repeat for more.")
    ] = None,
    maxent: Annotated[str | None, typer.Option(help="A model from `maxent train`.")] = None,
    overwrite: OverwriteOption = False,
    hardware: Hardware,
) -> None:
    """Give a system more models, over its own tokens. Then run `tune` on it.

    \b
    Example:
      mt-torch add-models ted-en-fr --table europarl --lm europarl.lm --lm news.lm --output big
    """
    if not (table or lm or maxent):
        raise InputError("there is nothing to add; give --table, --lm or --maxent")
    chosen = hardware.start()
    from mt_torch import NGramModel, ReorderingModel, Translator
    from mt_torch.phrases.table import PhraseTable
    from mt_torch.system import extension
    from mt_torch.system.folder import system_files

    with claim_folder(output, system_files if overwrite else None):
        translator = Translator.load(system, chosen)
        tables = [PhraseTable.load(path, chosen) for path in table or ()]
        lms = [NGramModel.load(path, chosen) for path in lm or ()]
        reordering = ReorderingModel.load(maxent, chosen) if maxent else None
        extension.add_models(translator, tables, lms, reordering).save(output, overwrite)
    logger.info("Saved %s. Its weights are a guess until `mt-torch tune` has run on it.", output)


@app.command()
def import_moses(
    *,
    configuration: Annotated[
        str, typer.Argument(help="A moses.ini with text tables and ARPA LMs.")
    ],
    output: NewSystemOption,
    hardware: Hardware,
) -> None:
    """Convert a phrase-based Moses system. Like Moses, it reads and writes tokenized text.

    \b
    Example:
      mt-torch import-moses model/moses.ini --output ted
    """
    refuse_existing(output)
    hardware.start()
    from mt_torch.system import moses_import

    moses_import.import_moses(configuration).save(output)


@app.command()
def export_moses(
    *,
    system: SystemArgument,
    output: Annotated[str, typer.Option(help="A new folder for moses.ini and the models.")],
    hardware: Hardware,
) -> None:
    """Write a system as text tables, ARPA files and moses.ini.

    \b
    Example:
      mt-torch export-moses ted --output ted-for-moses
    """
    refuse_existing(output)
    hardware.start()
    from mt_torch.system import moses_export
    from mt_torch.system.translator import Translator

    moses_export.export_moses(Translator.load(system, "cpu"), output)
