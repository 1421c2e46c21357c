"""`mt-torch cluster`."""

from typing import Annotated

import typer

from mt_torch.cli.options import DeviceOption, ThreadsOption, start_torch
from mt_torch.jobs.writing import refuse_clashes


def cluster(
    text: Annotated[str, typer.Argument(help="Tokenized text, one sentence a line, or -.")],
    classes: Annotated[int, typer.Option(min=1, help="The number of classes.")] = 100,
    iterations: Annotated[int, typer.Option(min=1, help="The most passes over the words.")] = 10,
    output: Annotated[str, typer.Option(help="Where to write each word and its class.")] = "-",
    device: DeviceOption = "auto",
    threads: ThreadsOption = None,
) -> None:
    """Group words into classes, as mkcls does.

    \b
    Example:
      mt-torch cluster train.fr --classes 100 --output classes.tsv
    """
    refuse_clashes([text], [output])
    chosen = start_torch(device, threads)
    from mt_torch.corpus.tokenized import read_text
    from mt_torch.lm.classes import cluster_words, write_classes

    sentences = read_text(text).to(chosen)
    write_classes(output, sentences, cluster_words(sentences, classes, iterations))
