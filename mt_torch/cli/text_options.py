"""The options of the commands that turn each line of text into another."""

from collections.abc import Callable
from typing import Annotated

import typer

from mt_torch.corpus.lines import BLOCK_BYTES, open_output, read_blocks

LangOption = Annotated[str, typer.Option("--lang", help="Language code, such as en.")]
InputOption = Annotated[str, typer.Option("--input", help="Text, one sentence per line.")]
OutputOption = Annotated[str, typer.Option("--output", help="Where to write the lines.")]
CpuDeviceOption = Annotated[
    str, typer.Option("--device", help="Makes no difference: this command runs on the CPU.")
]


def convert_lines(
    source: str, output: str, convert: Callable[[list[str]], list[str]], size: int = BLOCK_BYTES
) -> None:
    """Stream in blocks of `size` bytes. A pipe's lines are answered as they arrive."""
    with open_output(output) as stream:
        for block in read_blocks(source, size):
            stream.write("\n".join([*convert(block.lines()), ""]).encode())
            stream.flush()
