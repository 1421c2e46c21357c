"""The TALK recipe's settings. Importing this does not load torch."""

from mt_torch.decode.settings import SearchSettings
from mt_torch.errors import InputError
from mt_torch.experiment.settings import HubCorpus, RecipeSettings
from mt_torch.select.settings import Unit
from mt_torch.settings import Settings, setting
from mt_torch.system.settings import TrainingSettings


class Layout(Settings):
    """The names within `--data`."""

    talks: str  # a folder with the three sets below
    train: str
    dev: str
    test: str
    pool: str  # a folder of out-of-domain corpora


class HubCorpora(Settings):
    """What a run without `--data` downloads."""

    talks: HubCorpus
    pool: dict[str, HubCorpus | None]  # None leaves a corpus out.
    held_out: int = setting(..., "Pairs of the talks for dev, and as many for test.", ge=1)

    def check(self) -> None:
        if not any(self.pool.values()):
            raise InputError("the pool needs a corpus")


class Selection(Settings):
    shares: tuple[float, ...]  # of the pool, to choose among
    unit: Unit = "tokens"
    per_corpus: bool = False
    order: int = setting(5, "Of the LMs that rank the pool.", ge=1)
    seed: int = 0

    def check(self) -> None:
        if not self.shares or not all(0 < share < 1 for share in self.shares):
            raise InputError("shares lists numbers above 0 and below 1, as in [0.1, 0.3]")


class Beams(Settings):
    """Beside the beam of `training.search`, with which all systems are tuned and compared."""

    narrow: int
    wide: int  # also that of the final systems

    def check(self) -> None:
        for beam in self.narrow, self.wide:
            SearchSettings(beam)


class Adaptation(Settings):
    """To each talk, by the passages of the training talks that are closest to it."""

    share: float = setting(0.1, "Of the passages, that is taken.", gt=0, le=1)
    weight: float = setting(0.2, "Of their models, in the mixtures.", gt=0, lt=1)
    passage_lines: int = setting(20, "Sentences in a passage.", ge=1)
    talk_lines: int = setting(100, "Sentences in a talk, where no XML file tells.", ge=1)


class TalkSettings(RecipeSettings, kw_only=True):
    layout: Layout
    hub: HubCorpora
    selection: Selection
    beams: Beams
    adaptation: Adaptation = Adaptation()
    captions: bool  # Lines are captions: one gets a capital only if the last ended a sentence.
    min_mark_probability: float = setting(..., "Of a mark that the network offers.", ge=0, lt=1)

    def check(self) -> None:
        super().check()
        _check_training(self.training)


def _check_training(training: TrainingSettings) -> None:
    """Refuse the settings of `train` that the experiment could not honour."""
    refused = {
        "search.decoder=btg": training.search.decoder != "stack",
        "quality": training.quality != "fast",
        "variant": training.variant is not None,
        "units": training.units != "words",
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
