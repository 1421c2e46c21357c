"""`mt-torch segment`"""

from typing import Annotated

import typer

from mt_torch.cli.morphology_options import AnalysedOption, SchemesOption, TreebankOption
from mt_torch.cli.options import DeviceOption, ThreadsOption, start_torch
from mt_torch.cli.text_options import InputOption, OutputOption, convert_lines
from mt_torch.errors import InputError
from mt_torch.jobs.writing import refuse_clashes
from mt_torch.languages import find_language
from mt_torch.preprocess.morphology.settings import MorphologySettings
from mt_torch.preprocess.tokenizer import load_jieba


def segment(
    lang: Annotated[str | None, typer.Option(help="tr, ar or zh; any with --analysed.")] = None,
    scheme: SchemesOption = None,
    input: InputOption = "-",
    output: OutputOption = "-",
    analysed: AnalysedOption = False,
    analyse_only: Annotated[
        bool, typer.Option("--analyse-only", help="Write Turkish analyses, for --analysed.")
    ] = False,
    corpus: Annotated[
        str | None, typer.Option(help="Arabic text to learn stems from.", show_default="the input")
    ] = None,
    treebank: TreebankOption = None,
    system: Annotated[str | None, typer.Option(help="Segment as this system does.")] = None,
    device: DeviceOption = "auto",
    threads: ThreadsOption = None,
) -> None:
    """Split Turkish or Arabic words, or find Chinese ones. Several schemes give PLF lattices.

    \b
    Examples:
      echo Odamdayım. | mt-torch segment --lang tr --scheme ms11
      mt-torch segment --lang ar --input test.ar --corpus train.ar
      echo 我想预订一个房间。 | mt-torch segment --lang zh
    """
    settings = MorphologySettings(tuple(scheme or ()), analysed, treebank)
    is_plain = not (analysed or analyse_only or corpus or treebank)
    if (lang is None) == (system is None):
        raise InputError("give either --lang or --system")
    if system and not is_plain:
        raise InputError("--system goes with no other way to segment, apart from --scheme")
    refuse_clashes([system, corpus, treebank], [output])
    if lang and find_language(lang).segmenter and is_plain and not scheme:
        segmenter = load_jieba()
        convert_lines(input, output, lambda lines: list(map(segmenter, lines)))
        return
    chosen = start_torch(device, threads)
    from mt_torch.preprocess.morphology import files

    if lang:
        files.segment_file(lang, settings, input, output, corpus, analyse_only, chosen)
    elif system:
        from mt_torch.system.folder import read_system

        pipeline = files.with_schemes(read_system(system).source, settings.schemes)
        files.write_segments(pipeline, files.read_in_blocks(input), output)
