"""`mt-torch tune`."""

import logging
from typing import Annotated

import typer

from mt_torch.cli import corpus_options as options
from mt_torch.cli.lattice_options import (
    InputFormat,
    InputFormatOption,
    LogScoresOption,
    refuse_for_text,
)
from mt_torch.cli.options import (
    DeviceOption,
    ParserOption,
    SeedOption,
    ThreadsOption,
    TreesOption,
    start_torch,
)
from mt_torch.errors import InputError
from mt_torch.tune.settings import TuningSettings

logger = logging.getLogger(__name__)


def tune(
    system: Annotated[str, typer.Argument(help="The system's folder.")],
    source: options.SourceOption,
    reference: Annotated[
        list[str] | None, typer.Option(help="Reference translations; repeat for more.")
    ] = None,
    input_format: InputFormatOption = InputFormat.TEXT,
    log_scores: LogScoresOption = False,
    format: options.FormatOption = options.CorpusFormat.TEXT,
    columns: options.ColumnsOption = None,
    split: options.SplitOption = "validation",
    iterations: Annotated[
        int, typer.Option(min=1, help="The most rounds of decoding and optimizing.")
    ] = TuningSettings.iterations,
    freeze: Annotated[
        list[str] | None, typer.Option(help="A feature that keeps its weights; repeat for more.")
    ] = None,
    trees: TreesOption = None,
    parser: ParserOption = None,
    seed: SeedOption = 0,
    device: DeviceOption = "auto",
    threads: ThreadsOption = None,
) -> None:
    """Tune a system's weights for BLEU on a dev set, in place.

    \b
    Example:
      mt-torch tune ted --source dev.en --reference dev.fr
    """
    settings = TuningSettings(iterations, seed, (*TuningSettings.frozen, *(freeze or ())))
    refuse_for_text(input_format, "--log-scores", log_scores)
    is_text = input_format is InputFormat.TEXT
    if not is_text and (format is not options.CorpusFormat.TEXT or columns or trees):
        raise InputError(
            "lattices go with plain reference files: no --format, --columns or --trees"
        )
    chosen = start_torch(device, threads)
    from mt_torch.corpus.huggingface import DatasetPart
    from mt_torch.corpus.lines import read_lines
    from mt_torch.lattice.batch import Lattices
    from mt_torch.system.folder import replace_weights
    from mt_torch.system.translator import Translator
    from mt_torch.system.tuning import tune_on_lattices, tune_system

    translator = Translator.load(system, chosen)
    languages = [
        side.settings.language if side else "" for side in (translator.source, translator.target)
    ]
    reader = options.CorpusReader(format, languages[0], languages[1], columns)
    translator.parser = parser or translator.parser
    if is_text:
        dev = reader.read(source, reference, DatasetPart(split))
        result = tune_system(translator, dev, settings, trees)
    else:
        lattices = Lattices.read(source, input_format, log_scores)
        result = tune_on_lattices(
            translator, lattices, [*map(read_lines, reference or ())], settings
        )
    replace_weights(system, result.weights)
    logger.info("Dev BLEU went from %.2f to %.2f.", result.history[0].bleu, result.bleu)
