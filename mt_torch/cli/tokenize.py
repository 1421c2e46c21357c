"""`mt-torch tokenize`"""

from typing import Annotated

import typer

from mt_torch.cli.options import ThreadsOption
from mt_torch.cli.text_options import (
    CpuDeviceOption,
    InputOption,
    LangOption,
    OutputOption,
    convert_lines,
)
from mt_torch.languages import base_language
from mt_torch.preprocess import casing, tokenizer
from mt_torch.preprocess.processes import usable_processes


def tokenize(
    lang: LangOption,
    input: InputOption = "-",
    output: OutputOption = "-",
    lowercase: Annotated[bool, typer.Option("--lowercase", help="Also lowercase.")] = False,
    device: CpuDeviceOption = "auto",
    threads: ThreadsOption = None,
) -> None:
    """Tokenize raw text by Moses' rules, without XML escapes.

    \b
    Example:
      mt-torch tokenize --lang fr --lowercase --input train.fr.gz > train.tok.fr
    """
    language, processes = base_language(lang), usable_processes(threads)

    def convert(lines: list[str]) -> list[str]:
        tokens = tokenizer.tokenize(lines, language, processes=processes)
        return [casing.lowercase(line, language) for line in tokens] if lowercase else tokens

    convert_lines(input, output, convert, 2 * processes * tokenizer.CHARACTERS_PER_PROCESS)
