"""The settings of the BTEC recipes. Importing this does not load torch."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Literal

from mt_torch.combine.settings import CombinationSettings
from mt_torch.decode.settings import SearchSettings
from mt_torch.errors import InputError
from mt_torch.experiment.settings import HubCorpus, RecipeSettings
from mt_torch.rescore.settings import RescorerSettings
from mt_torch.settings import require_choice
from mt_torch.system.settings import TrainingSettings
from mt_torch.tune.settings import RerankingSettings

if TYPE_CHECKING:
    from mt_torch.experiment.btec_data import ArabicData, BtecData, ChineseData

_MAX_LIST_SIZE = 10_000


@dataclass(frozen=True, kw_only=True)
class BtecSettings(RecipeSettings):
    format: Literal["text", "btec"] = "text"  # of the files in `data`
    stand_in: HubCorpus  # for BTEC, if no `data` is given
    held_out: int  # pairs in each set that is drawn from a larger corpus
    training: TrainingSettings

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.held_out < 1:
            raise InputError(f"held_out must be at least 1, not {self.held_out}")
        if self.training.add_dev or self.training.search.decoder != "stack":
            raise InputError("the recipe itself sets training.add_dev and training.search.decoder")


@dataclass(frozen=True, kw_only=True)
class ArabicSettings(BtecSettings):
    # `auto` looks where the other sets are: on the Hub, in `data`, or in the toy data.
    second_table: Literal["auto", "dataset", "none"]
    news: HubCorpus

    def data_module(self) -> "ArabicData":
        from mt_torch.experiment.btec_data import ArabicData

        return ArabicData(self)


@dataclass(frozen=True, kw_only=True)
class TurkishSettings(BtecSettings):
    schemes: tuple[str, ...]  # each of which gets a system of its own

    def __post_init__(self) -> None:
        super().__post_init__()
        if len(set(self.training.morphology.schemes)) < 2:
            raise InputError("training.morphology.schemes makes the lattice, so name two or more")
        for scheme in self.schemes:
            self.single_scheme(scheme)

    def single_scheme(self, scheme: str, approximate: bool = False) -> TrainingSettings:
        """`training` with one scheme in place of its lattice."""
        morphology = replace(
            self.training.morphology,
            schemes=(scheme.lower(),),
            approximate=approximate,
            lattice_weight="mert",
        )
        return replace(self.training, morphology=morphology)

    def data_module(self) -> "BtecData":
        from mt_torch.experiment.btec_data import BtecData

        return BtecData(self)


@dataclass(frozen=True)
class RescoringModels:
    """The part of `RescorerSettings` that does not follow from the systems' own."""

    lm_order: int
    class_lm_order: int
    classes: tuple[int, ...]

    def __post_init__(self) -> None:
        if not self.classes or min(self.lm_order, self.class_lm_order, *self.classes) < 1:
            raise InputError("the orders and the numbers of classes must be at least 1")


@dataclass(frozen=True, kw_only=True)
class ChineseSettings(BtecSettings):
    giza_heuristic: str
    btg_search: SearchSettings
    list_size: int
    rescoring: RescoringModels
    features: tuple[str, ...]
    reranking: RerankingSettings
    combination: CombinationSettings

    def __post_init__(self) -> None:
        super().__post_init__()
        replace(self.training, heuristics=(self.giza_heuristic,))  # It checks the name.
        if self.btg_search.decoder != "btg" or self.training.casing == "truecase":
            raise InputError("this recipe needs btg_search.decoder=btg, and cannot truecase")
        if self.training.variant != "bound":
            raise InputError("this recipe trains each BTG variant itself; leave training.variant")
        if not 2 <= self.list_size <= _MAX_LIST_SIZE:
            raise InputError(f"list_size must be from 2 to {_MAX_LIST_SIZE:,}")

    @property
    def rescorer(self) -> RescorerSettings:
        """Over the same tokens as the systems."""
        training, models = self.training, self.rescoring
        is_lower = training.casing == "lower" or not (training.casing or training.tokenized)
        return RescorerSettings(
            training.source_language,
            training.target_language,
            training.tokenized,
            "lower" if is_lower else "keep",
            models.lm_order,
            models.class_lm_order,
            models.classes,
        )

    def data_module(self) -> "ChineseData":
        from mt_torch.experiment.btec_data import ChineseData
        from mt_torch.kernels.devices import CPU
        from mt_torch.lm.classes import MAX_CLASSES
        from mt_torch.lm.settings import MAX_ORDER
        from mt_torch.rescore.features import FEATURES
        from mt_torch.system.inputs import load_parser

        models = self.rescoring
        if (
            max(models.classes) > MAX_CLASSES
            or max(models.lm_order, models.class_lm_order) > MAX_ORDER
        ):
            raise InputError(f"rescoring takes {MAX_CLASSES} classes and order {MAX_ORDER} at most")
        for name in self.features:
            require_choice("feature", name, FEATURES)
        if self.training.parser:
            load_parser(self.training.parser, CPU)
        return ChineseData(self)
