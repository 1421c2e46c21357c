"""The settings of the BTEC recipes. Importing this does not load torch."""

from typing import Literal

from mt_torch.align.settings import Heuristic
from mt_torch.combine.settings import CombinationSettings
from mt_torch.decode.settings import SearchSettings
from mt_torch.errors import InputError
from mt_torch.experiment.settings import HubCorpus, RecipeSettings
from mt_torch.rescore.settings import RescorerSettings
from mt_torch.settings import Settings, setting
from mt_torch.system.settings import TrainingSettings
from mt_torch.tune.settings import RerankingSettings


class BtecSettings(RecipeSettings, kw_only=True):
    format: Literal["text", "btec"] = "text"  # of the files in `data`
    stand_in: HubCorpus  # for BTEC, if no `data` is given
    held_out: int = setting(..., "Pairs in each set that is drawn from a larger corpus.", ge=1)

    def check(self) -> None:
        super().check()
        if self.training.add_dev or self.training.search.decoder != "stack":
            raise InputError("the recipe itself sets training.add_dev and training.search.decoder")


class ArabicSettings(BtecSettings, kw_only=True):
    # `auto` looks where the other sets are: on the Hub, in `data`, or in the toy data.
    second_table: Literal["auto", "dataset", "none"]
    news: HubCorpus


class TurkishSettings(BtecSettings, kw_only=True):
    schemes: tuple[str, ...]  # each of which gets a system of its own

    def check(self) -> None:
        super().check()
        if len(set(self.training.morphology.schemes)) < 2:
            raise InputError("training.morphology.schemes makes the lattice, so name two or more")
        for scheme in self.schemes:
            self.single_scheme(scheme)

    def single_scheme(self, scheme: str, approximate: bool = False) -> TrainingSettings:
        """`training` with one scheme in place of its lattice."""
        changes = {"schemes": scheme.lower(), "approximate": approximate, "lattice_weight": "mert"}
        return self.training.updated(morphology=changes)


class RescoringModels(Settings):
    """The part of `RescorerSettings` that does not follow from the systems' own."""

    lm_order: int
    class_lm_order: int
    classes: tuple[int, ...] = setting(..., "One class LM for each number.", min_length=1)


class ChineseSettings(BtecSettings, kw_only=True):
    giza_heuristic: Heuristic
    btg_search: SearchSettings
    list_size: int = setting(..., "Hypotheses in each n-best list.", ge=2, le=10_000)
    rescoring: RescoringModels
    features: tuple[str, ...]
    reranking: RerankingSettings
    combination: CombinationSettings

    def check(self) -> None:
        super().check()
        if self.btg_search.decoder != "btg" or self.training.casing == "truecase":
            raise InputError("this recipe needs btg_search.decoder=btg, and cannot truecase")
        if self.training.variant is not None:
            raise InputError("this recipe trains each BTG variant itself; leave training.variant")
        self.rescorer()

    def rescorer(self) -> RescorerSettings:
        """Over the same tokens as the systems."""
        training, models = self.training, self.rescoring
        is_lower = training.casing == "lower" or not (training.casing or training.tokenized)
        return RescorerSettings(
            source_language=training.source_language,
            target_language=training.target_language,
            tokenized=training.tokenized,
            tokenizer=training.tokenizer,
            casing="lower" if is_lower else "keep",
            lm_order=models.lm_order,
            class_lm_order=models.class_lm_order,
            classes=models.classes,
        )
