"""`mt-torch lm mix`, `mix-tables` and `add-models`: combining ready models."""

import logging
from typing import Annotated

import typer

from mt_torch.cli.options import DeviceOption, OverwriteOption, ThreadsOption, start_torch
from mt_torch.errors import InputError
from mt_torch.jobs.writing import refuse_clashes
from mt_torch.phrases.settings import TableFormat
from mt_torch.settings import parse_weights

logger = logging.getLogger(__name__)

WeightsOption = Annotated[
    str | None, typer.Option("--weights", help="One for each model, such as 0.7,0.3.")
]


def mix_lms(
    models: Annotated[list[str], typer.Argument(metavar="LM...", help="ARPA or native models.")],
    output: Annotated[str, typer.Option("--output", "-o", help="The merged model.")],
    dev: Annotated[str | None, typer.Option(help="Tokenized text to fit the weights to.")] = None,
    weights: WeightsOption = None,
    device: DeviceOption = "auto",
    threads: ThreadsOption = None,
) -> None:
    """Interpolate models linearly, into one back-off model.

    \b
    Example:
      mt-torch lm mix ted.lm europarl.lm news.arpa.gz --dev dev.fr --output mixed.lm
    """
    if (dev is None) == (weights is None):
        raise InputError("give either --dev, to estimate the weights, or --weights")
    shares = parse_weights(weights, len(models), "language models")
    refuse_clashes([*models, dev], [output])
    chosen = start_torch(device, threads)
    from mt_torch.corpus.tokenized import read_text
    from mt_torch.lm.mixture import estimate_weights, mix_models
    from mt_torch.lm.model import NGramModel

    text = None if dev is None else read_text(dev)
    loaded = [NGramModel.load(path, chosen) for path in models]
    if text is not None:
        shares = estimate_weights(loaded, text, dev)
    for path, share in zip(models, shares, strict=True):
        logger.info("%.6f\t%s", share, path)
    mix_models(loaded, shares).save(output)


def mix_tables(
    tables: Annotated[
        list[str], typer.Argument(metavar="TABLE...", help="Folders from `extract`, or files.")
    ],
    output: Annotated[str, typer.Option(help="The folder to make.")],
    weights: WeightsOption = None,
    format: Annotated[TableFormat, typer.Option(help="As in `extract`.")] = "native",
    device: DeviceOption = "auto",
    threads: ThreadsOption = None,
) -> None:
    """Interpolate phrase tables linearly. The weights are equal by default.

    \b
    Example:
      mt-torch mix-tables ted europarl --weights 0.7,0.3 --output mixed
    """
    shares = parse_weights(weights, len(tables), "phrase tables")
    chosen = start_torch(device, threads)
    from mt_torch.jobs.writing import atomic_folder
    from mt_torch.phrases import mixture
    from mt_torch.phrases.scoring import save_table
    from mt_torch.phrases.table import PhraseTable

    with atomic_folder(output) as folder:
        loaded = [PhraseTable.load(path, chosen) for path in tables]
        save_table(mixture.mix_tables(loaded, shares), folder, format)


def add_models(
    system: Annotated[str, typer.Argument(help="The system's folder.")],
    output: Annotated[str, typer.Option(help="The new system's folder.")],
    table: Annotated[
        list[str] | None, typer.Option(help='A table for "either" mode; repeat for more.')
    ] = None,
    lm: Annotated[
        list[str] | None, typer.Option(help="An LM to add log-linearly; repeat for more.")
    ] = None,
    overwrite: OverwriteOption = False,
    device: DeviceOption = "auto",
    threads: ThreadsOption = None,
) -> None:
    """Give a system more tables and LMs, over its own tokens. Then run `tune` on it.

    \b
    Example:
      mt-torch add-models ted-en-fr --table europarl --lm europarl.lm --lm news.lm --output big
    """
    if not (table or lm):
        raise InputError("there is nothing to add; give --table or --lm")
    chosen = start_torch(device, threads)
    from mt_torch import NGramModel, Translator
    from mt_torch.phrases.table import PhraseTable
    from mt_torch.system import extension

    translator = Translator.load(system, chosen)
    tables = [PhraseTable.load(path, chosen) for path in table or ()]
    lms = list(map(NGramModel.load, lm or ()))
    extension.add_models(translator, tables, lms).save(output, overwrite)
    logger.info("Saved %s. Its weights are a guess until `mt-torch tune` has run on it.", output)
