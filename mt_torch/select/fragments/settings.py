"""Which fragments are reliable. Importing this does not load torch."""

import math
from dataclasses import dataclass

from mt_torch.errors import InputError

MAX_GAP = 50


@dataclass(frozen=True)
class FragmentSettings:
    min_words: int = 3  # on each side
    max_gap: int = 5  # unlinked words between two links, on either side
    # The natural log of the odds against chance, beyond those that the texts' sizes call for.
    min_evidence: float = 3.0
    gap_cost: float = 0.25  # evidence lost for each unlinked word

    def __post_init__(self) -> None:
        if self.min_words < 1 or not 0 <= self.max_gap <= MAX_GAP:
            raise InputError(f"a fragment needs at least 1 word, and gaps of 0 to {MAX_GAP} words")
        if not (math.isfinite(self.min_evidence) and 0 <= self.gap_cost < math.inf):
            raise InputError("the least evidence must be a number, and the gap cost one from 0 up")
