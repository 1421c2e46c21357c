"""The limits of a search."""

from dataclasses import dataclass

from mt_torch.core.errors import InputError

DEFAULT_BEAM = 320
MAX_BEAM = 1_000_000


@dataclass(frozen=True)
class SearchSettings:
    """None means no limit."""

    beam: int = DEFAULT_BEAM  # candidates scored per stack, of which a quarter are extended
    distortion_limit: int | None = 6  # 0 is monotone
    ibm_window: int | None = None  # a phrase starts within so many first uncovered words
    max_phrase_length: int = 20
    drop_unknown: bool = False  # otherwise they are copied, as words with a digit always are

    def __post_init__(self) -> None:
        optional = {"distortion_limit": 0, "ibm_window": 1}
        for name, least in (optional | {"beam": 1, "max_phrase_length": 1}).items():
            value = getattr(self, name)
            if value is None and name in optional:
                continue
            if not isinstance(value, int) or value < least:
                raise InputError(f"{name} must be a whole number from {least} up, not {value!r}")
        if self.beam > MAX_BEAM:
            raise InputError(f"beam must be at most {MAX_BEAM:,}, not {self.beam:,}")
        if not isinstance(self.drop_unknown, bool):
            raise InputError(f"drop_unknown must be true or false, not {self.drop_unknown!r}")
