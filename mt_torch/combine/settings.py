"""The settings of system combination. Importing them does not load torch."""

from mt_torch.settings import Settings, setting


class CombinationSettings(Settings):
    """How new sentences are made from the systems' n-grams."""

    beam: int = setting(24, "Partial translations per sentence.", ge=1, le=1000)
    overlap: int = setting(1, "Tokens that chained n-grams share.", ge=1, le=3)
    drop_unknown: bool = setting(False, "Remove words that the models do not know.")
    expand: bool = setting(True, "Make new sentences, or only choose among the given ones.")


DEFAULT_COMBINATION = CombinationSettings()
