"""`mt-torch demo`."""

import logging
from typing import Annotated

import typer

from mt_torch.cli.options import DeviceOption, OverwriteOption, ThreadsOption, start_torch

logger = logging.getLogger(__name__)


def demo(
    output: Annotated[str, typer.Option(help="The new system's folder.")] = "phrasebook",
    overwrite: OverwriteOption = False,
    device: DeviceOption = "auto",
    threads: ThreadsOption = None,
) -> None:
    """Train and try a small system. Its English-French phrasebook is model-written.

    \b
    Example:
      mt-torch demo --output phrasebook
    """
    chosen = start_torch(device, threads)
    from mt_torch.system.demo import SENTENCES, train_demo
    from mt_torch.system.translator import Translator

    train_demo(output, chosen, overwrite)
    translations = Translator.load(output, chosen).translate(SENTENCES)
    for sentence, translation in zip(SENTENCES, translations, strict=True):
        print(f"{sentence}\n  {translation}")
    logger.info("Try your own sentences with: mt-torch translate %s", output)
