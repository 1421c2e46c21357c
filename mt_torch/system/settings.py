"""How a system is trained. Importing this does not load torch."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

from mt_torch.align.settings import DEFAULT_HEURISTIC, LONGEST_SENTENCE, AlignerSettings, Heuristic
from mt_torch.corpus.parallel import MAX_LENGTH
from mt_torch.decode.settings import BTG_BEAM, DEFAULT_BEAM, SearchSettings
from mt_torch.errors import InputError, StrPath
from mt_torch.languages import find_language
from mt_torch.lm.settings import MAX_ORDER
from mt_torch.neural.settings import NetworkSettings
from mt_torch.phrases.settings import PhraseSettings
from mt_torch.preprocess.morphology.settings import MorphologySettings
from mt_torch.preprocess.tokenizer import DEFAULT_TOKENIZER, TOKENIZER_HELP
from mt_torch.settings import Settings, setting
from mt_torch.tune.settings import TuningSettings

Quality = Literal["fast", "standard", "best"]
Variant = Literal["constant", "bound", "lar", "bracket"]
TableCombination = Literal["either", "linear", "concatenate", "in-domain"]
LMCombination = Literal["linear", "log-linear", "concatenate", "in-domain"]

MIN_DEV_PAIRS = 20  # Weights tuned on fewer would be worse than the initial ones.
DEFAULT_PHRASES = PhraseSettings(
    smoothing="modified-kneser-ney",
    count_features=3,
    reordering_prior="phrases",
    reordering_smoothing=5.0,
    quantize=True,
)
_SEARCH_OF_THE_LANGUAGE = SearchSettings()
# The defaults that depend on the units. A phrase of characters should hold a short word whole.
_OF_THE_UNITS = -1000
_NUMBERS = {
    "words": {"max_length": MAX_LENGTH, "lm_order": 5},
    "characters": {"max_length": 250, "lm_order": 7},
}
_GROUPS: dict[str, dict[str, dict[str, Any]]] = {
    "words": {},
    "characters": {
        "phrases": {"max_length": 10},
        "search": {"distortion_limit": 0, "beam": DEFAULT_BEAM},
        "tuning": {"metric": "wer"},
    },
}


def default_search(source_language: str) -> SearchSettings:
    return SearchSettings(**find_language(source_language).search)


class TrainingSettings(Settings):
    """How a system is trained. `mt-torch train` and `Translator.fit` take these as options."""

    source_language: str = setting(..., "Language code, such as en.", flag="--source-lang")
    target_language: str = setting(..., "Language code, such as fr.", flag="--target-lang")
    tokenized: bool = setting(False, "The text is tokens, now and in translation.")
    tokenizer: Literal["unicode", "moses"] = setting(DEFAULT_TOKENIZER, TOKENIZER_HELP)
    units: Literal["words", "characters"] = setting(
        "words", "characters suits spelling normalization and transliteration."
    )
    casing: Literal["lower", "truecase", "keep"] | None = setting(
        None, "The models' casing.", shown="lower; keep for tokens or characters"
    )
    max_length: int = setting(
        _OF_THE_UNITS,
        "Skip pairs with more tokens on a side.",
        shown=f"{MAX_LENGTH}; characters 250",
        ge=1,
        le=LONGEST_SENTENCE,
    )
    aligner: AlignerSettings = setting(AlignerSettings(), "How words are aligned.", flag=False)
    # All the heuristics' links give one table (I2R 5.4.2).
    heuristics: tuple[Heuristic, ...] = setting(
        (DEFAULT_HEURISTIC,),
        "How links are chosen; repeat to combine.",
        flag="--heuristic",
        min_length=1,
    )
    independent_heuristics: tuple[Heuristic, ...] = setting(
        (), "More of them, on a second aligner without agreement.", flag=False
    )
    phrases: PhraseSettings = setting(
        DEFAULT_PHRASES,
        "How the table is built.",
        options={"max_length": "--max-phrase-length", "smoothing": None, "quantize": None},
    )
    lm_order: int = setting(
        _OF_THE_UNITS,
        "The length of the LM's longest n-grams.",
        shown="5; characters 7",
        ge=1,
        le=MAX_ORDER,
    )
    strip_markers: bool = setting(False, "Keep literal <s> and </s> out of the LM.")
    search: SearchSettings = setting(
        _SEARCH_OF_THE_LANGUAGE,
        "The system's search. The default depends on the source language.",
        options=dict.fromkeys(["decoder", "distortion_limit", "drop_unknown"]),
    )
    variant: Variant | None = setting(
        None, "The MaxEnt reordering model to train.", shown="bound for btg, else none"
    )
    maxent_back_off: bool = setting(True, "The MaxEnt model also sees word classes and suffixes.")
    parser: str | None = setting(None, "A spaCy pipeline that makes source trees.")
    tuning: TuningSettings = setting(
        TuningSettings(), "How weights are tuned.", options={"metric": None, "seed": None}
    )
    add_dev: bool = setting(False, "After tuning, add the dev set to training.")  # I2R 5.4.1
    morphology: MorphologySettings = setting(MorphologySettings(), "How source words are split.")
    combine_tables: TableCombination = setting("either", "How the corpora's tables combine.")
    combine_lms: LMCombination | None = setting(
        None, "How their LMs combine.", shown="linear; log-linear for ready LMs or characters"
    )

    quality: Quality = setting(
        "standard", "fast is one search; standard adds a second pass; best also a neural model."
    )
    network: NetworkSettings = setting(
        NetworkSettings(), "How the neural model of best is trained."
    )

    def group_default(self, name: str, changes: Mapping[str, Any]) -> Settings:
        usual = super().group_default(name, changes)
        if name == "search":
            usual = default_search(self.source_language)
            if changes.get("decoder") == "btg":
                return usual.updated(beam=BTG_BEAM)
        return usual.updated(**_GROUPS[self.units].get(name, {}))

    def check(self) -> None:
        if self.tokenized and self.units == "characters":
            raise InputError("characters are split from raw text, which tokenized text is not")
        for name, value in _NUMBERS[self.units].items():
            if getattr(self, name) is _OF_THE_UNITS:
                object.__setattr__(self, name, value)
        for name in {"search", *_GROUPS[self.units]}:
            if getattr(self, name) is getattr(TrainingSettings, name):
                object.__setattr__(self, name, self.group_default(name, {}))
        if self.units == "characters" and self.combine_lms is None:
            object.__setattr__(self, "combine_lms", "log-linear")
        if self.source_morphology() and self.units == "characters":
            raise InputError("characters are finer than any segmentation scheme; choose one")

    @property
    def maxent_kind(self) -> str | None:
        """That of the MaxEnt model that is trained, if any."""
        variant = self.variant or ("bound" if self.search.decoder == "btg" else None)
        return None if variant == "constant" else variant

    def source_morphology(self) -> MorphologySettings | None:
        """`morphology` with the language's defaults, or None if the source's words stay whole."""
        takes_lattices = self.search.decoder == "stack"
        return self.morphology.resolve(
            self.source_language, self.tokenized or self.units == "characters", takes_lattices
        )


class Ingredients(Settings):
    """Ready parts, each of which takes the place of a stage."""

    alignments: Sequence[StrPath] = setting(
        (), "Ready links of a tokenized corpus; repeat to combine.", flag="--alignment"
    )
    language_models: Sequence[StrPath] = setting(
        (), "A ready LM over the system's tokens; repeat for more.", flag="--lm"
    )
    weights: dict[str, list[float]] | None = setting(
        None, "Keep these instead of tuning.", flag=False
    )
    maxent: StrPath | None = setting(None, "A ready reordering model, from `maxent train`.")
    trees: StrPath | None = setting(None, "Source trees, for the lar and bracket variants.")
    dev_trees: StrPath | None = setting(None, "The dev set's trees.")


NOTHING_READY = Ingredients()
