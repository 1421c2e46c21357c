"""The options of the commands that read lattices."""

from enum import StrEnum
from typing import Annotated

import typer

from mt_torch.errors import InputError


class InputFormat(StrEnum):
    TEXT = "text"
    PLF = "plf"
    CONFUSION = "confusion"


InputFormatOption = Annotated[
    InputFormat, typer.Option("--input-format", help="Sentences, lattices or confusion networks.")
]
LogScoresOption = Annotated[
    bool, typer.Option("--log-scores", help="Arc scores are natural logs, not probabilities.")
]


def refuse_for_text(input_format: InputFormat, option: str, is_given: bool) -> None:
    if is_given and input_format is InputFormat.TEXT:
        raise InputError(f"{option} needs --input-format plf or confusion")
