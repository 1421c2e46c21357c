"""The limits of a search, and what its lists hold."""

from typing import Literal

from mt_torch.settings import Settings, setting

Decoder = Literal["stack", "btg"]

DEFAULT_BEAM = 320
BTG_BEAM = 100
MAX_SWAP_WINDOW = 100
MAX_BEAM = MAX_LIST_SIZE = 1_000_000


class SearchSettings(Settings):
    """The limits of a search. None means no limit."""

    beam: int = setting(DEFAULT_BEAM, "Candidates per stack or span.", ge=1, le=MAX_BEAM)
    distortion_limit: int | None = setting(
        6,
        "The longest jump: 0 is monotone, -1 unlimited.",
        shown="6; Turkish 15",
        aliases={-1: None},
        ge=0,
    )
    ibm_window: int | None = setting(
        None,
        "Start phrases within so many first uncovered words; 0 is off.",
        aliases={0: None},
        ge=1,
    )
    max_phrase_length: int = setting(20, "The most source words in a phrase.", flag=False, ge=1)
    # Words with a digit are always copied.
    drop_unknown: bool = setting(
        False,
        "What becomes of unknown words.",
        flag="--unknown",
        aliases={"copy": False, "drop": True},
    )
    # The next two need a system that was trained here, since an imported one decodes as Moses does.
    keep_numbers: bool = setting(True, "Keep the value of every number.")
    keep_markup: bool = setting(True, "Keep tags, placeholders and addresses as they are.")
    moses_markup: bool = setting(False, 'Obey <n translation="...">, <zone> and <wall/>.')
    decoder: Decoder = setting("stack", "Phrase-based stacks, or CKY for a BTG.", flag=False)
    # These two take the place of the distortion limit and the IBM window in the BTG decoder.
    swap_window: int = setting(
        15, "The most source words in an inversion.", flag=False, ge=1, le=MAX_SWAP_WINDOW
    )
    punctuation_restriction: bool = setting(
        True, "No inversion spans a comma, bracket or the like.", flag=False
    )


class ListSettings(Settings):
    """What an n-best list holds."""

    size: int = setting(..., "Translations per input.", flag=False, ge=1, le=MAX_LIST_SIZE)
    distinct: bool = setting(True, "List each string once.")
    segmentation: bool = setting(False, "Add phrase spans to the lists.")
    alignment: bool = setting(False, "Add word links to the lists.")
    bracketing: bool = setting(False, "Add a BTG system's merges to the lists.")
    source_paths: bool = False
