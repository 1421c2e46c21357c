"""How a system is trained. Importing this does not load torch."""

from dataclasses import dataclass, field
from typing import Literal

from mt_torch.align.settings import AlignerSettings, Heuristic
from mt_torch.core.errors import InputError
from mt_torch.corpus.filtering import MAX_LENGTH
from mt_torch.decode.settings import SearchSettings
from mt_torch.phrases.settings import PhraseSettings
from mt_torch.tune.settings import TuningSettings

DEFAULT_PHRASES = PhraseSettings(smoothing="modified-kneser-ney")


@dataclass(frozen=True)
class TrainingSettings:
    source_language: str
    target_language: str
    tokenized: bool = False  # The system then reads and writes tokens.
    casing: Literal["lower", "truecase", "keep"] | None = (
        None  # None: keep if tokenized, else lower
    )
    max_length: int = MAX_LENGTH  # tokens a side, in a pair that the table learns from
    aligner: AlignerSettings = field(default_factory=AlignerSettings)
    heuristics: tuple[str, ...] = (Heuristic.POSTERIOR.value,)  # one table from all of them
    phrases: PhraseSettings = DEFAULT_PHRASES
    lm_order: int = 5
    strip_markers: bool = False  # Drop literal <s> and </s> from the LM's text; else an error.
    search: SearchSettings = field(default_factory=SearchSettings)
    tuning: TuningSettings = field(default_factory=TuningSettings)
    add_dev: bool = False  # After tuning, train again with the dev set (I2R 5.4.1).

    def __post_init__(self) -> None:
        if not self.heuristics:
            raise InputError("training needs at least one alignment heuristic")
        for name in self.heuristics:
            Heuristic(name)
