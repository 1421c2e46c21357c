"""Which fragments are reliable. Importing this does not load torch."""

from mt_torch.settings import Settings, setting

MAX_GAP = 50


class FragmentSettings(Settings):
    """Which parts of two texts count as parallel."""

    min_words: int = setting(3, "The fewest words on a side.", ge=1)
    max_gap: int = setting(5, "The most unlinked words in a row.", ge=0, le=MAX_GAP)
    # A natural log, beyond the odds that the texts' sizes call for.
    min_evidence: float = setting(3.0, "Log odds against chance; more keeps fewer fragments.")
    gap_cost: float = setting(0.25, "The evidence lost for each unlinked word.", flag=False, ge=0)
