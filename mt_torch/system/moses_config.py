"""Parses `moses.ini` into sections, features and weights, each of which knows its line."""

import math
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from mt_torch.corpus.lines import read_lines
from mt_torch.errors import InputError, StrPath
from mt_torch.nbest.features import Weights


class Line(NamedTuple):
    number: int
    text: str


class Section(NamedTuple):
    number: int  # the line of its heading
    lines: list[Line]


class Feature(NamedTuple):
    line: int
    kind: str
    name: str
    options: dict[str, str]


@dataclass(frozen=True)
class MosesConfig:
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
                section.lines.append(Line(number, text))
        return config

    def error(self, cause: str, line: int | None = None) -> InputError:
        return InputError(cause, self.path, line)

    def lines(self, section: str) -> list[Line]:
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

    def features(self) -> list[Feature]:
        """A feature without `name=` is numbered within its kind, as in Moses."""
        features: dict[str, Feature] = {}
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
            features[name] = Feature(number, kind, name, options)
        return list(features.values())

    def weights(self, features: list[Feature]) -> tuple[Weights, dict[str, int]]:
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
