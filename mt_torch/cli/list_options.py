"""The options that name a file of n-best lists, shared by the commands that read one."""

from typing import Annotated

import typer

from mt_torch.nbest.settings import FormatName, Subwords

NBestOption = Annotated[str, typer.Option("--nbest", help="The n-best lists, or -.")]
ListFormatOption = Annotated[
    FormatName,
    typer.Option("--nbest-format", help="Moses' format, k lines per source, or JSON Lines."),
]
ListSizeOption = Annotated[
    int | None, typer.Option("--list-size", min=1, help="The k of the lines format.")
]
SubwordsOption = Annotated[
    Subwords | None,
    typer.Option("--subwords", help="Join the hypotheses' subwords, marked by @@, ▁ or ##."),
]
