"""The TALK recipe's settings. Importing this does not load torch."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from mt_torch.decode.settings import SearchSettings
from mt_torch.errors import InputError
from mt_torch.experiment.settings import HubCorpus, RecipeSettings
from mt_torch.jobs.resources import Resources, parse_memory
from mt_torch.select.settings import Cut, Unit
from mt_torch.system.settings import TrainingSettings

if TYPE_CHECKING:
    from mt_torch.experiment.talk.data import TalkData


@dataclass(frozen=True)
class Layout:
    """The names within `--data`."""

    talks: str  # a folder with the three sets below
    train: str
    dev: str
    test: str
    pool: str  # a folder of out-of-domain corpora


@dataclass(frozen=True)
class HubCorpora:
    """What a run without `--data` downloads."""

    talks: HubCorpus
    pool: dict[str, HubCorpus | None]  # None leaves a corpus out.
    held_out: int  # pairs of the talks for dev, and as many for test

    def __post_init__(self) -> None:
        if self.held_out < 1 or not any(self.pool.values()):
            raise InputError("held_out must be at least 1, and the pool needs a corpus")


@dataclass(frozen=True)
class SelectionSettings:
    shares: tuple[float, ...]  # of the pool, to choose among
    unit: Unit = "tokens"
    per_corpus: bool = False
    order: int = 5  # of the LMs that rank the pool
    seed: int = 0

    def __post_init__(self) -> None:
        if not self.shares or not all(0 < share < 1 for share in self.shares):
            raise InputError("shares lists numbers above 0 and below 1, as in [0.1, 0.3]")
        if self.order < 1:
            raise InputError(f"order must be at least 1, not {self.order}")

    def cut(self, share: float) -> Cut:
        return Cut(share, self.unit, self.per_corpus)


@dataclass(frozen=True)
class Beams:
    """Beside the beam of `training.search`, with which all systems are tuned and compared."""

    narrow: int
    wide: int  # also that of the final systems

    def __post_init__(self) -> None:
        for beam in self.narrow, self.wide:
            SearchSettings(beam)


@dataclass(frozen=True, kw_only=True)
class TalkSettings(RecipeSettings):
    training: TrainingSettings
    layout: Layout
    hub: HubCorpora
    selection: SelectionSettings
    beams: Beams
    captions: bool  # Lines are captions: one gets a capital only if the last ended a sentence.
    min_mark_probability: float  # of a mark that the punctuation network offers
    memory: str  # Beyond it, a stage works in parts on disk.

    def __post_init__(self) -> None:
        super().__post_init__()
        _check_training(self.training)
        Resources(parse_memory(self.memory))
        if not 0 <= self.min_mark_probability < 1:
            raise InputError("min_mark_probability must be from 0 to below 1")

    @property
    def resources(self) -> Resources:
        return Resources(parse_memory(self.memory))

    def data_module(self) -> "TalkData":
        from mt_torch.experiment.talk.data import TalkData

        return TalkData(self)


def _check_training(training: TrainingSettings) -> None:
    """Refuse the settings of `train` that the experiment could not honour."""
    refused = {
        "search.decoder=btg": training.search.decoder != "stack",
        "add_dev": training.add_dev,
        "tokenized": training.tokenized,
        "casing": training.casing not in (None, "lower"),
        "morphology": training.source_morphology() is not None,
        "combine_tables": training.combine_tables != TrainingSettings.combine_tables,
        "combine_lms": training.combine_lms is not None,
    }
    for name, is_set in refused.items():
        if is_set:
            raise InputError(
                f"this recipe cannot use training.{name}: it lowercases raw text, combines the "
                "models in its own ways, and gives lattices of whole words to the stack decoder"
            )
