"""`mt-torch translate`."""

from dataclasses import replace
from typing import Annotated, Literal

import typer

from mt_torch.cli.job_options import WorkFolderOption, job_resources
from mt_torch.cli.lattice_options import (
    InputFormat,
    InputFormatOption,
    LogScoresOption,
    refuse_for_text,
)
from mt_torch.cli.options import DeviceOption, ParserOption, ThreadsOption, TreesOption, start_torch
from mt_torch.errors import InputError
from mt_torch.jobs.writing import refuse_clashes


def _setting(help: str, min: int) -> typer.models.OptionInfo:
    return typer.Option(min=min, help=help, show_default="the system's")


def translate(
    system: Annotated[str, typer.Argument(help="The system's folder.")],
    input: Annotated[str, typer.Option(help="One sentence per line, or lattices.")] = "-",
    output: Annotated[str, typer.Option(help="One translation per line.")] = "-",
    input_format: InputFormatOption = InputFormat.TEXT,
    log_scores: LogScoresOption = False,
    lattice_weight: Annotated[
        float | None, typer.Option(help="The weight of arc scores.", show_default="the system's")
    ] = None,
    beam: Annotated[int | None, _setting("Candidates per stack or span.", 1)] = None,
    distortion_limit: Annotated[int | None, _setting("0 is monotone, -1 unlimited.", -1)] = None,
    ibm_window: Annotated[
        int | None, _setting("Start phrases within so many first uncovered words; 0 is off.", 0)
    ] = None,
    table_limit: Annotated[int | None, _setting("Translations per phrase; 0 is all.", 0)] = None,
    unknown: Annotated[
        Literal["copy", "drop"] | None, typer.Option(help="What becomes of unknown words.")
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
    device: DeviceOption = "auto",
    threads: ThreadsOption = None,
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
    refuse_for_text(input_format, "--log-scores", log_scores)
    refuse_for_text(input_format, "--lattice-weight", lattice_weight is not None)
    refuse_clashes([system, input, trees], [output, nbest_file])
    chosen = start_torch(device, threads)
    from mt_torch.decode.decoder import ListSettings
    from mt_torch.decode.model import INPUT
    from mt_torch.preprocess.casing import CaptionState
    from mt_torch.system.streaming import translate_file
    from mt_torch.system.translator import Translator

    translator = Translator.load(system, chosen)
    if translator.search.decoder == "btg" and (distortion_limit, ibm_window) != (None, None):
        raise InputError("a BTG system has a swap_window in system.json, and no distortion limits")
    search = replace(translator.search, beam=beam or translator.search.beam)
    if distortion_limit is not None:
        search = replace(
            search, distortion_limit=None if distortion_limit < 0 else distortion_limit
        )
    if ibm_window is not None:
        search = replace(search, ibm_window=ibm_window or None)
    if unknown is not None:
        search = replace(search, drop_unknown=unknown == "drop")
    translator.search, translator.parser = search, parser or translator.parser
    if table_limit is not None:
        translator.model.table_limits = dict.fromkeys(translator.model.tables, table_limit or None)
    if lattice_weight is not None:
        translator.weights = {INPUT: [lattice_weight]}
    fields = segmentation, alignment, bracketing, input_format is not InputFormat.TEXT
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
        input_format,
        log_scores,
        job_resources(work_folder),
    )
