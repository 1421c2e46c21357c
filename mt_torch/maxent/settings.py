"""What can be chosen in training. The command line reads the defaults, so no torch here."""

import math
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

from mt_torch.errors import InputError
from mt_torch.settings import MAX_PROCESSES

MAX_WINDOW = 100


class Kind(StrEnum):
    """The three variants of Tranyu (Duan et al. 2009, section 2.2)."""

    BOUND = "bound"
    LAR = "lar"
    BRACKET = "bracket"


@dataclass(frozen=True)
class ExampleSettings:
    """Which examples an aligned corpus gives.

    A derivation merges once at each gap between source words. So by default the pairs of blocks
    that meet at a gap share one unit of weight, and `per_gap` of them stand for all. With
    `per_gap=0`, every pair is an example of weight one.
    """

    window: int = 15  # The most source words in the two blocks together.
    per_gap: int = 4

    def __post_init__(self) -> None:
        if not 2 <= self.window <= MAX_WINDOW:
            raise InputError(f"the window must be 2 to {MAX_WINDOW} words, not {self.window}")
        if self.per_gap < 0:
            raise InputError("the number of examples per gap cannot be negative")


@dataclass(frozen=True)
class TrainingSettings:
    variance: float = 1.0  # Of the Gaussian prior on each weight.
    cutoff: int = 1  # A feature that occurs less often is dropped.
    held_out: float = 0.05  # The share of sentences or events kept for the report.
    batch_size: int | None = None  # None for full-batch L-BFGS, or else Adagrad's batch.
    epochs: int | None = None  # At most. A full-batch epoch is ten iterations.
    tolerance: float = 3e-5  # Stop after an epoch that lowers the objective by a smaller share.
    processes: int = 1  # One per GPU, or so many on the CPU.
    run_folder: Path | None = None  # Gets curves and a checkpoint, from which a rerun resumes.

    def __post_init__(self) -> None:
        if not 0 < self.variance < math.inf:
            raise InputError(f"the prior's variance must be positive, not {self.variance}")
        if not 0 <= self.held_out <= 0.5:
            raise InputError(f"the held-out share must be from 0 to 0.5, not {self.held_out}")
        for name in ("cutoff", "batch_size", "epochs", "processes"):
            if (value := getattr(self, name)) is not None and value < 1:
                raise InputError(f"{name} must be at least 1, not {value}")
        if self.processes > MAX_PROCESSES:
            raise InputError(f"processes must be at most {MAX_PROCESSES}, not {self.processes}")

    @property
    def max_epochs(self) -> int:
        return self.epochs or (10 if self.batch_size else 200)
