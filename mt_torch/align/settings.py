"""The aligner's options. This module does not import torch."""

from dataclasses import dataclass
from enum import StrEnum

from mt_torch.errors import InputError

_MAX_ITERATIONS = 1000
LONGEST_SENTENCE = 1000  # An HMM's time grows with the cube of the length.
LOWEST_THRESHOLD = 0.05
DEFAULT_THRESHOLD = 0.5


class Heuristic(StrEnum):
    """How the two directions become one alignment."""

    POSTERIOR = "posterior"
    FORWARD = "forward"
    REVERSE = "reverse"
    INTERSECTION = "intersection"
    UNION = "union"
    GROW = "grow"
    GROW_DIAG = "grow-diag"
    GROW_DIAG_FINAL = "grow-diag-final"
    GROW_DIAG_FINAL_AND = "grow-diag-final-and"

    @classmethod
    def _missing_(cls, value: object) -> None:
        raise InputError(f"unknown alignment heuristic {value!r}; use one of {', '.join(cls)}")


DEFAULT_HEURISTIC = Heuristic.GROW_DIAG_FINAL_AND


@dataclass(frozen=True)
class AlignerSettings:
    ibm1_iterations: int = 3
    hmm_iterations: int = 4
    agreement: bool = True  # If false, each direction is trained on its own, as in GIZA++.
    stem_length: int = 4  # A word backs off to its first letters.
    max_length: int = 250  # Pairs with more words on a side get no links.

    def __post_init__(self) -> None:
        if min(self.ibm1_iterations, self.hmm_iterations, self.stem_length) < 1:
            raise InputError("the numbers of iterations and the stem length must be at least 1")
        if max(self.ibm1_iterations, self.hmm_iterations) > _MAX_ITERATIONS:
            raise InputError(f"the numbers of iterations must be at most {_MAX_ITERATIONS:,}")
        if not 1 <= self.max_length <= LONGEST_SENTENCE:
            raise InputError(f"the length limit must be from 1 to {LONGEST_SENTENCE} words")


def check_threshold(threshold: float) -> None:
    if not LOWEST_THRESHOLD <= threshold < 1:
        raise InputError(f"the threshold must be at least {LOWEST_THRESHOLD} and below 1")
