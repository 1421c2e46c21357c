"""`mt-torch fragments`"""

from typing import Annotated

import typer

from mt_torch.cli.options import DeviceOption, ThreadsOption, start_torch
from mt_torch.select.fragments.settings import FragmentSettings


def fragments(
    model: Annotated[
        str, typer.Argument(help="An in-domain system; or a phrase table, for tokenized text.")
    ],
    source: Annotated[str, typer.Option(help="Source sentences.")],
    target: Annotated[str, typer.Option(help="Target sentences that may translate parts of them.")],
    output: Annotated[
        str, typer.Option(help="A new folder for source.txt and target.txt; - prints a table.")
    ] = "-",
    documents: Annotated[
        bool, typer.Option("--documents", help="Pair the texts between blank lines, not the lines.")
    ] = False,
    min_words: Annotated[
        int, typer.Option(help="The fewest words on a side.")
    ] = FragmentSettings.min_words,
    max_gap: Annotated[
        int, typer.Option(help="The most unlinked words in a row.")
    ] = FragmentSettings.max_gap,
    min_evidence: Annotated[
        float, typer.Option(help="Log odds against chance; more keeps fewer fragments.")
    ] = FragmentSettings.min_evidence,
    device: DeviceOption = "auto",
    threads: ThreadsOption = None,
) -> None:
    """Find the parallel parts of noisy or comparable texts.

    \b
    Example:
      mt-torch fragments ted-en-fr --source web.en --target web.fr --output fragments
    """
    settings = FragmentSettings(min_words, max_gap, min_evidence)
    chosen = start_torch(device, threads)
    from mt_torch.phrases.table import PhraseTable
    from mt_torch.select.fragments.files import Encoders, write_fragments
    from mt_torch.system.folder import is_system, read_system

    encoders = Encoders()
    if is_system(model):
        system = read_system(model)
        table = next(iter(system.model.tables.values()))
        if system.source and system.target:
            encoders = Encoders(system.source.encode, system.target.encode)
    else:
        table = PhraseTable.load(model, "cpu")
    write_fragments(table.to(chosen), source, target, output, documents, settings, encoders)
