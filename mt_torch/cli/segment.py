"""`mt-torch segment`"""

from mt_torch.cli.options import ThreadsOption
from mt_torch.cli.text_options import (
    CpuDeviceOption,
    InputOption,
    LangOption,
    OutputOption,
    convert_lines,
)
from mt_torch.preprocess.segmenters import load_segmenter


def segment(
    lang: LangOption,
    input: InputOption = "-",
    output: OutputOption = "-",
    device: CpuDeviceOption = "auto",
    threads: ThreadsOption = None,
) -> None:
    """Put spaces between the words of Chinese text.

    \b
    Example:
      echo 我想预订一个房间。 | mt-torch segment --lang zh
    """
    segmenter = load_segmenter(lang)
    convert_lines(input, output, lambda lines: list(map(segmenter, lines)))
