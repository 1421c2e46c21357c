"""The options that `train` and `segment` share."""

from typing import Annotated

import typer

from mt_torch.preprocess.morphology.settings import SCHEMES

SchemesOption = Annotated[
    list[str] | None,
    typer.Option(
        "--scheme",
        help=f"How source words are split; repeat for a lattice. Turkish: "
        f"{', '.join(SCHEMES['turkish'])}. Arabic: {', '.join(SCHEMES['arabic'])}. Or none.",
        show_default="the language's",
    ),
]
AnalysedOption = Annotated[
    bool,
    typer.Option("--analysed", help="The source is in Oflazer's notation, or has + at its cuts."),
]
TreebankOption = Annotated[
    str | None, typer.Option("--treebank", help="Arabic CoNLL-U, to train a clitic tagger on.")
]
