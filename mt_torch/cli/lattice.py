"""`mt-torch lattice`."""

from typing import Annotated, Literal

import typer

from mt_torch.cli.lattice_options import (
    InputFormat,
    InputFormatOption,
    LogScoresOption,
    refuse_for_text,
)
from mt_torch.cli.options import ThreadsOption, start_torch
from mt_torch.cli.text_options import CpuDeviceOption, OutputOption
from mt_torch.jobs.writing import refuse_clashes


def lattice(
    input: Annotated[str, typer.Option(help="The lattices.")] = "-",
    output: OutputOption = "-",
    input_format: InputFormatOption = InputFormat.PLF,
    output_format: Annotated[
        Literal["plf", "confusion", "text", "dot"],
        typer.Option(help="text is each best path, and dot a Graphviz drawing."),
    ] = "plf",
    log_scores: LogScoresOption = False,
    write_log_scores: Annotated[
        bool, typer.Option("--write-log-scores", help="Write natural logs, not probabilities.")
    ] = False,
    device: CpuDeviceOption = "auto",
    threads: ThreadsOption = None,
) -> None:
    """Check, convert or draw word lattices and confusion networks.

    \b
    Example:
      head -1 speech.plf | mt-torch lattice --output-format dot | dot -Tsvg > first.svg
    """
    refuse_for_text(input_format, "--log-scores", log_scores)
    refuse_clashes([input if output_format in ("text", "dot") else None], [output])
    start_torch("cpu", threads)
    from mt_torch.lattice.batch import read_lattices
    from mt_torch.lattice.formats import write_lattices

    parts = read_lattices(input, input_format, log_scores)
    write_lattices(parts, output, output_format, write_log_scores)
