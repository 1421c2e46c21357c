"""`mt-torch import-moses` and `export-moses`."""

from typing import Annotated

import typer

from mt_torch.cli.options import DeviceOption, ThreadsOption, start_torch
from mt_torch.jobs.writing import refuse_existing


def import_moses(
    configuration: Annotated[
        str, typer.Argument(help="A moses.ini with text tables and ARPA LMs.")
    ],
    output: Annotated[str, typer.Option(help="The new system's folder.")],
    device: DeviceOption = "auto",
    threads: ThreadsOption = None,
) -> None:
    """Convert a phrase-based Moses system. Like Moses, it reads and writes tokenized text.

    \b
    Example:
      mt-torch import-moses model/moses.ini --output ted
    """
    refuse_existing(output)
    start_torch(device, threads)
    from mt_torch.system import moses_import
    from mt_torch.system.translator import Translator

    Translator(moses_import.import_moses(configuration)).save(output)


def export_moses(
    system: Annotated[str, typer.Argument(help="The system's folder.")],
    output: Annotated[str, typer.Option(help="A new folder for moses.ini and the models.")],
    device: DeviceOption = "auto",
    threads: ThreadsOption = None,
) -> None:
    """Write a system as text tables, ARPA files and moses.ini.

    \b
    Example:
      mt-torch export-moses ted --output ted-for-moses
    """
    refuse_existing(output)
    start_torch(device, threads)
    from mt_torch.system import moses_export
    from mt_torch.system.folder import read_system

    moses_export.export_moses(read_system(system), output)
