"""The settings of system combination. Importing them does not load torch."""

from dataclasses import dataclass

from mt_torch.errors import InputError

MAX_BEAM = 1000


@dataclass(frozen=True)
class CombinationSettings:
    beam: int = 24  # partial translations per sentence, and new sentences per search
    overlap: int = 1  # tokens that a new n-gram shares with the words before it
    drop_unknown: bool = False  # remove the words that the models' target side lacks

    def __post_init__(self) -> None:
        for name, most in ("beam", MAX_BEAM), ("overlap", 3):
            value = getattr(self, name)
            if not isinstance(value, int) or not 1 <= value <= most:
                raise InputError(f"{name} must be a whole number from 1 to {most}, not {value!r}")


DEFAULT_COMBINATION = CombinationSettings()
