"""`mt-torch parse`."""

from typing import Annotated

import typer

from mt_torch.cli.options import DeviceOption, ThreadsOption, start_torch
from mt_torch.jobs.writing import refuse_clashes


def parse(
    pipeline: Annotated[str, typer.Argument(help="An installed spaCy pipeline, or its folder.")],
    input_path: Annotated[
        str, typer.Option("--input", help="Tokenized text, one sentence per line.")
    ] = "-",
    output: Annotated[str, typer.Option(help="The CoNLL-U file to write.")] = "-",
    device: DeviceOption = "auto",
    threads: ThreadsOption = None,
) -> None:
    """Parse tokenized text with spaCy and write CoNLL-U.

    \b
    Example:
      mt-torch parse zh_core_web_sm --input train.zh --output train.conllu
    """
    refuse_clashes([input_path], [output])
    chosen = start_torch(device, threads)
    from mt_torch.corpus.lines import read_lines, write_lines
    from mt_torch.syntax.parser import SpacyParser

    lines = read_lines(input_path)
    write_lines(output, SpacyParser(pipeline, chosen).conllu(lines))
