"""`mt-torch detokenize`"""

from functools import partial

from mt_torch.cli.options import ThreadsOption
from mt_torch.cli.text_options import (
    CpuDeviceOption,
    InputOption,
    LangOption,
    OutputOption,
    convert_lines,
)
from mt_torch.languages import base_language
from mt_torch.preprocess import detokenizer
from mt_torch.preprocess.processes import usable_processes


def detokenize(
    lang: LangOption,
    input: InputOption = "-",
    output: OutputOption = "-",
    device: CpuDeviceOption = "auto",
    threads: ThreadsOption = None,
) -> None:
    """Turn tokens into ordinary text.

    \b
    Example:
      echo "C' est loin , non ?" | mt-torch detokenize --lang fr
    """
    processes = usable_processes(threads)
    convert = partial(detokenizer.detokenize, language=base_language(lang), processes=processes)
    convert_lines(input, output, convert, 2 * processes * detokenizer.CHARACTERS_PER_PROCESS)
