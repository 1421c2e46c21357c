"""The commands for n-gram language models and word classes."""

import logging
from typing import Annotated

import typer

from mt_torch.cli.commands import Commands
from mt_torch.cli.options import (
    Hardware,
    MemoryOption,
    WeightsOption,
    WorkFolderOption,
    job_resources,
)
from mt_torch.errors import InputError
from mt_torch.jobs.resources import DEFAULT_MEMORY
from mt_torch.jobs.writing import refuse_clashes
from mt_torch.lm.settings import NGramSettings
from mt_torch.settings import parse_weights

logger = logging.getLogger(__name__)

app = Commands()

lm = Commands(
    "Train and use n-gram language models.", "mt-torch lm train train.fr --order 5 --output fr.lm"
)

Model = Annotated[str, typer.Argument(metavar="LM", help="An ARPA file or a native model.")]
TextFile = Annotated[
    str, typer.Argument(metavar="TEXT", help="Tokenized text, one sentence a line, or -.")
]
Output = Annotated[
    str,
    typer.Option(
        "--output",
        "-o",
        metavar="LM",
        help="ARPA if the name ends in .arpa, .gz, .xz or .bz2, or is -; else the native format.",
    ),
]


@lm.command()
def train(
    *,
    text: TextFile,
    output: Output,
    settings: NGramSettings,
    memory: MemoryOption = DEFAULT_MEMORY,
    work_folder: WorkFolderOption = None,
    hardware: Hardware,
) -> None:
    """Estimate an interpolated modified Kneser-Ney model.

    \b
    Example:
      mt-torch lm train train.fr --order 5 --output fr.lm
    """
    resources = job_resources(work_folder, memory)
    chosen = hardware.start()
    from mt_torch.lm.kneser_ney import train_lm

    train_lm(text, output, settings, chosen, resources)


@lm.command()
def score(
    *,
    model: Model,
    text: TextFile = "-",
    per_word: Annotated[
        bool, typer.Option("--per-word", help="Score each word, and then the sentence's end.")
    ] = False,
    perplexity: Annotated[
        bool, typer.Option("--perplexity", help="Print only the whole text's perplexity.")
    ] = False,
    hardware: Hardware,
) -> None:
    """Print the log10 probability of each line.

    \b
    Example:
      mt-torch lm score fr.lm test.fr --perplexity
    """
    if per_word and perplexity:
        raise InputError("choose either --per-word or --perplexity")
    chosen = hardware.start()
    from mt_torch.lm.model import NGramModel, write_scores

    loaded = NGramModel.load(model, chosen)
    if perplexity:
        print(loaded.perplexity(text))
    else:
        write_scores(loaded, text, per_word=per_word)


@lm.command()
def convert(*, model: Model, output: Output, hardware: Hardware) -> None:
    """Convert between ARPA and the faster native format.

    \b
    Example:
      mt-torch lm convert fr.arpa.gz --output fr.lm
    """
    chosen = hardware.start()
    from mt_torch.lm.model import NGramModel, refuse_output

    refuse_output(output)
    NGramModel.load(model, chosen).save(output)


@lm.command()
def mix(
    *,
    models: Annotated[list[str], typer.Argument(metavar="LM...", help="ARPA or native models.")],
    output: Annotated[str, typer.Option("--output", "-o", help="The merged model.")],
    dev: Annotated[str | None, typer.Option(help="Tokenized text to fit the weights to.")] = None,
    weights: WeightsOption = None,
    hardware: Hardware,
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
    chosen = hardware.start()
    from mt_torch.corpus.tokenized import read_text
    from mt_torch.lm.mixture import estimate_weights, mix_models
    from mt_torch.lm.model import NGramModel, refuse_output

    refuse_output(output)
    text = None if dev is None else read_text(dev)
    loaded = [NGramModel.load(path, chosen) for path in models]
    if text is not None:
        shares = estimate_weights(loaded, text, dev)
    for path, share in zip(models, shares, strict=True):
        logger.info("%.6f\t%s", share, path)
    mix_models(loaded, shares).save(output)


@app.command()
def cluster(
    *,
    text: Annotated[str, typer.Argument(help="Tokenized text, one sentence a line, or -.")],
    classes: Annotated[int, typer.Option(min=1, help="The number of classes.")] = 100,
    iterations: Annotated[int, typer.Option(min=1, help="The most passes over the words.")] = 10,
    output: Annotated[str, typer.Option(help="Where to write each word and its class.")] = "-",
    hardware: Hardware,
) -> None:
    """Group words into classes, as mkcls does.

    \b
    Example:
      mt-torch cluster train.fr --classes 100 --output classes.tsv
    """
    refuse_clashes([text], [output])
    chosen = hardware.start()
    from mt_torch.corpus.tokenized import read_text
    from mt_torch.lm.classes import cluster_words, write_classes

    sentences = read_text(text).to(chosen)
    write_classes(output, sentences, cluster_words(sentences, classes, iterations))


app.add_typer(lm, name="lm")
