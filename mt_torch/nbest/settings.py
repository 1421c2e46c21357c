"""How a file of lists is written. This module does not import torch."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from mt_torch.errors import InputError
from mt_torch.settings import Settings, require_choice, setting

FormatName = Literal[
    "moses", "lines", "jsonl", "parquet", "fairseq", "ctranslate2", "sockeye", "opennmt"
]
OutputFormat = Literal["moses", "jsonl", "parquet"]
Subwords = Literal["bpe", "sentencepiece", "wordpiece", "joiner", "none"]
Totals = Literal["scores", "costs"]

SIZED_FORMATS = ("lines", "ctranslate2", "opennmt")  # Nothing in them marks where a list ends.


@dataclass(frozen=True)
class ListFormat:
    """Where `subwords` or `totals` is None, a file that plainly needs it is refused."""

    name: FormatName = "moses"
    size: int | None = None  # lines per source
    subwords: Subwords | None = None  # the scheme to undo on reading
    totals: Totals | None = None  # whether higher or lower is better

    def __post_init__(self) -> None:
        require_choice("list format", self.name, FormatName)
        require_choice("subword scheme", self.subwords or "none", Subwords)
        require_choice("kind of totals", self.totals or "scores", Totals)
        if self.name in ("lines", "opennmt") and (self.size is None or self.size < 1):
            raise InputError(f"the {self.name} format needs {LIST_SIZE}")
        if self.name not in SIZED_FORMATS and self.size is not None:
            raise InputError(f"a list size goes only with the formats {', '.join(SIZED_FORMATS)}")


LIST_SIZE = "the number of lines per source (--list-size, or size= in Python)"
MOSES = ListFormat()


class ListFiles(Settings):
    """Files of lists as a command names them. Each option is given once, or once for each file."""

    nbest: tuple[str, ...] = setting((), "N-best lists, or -. Repeat it for more systems.")
    nbest_format: tuple[FormatName, ...] = setting(("moses",), "Their format, or each one's.")
    list_size: tuple[int, ...] = setting((), "Lines per source, where nothing ends a list.")
    subwords: tuple[Subwords, ...] = setting((), "Join pieces that are marked by @@, ▁, ## or ￭.")
    totals: tuple[Totals, ...] = setting((), "Whether the highest total is best, or the lowest.")

    def described(self, one_best: Sequence[str] = ()) -> list[tuple[str, ListFormat]]:
        """Each file with its format. Those of `one_best` come last, and have a line per source."""
        paths = [*self.nbest, *one_best]
        if not paths:
            raise InputError("name the lists with --nbest")

        def each(values: Sequence[Any], flag: str, *counts: int) -> list[Any]:
            if len(values) > 1 and len(values) not in (len(self.nbest), *counts):
                cause = f"is given {len(values)} times for {len(self.nbest)} of --nbest"
                raise InputError(f"{flag} {cause}; give it once, or once for each")
            return [*values] * len(paths) if len(values) == 1 else [*values] + [None] * len(paths)

        names = each(self.nbest_format, "--nbest-format")[: len(self.nbest)]
        sized = [place for place, name in enumerate(names) if name in SIZED_FORMATS]
        places = sized if sized and len(self.list_size) != len(names) else range(len(names))
        sizes = dict(zip(places, each(self.list_size, "--list-size", len(sized)), strict=False))
        kinds = [
            (name, sizes.get(n) if n in sized or not sized else None)
            for n, name in enumerate(names)
        ]
        subwords, totals = (
            each(self.subwords, "--subwords", len(paths)),
            each(self.totals, "--totals"),
        )
        rows = zip(paths, kinds + [("lines", 1)] * len(one_best), subwords, totals, strict=False)
        return [(path, ListFormat(*kind, *rest)) for path, kind, *rest in rows]
