"""The aligner's options. This module does not import torch."""

from typing import Literal

from mt_torch.settings import Settings, setting

Heuristic = Literal[
    "posterior",
    "forward",
    "reverse",
    "intersection",
    "union",
    "grow",
    "grow-diag",
    "grow-diag-final",
    "grow-diag-final-and",
]

DEFAULT_HEURISTIC: Heuristic = "grow-diag-final-and"
LONGEST_SENTENCE = 1000  # An HMM's time grows with the cube of the length.
LOWEST_THRESHOLD = 0.05


class AlignerSettings(Settings):
    """How a word aligner is trained."""

    ibm1_iterations: int = setting(3, "Rounds of IBM model 1.", ge=1, le=1000)
    hmm_iterations: int = setting(4, "Rounds of the HMMs.", ge=1, le=1000)
    agreement: bool = setting(
        True,
        "Train the two directions together, or each alone as GIZA++ does.",
        flag="--agreement/--independent",
    )
    stem_length: int = setting(4, "A word backs off to its first so many letters.", ge=1)
    max_length: int = setting(
        250, "Pairs with more words on a side get no links.", ge=1, le=LONGEST_SENTENCE
    )


class LinkSettings(Settings):
    """Which of the likely links are kept."""

    heuristic: Heuristic = setting(
        DEFAULT_HEURISTIC, "How the two directions become one alignment."
    )
    threshold: float = setting(
        0.5, "For the posterior heuristic; lower gives more links.", ge=LOWEST_THRESHOLD, lt=1
    )
