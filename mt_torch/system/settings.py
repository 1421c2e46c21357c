"""How a system is trained. Importing this does not load torch."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from mt_torch.align.settings import DEFAULT_HEURISTIC, AlignerSettings, Heuristic
from mt_torch.corpus.filtering import MAX_LENGTH
from mt_torch.decode.settings import SearchSettings
from mt_torch.errors import InputError, StrPath
from mt_torch.languages import find_language
from mt_torch.phrases.settings import PhraseSettings
from mt_torch.preprocess.morphology.settings import MorphologySettings
from mt_torch.settings import require_choice
from mt_torch.tune.settings import TuningSettings

Variant = Literal["constant", "bound", "lar", "bracket"]
TableCombination = Literal["either", "linear", "concatenate", "in-domain"]
LMCombination = Literal["linear", "log-linear", "concatenate", "in-domain"]

MIN_DEV_PAIRS = 20  # Weights tuned on fewer would be worse than the initial ones.
DEFAULT_PHRASES = PhraseSettings(
    smoothing="modified-kneser-ney",
    count_features=3,
    reordering_prior="phrases",
    reordering_smoothing=5,
)
_SEARCH_OF_THE_LANGUAGE = SearchSettings()


def default_search(source_language: str) -> SearchSettings:
    return SearchSettings(**find_language(source_language).search)


@dataclass(frozen=True)
class TrainingSettings:
    source_language: str
    target_language: str
    tokenized: bool = False  # The system then reads and writes tokens.
    casing: Literal["lower", "truecase", "keep"] | None = None  # keep if tokenized, else lower
    max_length: int = MAX_LENGTH  # tokens a side, in a pair that the table learns from
    aligner: AlignerSettings = field(default_factory=AlignerSettings)
    heuristics: tuple[str, ...] = (DEFAULT_HEURISTIC.value,)  # one table from all (I2R 5.4.2)
    independent_heuristics: tuple[str, ...] = ()  # more, on a second aligner without agreement
    phrases: PhraseSettings = DEFAULT_PHRASES
    lm_order: int = 5
    strip_markers: bool = False  # Drop literal <s> and </s> from the LM's text; else an error.
    search: SearchSettings = _SEARCH_OF_THE_LANGUAGE
    variant: Variant = "bound"  # the BTG decoder's reordering model
    parser: str | None = None  # the spaCy pipeline that gives trees where no file does
    tuning: TuningSettings = field(default_factory=TuningSettings)
    add_dev: bool = False  # After tuning, train again with the dev set (I2R 5.4.1).
    morphology: MorphologySettings = field(default_factory=MorphologySettings)  # of the source
    combine_tables: TableCombination = "either"  # those of the in-domain and background corpora
    combine_lms: LMCombination | None = None  # None: linear, but log-linear for ready LMs

    def __post_init__(self) -> None:
        require_choice("combination", self.combine_tables, TableCombination)
        require_choice("combination", self.combine_lms or "linear", LMCombination)
        require_choice("variant", self.variant, Variant)
        if not self.heuristics:
            raise InputError("training needs at least one alignment heuristic")
        for name in (*self.heuristics, *self.independent_heuristics):
            Heuristic(name)
        self.source_morphology()
        if self.search is _SEARCH_OF_THE_LANGUAGE:
            object.__setattr__(self, "search", default_search(self.source_language))

    def source_morphology(self) -> MorphologySettings | None:
        """`morphology` with the language's defaults, or None if the source's words stay whole."""
        takes_lattices = self.search.decoder == "stack"
        return self.morphology.resolve(self.source_language, self.tokenized, takes_lattices)


@dataclass(frozen=True)
class Ingredients:
    """Ready parts, each of which takes the place of a stage."""

    alignments: Sequence[StrPath] = ()  # of the tokenized corpus
    language_models: Sequence[StrPath] = ()  # over the system's tokens
    weights: dict[str, list[float]] | None = None
    maxent: StrPath | None = None  # a reordering model for the BTG decoder
    trees: StrPath | None = None  # of the source, over the system's tokens
    dev_trees: StrPath | None = None
