"""Imports a one-factor phrase-based Moses system with text tables.

Whatever would make Moses score differently, and is not implemented, is refused by name.
"""

import logging
import math
import re
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from mt_torch.corpus.lines import read_lines
from mt_torch.decode.settings import SearchSettings
from mt_torch.errors import InputError, StrPath
from mt_torch.features.model import BUILT_IN, DEFAULT_TABLE_LIMIT
from mt_torch.features.standard import LanguageModel, MosesFeature, TranslationModel
from mt_torch.lm.model import NGramModel
from mt_torch.nbest.features import UNKNOWN_WORD_PENALTY, Weights
from mt_torch.phrases.moses_format import read_moses_table, unescape
from mt_torch.system.translator import Translator

logger = logging.getLogger(__name__)

ESCAPED_MARK = "mt_torch: the words in these models are escaped"

_TABLES = {"PhraseDictionaryMemory", "PhraseDictionaryBinary"}
_LANGUAGE_MODELS = {"KENLM", "SRILM", "IRSTLM"}
_BUILT_IN = {
    name: kind.name
    for name, kind in BUILT_IN.items()
    if issubclass(kind, MosesFeature) and kind not in (LanguageModel, TranslationModel)
}
# The values that each option of a feature may have.
_OPTIONS = {
    "path|num-features|table-limit|order|lazyken|load|tuneable": ".*",
    "factor|input-factor|output-factor": "0",
    "type": "((wbe|phrase)-)?msd-bidirectional-fe(-allff)?",
    "num-input-features": "1",
    "real-word-count|oov-feature|per-phrase-table": "0|false",
}
_READ_SECTIONS = "feature weight mapping distortion-limit max-phrase-length drop-unknown"
# These steer only Moses' own pruning and logging.
_SILENT_SECTIONS = """
    beam-threshold stack stack-diversity early-discarding-threshold translation-option-threshold
    max-trans-opt-per-coverage max-partial-trans-opt cube-pruning-[a-z-]+ disable-discarding
    threads verbose v description no-cache time-out segment-time-out
"""
# These change no score either, but a user would miss what they make Moses read, print or serve.
_NOTED_SECTIONS = """
    server[a-z-]* daemon serial session-[a-z-]+ mark-unknown unknown-word-(prefix|suffix) input-file
    n-best-[a-z-]+ labeled-n-best-list include-[a-z-]+ print-[a-z-]+ report-[a-z-]+ output-[a-z-]+
    recover-input-path alignment-output-file sort-word-alignment translation-(all-)?details
    start-translation-id
"""
_OLD_SECTIONS = "ttable-file lmodel-file weight-[tldw]"
_SECTION_VALUES = {
    "input-factors": "0",
    "output-factors": "0",
    "inputtype": "[012]",
    "search-algorithm": "[01]",
    "early-distortion-cost": "0|false",
    "xml-input": "pass-through",
}


class IniLine(NamedTuple):
    number: int
    text: str


class Section(NamedTuple):
    number: int  # the line of its heading
    lines: list[IniLine]


class FeatureLine(NamedTuple):
    line: int
    kind: str
    name: str
    options: dict[str, str]


@dataclass(frozen=True)
class MosesConfig:
    """The sections of a `moses.ini`. Every part knows its line, for the sake of errors."""

    path: Path
    comments: list[str]
    sections: dict[str, Section]

    @staticmethod
    def read(path: StrPath) -> "MosesConfig":
        config, section = MosesConfig(Path(path), [], {}), None
        for number, raw in enumerate(read_lines(path), 1):
            text, _, comment = (part.strip() for part in raw.partition("#"))
            config.comments.append(comment)
            if text.startswith("[") and text.endswith("]"):
                section = config.sections.setdefault(text[1:-1].strip(), Section(number, []))
            elif text and section is None:
                raise config.error("expected a [section] heading; is this a moses.ini?", number)
            elif text and section is not None:
                section.lines.append(IniLine(number, text))
        return config

    def error(self, cause: str, line: int | None = None) -> InputError:
        return InputError(cause, self.path, line)

    def lines(self, section: str) -> list[IniLine]:
        return self.sections[section].lines if section in self.sections else []

    def integer(self, section: str, default: int) -> int:
        lines = self.lines(section)
        if len(lines) > 1:
            raise self.error(f"[{section}] takes one value", lines[1].number)
        return self.to_integer(lines[0].text, section, lines[0].number) if lines else default

    def to_integer(self, text: str, name: str, line: int) -> int:
        try:
            return int(text)
        except ValueError:
            raise self.error(f"{name} must be a whole number, not '{text}'", line) from None

    def is_on(self, section: str) -> bool:
        """A switch is on if its section is there and does not say otherwise."""
        values = {line.text.lower() for line in self.lines(section)}
        return section in self.sections and not values & {"0", "false", "no"}

    def features(self) -> list[FeatureLine]:
        """A feature without `name=` is numbered within its kind, as in Moses."""
        features: dict[str, FeatureLine] = {}
        unnamed: Counter[str] = Counter()
        for number, text in self.lines("feature"):
            kind, *words = text.split()
            if stray := [word for word in words if "=" not in word]:
                raise self.error(f"expected key=value, not '{stray[0]}'", number)
            options = dict(word.split("=", 1) for word in words)
            name = options.pop("name", None)
            if name is None:
                name = f"{kind}{unnamed[kind]}"
                unnamed[kind] += 1
            if name in features:
                raise self.error(f"two features are called {name}", number)
            features[name] = FeatureLine(number, kind, name, options)
        return list(features.values())

    def weights(self, features: list[FeatureLine]) -> tuple[Weights, dict[str, int]]:
        """The weights by feature name, and the line of each."""
        weights, lines = {}, {}
        for number, text in self.lines("weight"):
            name, _, values = (part.strip() for part in text.partition("="))
            if name not in [feature.name for feature in features]:
                raise self.error(f"there is no feature called {name}", number)
            if name in weights:
                raise self.error(f"{name} already has weights", number)
            try:
                weights[name], lines[name] = [float(value) for value in values.split()], number
                if not all(map(math.isfinite, weights[name])):
                    raise ValueError
            except ValueError:
                raise self.error(f"the weights of {name} must be numbers", number) from None
        return weights, lines


def import_moses(path: StrPath) -> Translator:
    """Paths in the configuration are relative to its folder."""
    config = MosesConfig.read(path)
    _check_sections(config)
    features = config.features()
    for feature in features:
        _check_feature(config, feature, features)
    table_features = [feature for feature in features if feature.kind in _TABLES]
    lm_features = [feature for feature in features if feature.kind in _LANGUAGE_MODELS]
    if not table_features or not lm_features:
        raise config.error("[feature] must list a phrase table and a language model")
    _check_mapping(config, len(table_features))
    weights, search = _read_weights(config, features), _read_search(config)
    limits = {table.name: _read_table_limit(config, table) for table in table_features}
    files = {f.name: _find_file(config, f) for f in features if _needs_file(f)}
    reordering = next((files[f.name] for f in features if f.kind == "LexicalReordering"), None)

    tables = {
        table.name: read_moses_table(files[table.name], reordering, len(weights[table.name]))
        for table in table_features
    }
    language_models = {lm.name: _load_lm(config, lm, files[lm.name]) for lm in lm_features}
    if ESCAPED_MARK in config.comments:
        tables = {name: table.respelled(unescape) for name, table in tables.items()}
        language_models = {
            name: lm.respelled(unescape(lm.vocabulary)) for name, lm in language_models.items()
        }
    parts = [
        *(BUILT_IN[kind]() for kind, name in _BUILT_IN.items() if name in weights),
        *(LanguageModel(lm, name) for name, lm in language_models.items()),
        *(TranslationModel(table, name) for name, table in tables.items()),
    ]
    return Translator(parts, weights, search, table_limits=limits)


def _check_sections(config: MosesConfig) -> None:
    def among(patterns: str, name: str) -> bool:
        return any(re.fullmatch(pattern, name) for pattern in patterns.split())

    if old := next((name for name in config.sections if among(_OLD_SECTIONS, name)), None):
        raise config.error(
            f"[{old}] belongs to Moses' old format; convert the file with Moses' "
            "scripts/training/convert-moses-ini-to-v2.perl",
            config.sections[old].number,
        )
    for name, section in config.sections.items():
        if name in _SECTION_VALUES:
            values = [line.text for line in section.lines] or ["true"]
            if not re.fullmatch(_SECTION_VALUES[name], " ".join(values)):
                raise config.error(f"[{name}] {' '.join(values)} is not supported", section.number)
        elif among(_NOTED_SECTIONS, name):
            logger.warning("Passing over [%s], which changes no score.", name)
        elif not among(_READ_SECTIONS + _SILENT_SECTIONS, name):
            raise config.error(f"the section [{name}] is not supported", section.number)


def _check_feature(config: MosesConfig, feature: FeatureLine, features: list[FeatureLine]) -> None:
    kind = feature.kind
    if kind not in {*_TABLES, *_LANGUAGE_MODELS, *_BUILT_IN}:
        is_table = kind.startswith("PhraseDictionary") or kind == "ProbingPT"
        remedy = "; list the text table as PhraseDictionaryMemory" if is_table else ""
        raise config.error(f"the feature {kind} is not supported{remedy}", feature.line)
    if kind in _BUILT_IN and feature != next(other for other in features if other.kind == kind):
        raise config.error(f"a second {kind} feature is not supported", feature.line)
    if kind not in _BUILT_IN and feature.name in _BUILT_IN.values():
        raise config.error(f"the name {feature.name} is reserved", feature.line)
    for key, value in feature.options.items():
        allowed = (values for keys, values in _OPTIONS.items() if re.fullmatch(keys, key))
        if not any(re.fullmatch(values, value) for values in allowed):
            raise config.error(f"{key}={value} of {kind} is not supported", feature.line)


def _check_mapping(config: MosesConfig, table_count: int) -> None:
    """Each table must be a decoding path of its own: "either" mode."""
    paths, tables = set(), set()
    for number, text in config.lines("mapping"):
        step = re.fullmatch(r"(?:(\d+)\s+)?T\s+(\d+)", text)
        if not step or (step[1] or "0") in paths:
            cause = f"the step '{text}' is not supported; give each table a path of its own"
            raise config.error(cause, number)
        paths.add(step[1] or "0")
        tables.add(int(step[2]))
    if "mapping" in config.sections and tables != set(range(table_count)):
        cause = f"[mapping] must use each of the {table_count} phrase tables"
        raise config.error(cause, config.sections["mapping"].number)


def _read_weights(config: MosesConfig, features: list[FeatureLine]) -> Weights:
    """Built-in features take their usual names; tables and language models keep theirs."""
    given, lines = config.weights(features)
    weights = {UNKNOWN_WORD_PENALTY: [0.0]}
    for feature in features:
        values = given.get(feature.name, [1.0] if feature.kind == "UnknownWordPenalty" else [])
        if not values:
            raise config.error(f"{feature.name} has no weights in [weight]", feature.line)
        count = 6 if feature.kind == "LexicalReordering" else 1
        if feature.kind in _TABLES:
            declared = feature.options.get("num-features", str(len(values)))
            count = config.to_integer(declared, "num-features", feature.line)
        if len(values) != count:
            cause = f"{feature.name} has {count} scores but {len(values)} weights"
            raise config.error(cause, lines[feature.name])
        weights[_BUILT_IN.get(feature.kind, feature.name)] = values
    return weights


def _read_search(config: MosesConfig) -> SearchSettings:
    limit = config.integer("distortion-limit", -1)
    phrase_length = config.integer("max-phrase-length", SearchSettings.max_phrase_length)
    if phrase_length < 1:
        line = config.sections["max-phrase-length"].number
        raise config.error("max-phrase-length must be at least 1", line)
    return SearchSettings(
        distortion_limit=None if limit < 0 else limit,
        max_phrase_length=phrase_length,
        drop_unknown=config.is_on("drop-unknown"),
    )


def _read_table_limit(config: MosesConfig, table: FeatureLine) -> int | None:
    text = table.options.get("table-limit", str(DEFAULT_TABLE_LIMIT))
    limit = config.to_integer(text, "table-limit", table.line)
    return limit if limit > 0 else None


def _load_lm(config: MosesConfig, feature: FeatureLine, path: Path) -> NGramModel:
    """SRILM and IRSTLM read no n-grams above `order=`. KenLM ignores that option."""
    model = NGramModel.load(path, "cpu")
    order = config.to_integer(feature.options.get("order", "0"), "order", feature.line)
    if feature.kind == "KENLM" or not 0 < order < model.order:
        return model
    table = model.table()
    *lower, top = table.orders[:order]
    top = top._replace(backoffs=top.backoffs.new_zeros(len(top.backoffs)))
    return NGramModel.from_table(replace(table, orders=[*lower, top]))


def _needs_file(feature: FeatureLine) -> bool:
    return feature.kind not in _BUILT_IN or feature.kind == "LexicalReordering"


def _find_file(config: MosesConfig, feature: FeatureLine) -> Path:
    """As in Moses, a path may leave out the `.gz`."""
    if "path" not in feature.options:
        raise config.error(f"{feature.kind} needs path=", feature.line)
    path = config.path.parent / feature.options["path"]
    for candidate in (path, Path(f"{path}.gz")):
        if candidate.is_file():
            return candidate
    raise config.error(f"there is no file {path}", feature.line)
