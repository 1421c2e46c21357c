"""The limits of a search."""

from dataclasses import dataclass
from typing import Literal, get_args

from mt_torch.errors import InputError

Decoder = Literal["stack", "btg"]

DEFAULT_BEAM = 320
BTG_BEAM = 100
MAX_SWAP_WINDOW = 100
MAX_BEAM = 1_000_000


@dataclass(frozen=True)
class SearchSettings:
    """None means no limit."""

    beam: int = DEFAULT_BEAM  # candidates per stack, or per span in the BTG decoder
    distortion_limit: int | None = 6  # 0 is monotone
    ibm_window: int | None = None  # a phrase starts within so many first uncovered words
    max_phrase_length: int = 20
    drop_unknown: bool = False  # otherwise they are copied, as words with a digit always are
    decoder: Decoder = "stack"
    # These two take the place of the distortion limit and the IBM window in the BTG decoder.
    swap_window: int = 15  # the most source words in an inversion
    punctuation_restriction: bool = True  # no inversion spans a comma, bracket or the like

    def __post_init__(self) -> None:
        optional = {"distortion_limit": 0, "ibm_window": 1}
        for name, least in (
            optional | {"beam": 1, "max_phrase_length": 1, "swap_window": 1}
        ).items():
            value = getattr(self, name)
            if value is None and name in optional:
                continue
            if not isinstance(value, int) or value < least:
                raise InputError(f"{name} must be a whole number from {least} up, not {value!r}")
        for name, most in (("beam", MAX_BEAM), ("swap_window", MAX_SWAP_WINDOW)):
            if getattr(self, name) > most:
                raise InputError(f"{name} must be at most {most:,}, not {getattr(self, name):,}")
        for name in ("drop_unknown", "punctuation_restriction"):
            if not isinstance(getattr(self, name), bool):
                raise InputError(f"{name} must be true or false, not {getattr(self, name)!r}")
        if self.decoder not in get_args(Decoder):
            raise InputError(f"unknown decoder {self.decoder!r}; use stack or btg")
