"""How a file of lists is written. This module does not import torch."""

from dataclasses import dataclass
from typing import Literal

from mt_torch.errors import InputError
from mt_torch.settings import require_choice

FormatName = Literal["moses", "lines", "jsonl"]
Subwords = Literal["bpe", "sentencepiece", "wordpiece"]


@dataclass(frozen=True)
class ListFormat:
    name: FormatName = "moses"
    size: int | None = None  # In the `lines` format, each source has so many lines.
    subwords: Subwords | None = None  # The scheme to undo on reading.

    def __post_init__(self) -> None:
        require_choice("list format", self.name, FormatName)
        if self.name == "lines" and (self.size is None or self.size < 1):
            raise InputError("the lines format needs --list-size, the number of lines per source")
        if self.name != "lines" and self.size is not None:
            raise InputError("--list-size needs --nbest-format lines")


MOSES = ListFormat()
