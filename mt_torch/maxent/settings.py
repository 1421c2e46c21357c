"""What can be chosen in training. The command line reads the defaults, so no torch here."""

from enum import StrEnum
from pathlib import Path

from mt_torch.settings import MAX_PROCESSES, Settings, setting

MAX_WINDOW = 100


class Kind(StrEnum):
    """The three variants of Tranyu (Duan et al. 2009, section 2.2)."""

    BOUND = "bound"
    LAR = "lar"
    BRACKET = "bracket"


class ExampleSettings(Settings):
    """Which examples an aligned corpus gives.

    A derivation merges once at each gap between source words. So by default the pairs of blocks
    that meet at a gap share one unit of weight, and `per_gap` of them stand for all.
    """

    window: int = setting(15, "Most source words in a pair of blocks.", ge=2, le=MAX_WINDOW)
    per_gap: int = setting(4, "Examples per gap between words; 0 for all, unweighted.", ge=0)


class MaxEntSettings(Settings):
    """How any MaxEnt model is trained."""

    variance: float = setting(1.0, "Of the Gaussian prior on each weight.", gt=0)
    cutoff: int = setting(1, "Drop features seen less often.", ge=1)
    held_out: float = setting(0.05, "Share kept out for the report.", ge=0, le=0.5)
    batch_size: int | None = setting(None, "Train on minibatches instead of with L-BFGS.", ge=1)
    epochs: int | None = setting(None, "Most passes, or tens of L-BFGS iterations.", ge=1)
    tolerance: float = setting(3e-5, "Stop L-BFGS at an epoch that gains a smaller share.", ge=0)
    processes: int = setting(1, "Share the work: one per GPU, or on CPU.", ge=1, le=MAX_PROCESSES)
    run_folder: Path | None = setting(None, "For curves, and a checkpoint that a rerun resumes.")

    @property
    def max_epochs(self) -> int:
        return self.epochs or (10 if self.batch_size else 200)


class ReorderingSettings(Settings):
    """How a reordering model is trained."""

    kind: Kind = setting(Kind.BOUND, "lar and bracket need source trees.")
    back_off: bool = setting(True, "Also use word classes, their pairs, and suffixes.")
    examples: ExampleSettings = setting(ExampleSettings(), "Which examples the corpus gives.")
    training: MaxEntSettings = setting(MaxEntSettings(), "How their weights are found.")
