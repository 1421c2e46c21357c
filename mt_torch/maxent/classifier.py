"""Event files in the format of Zhang Le's toolkit, and the classifier that they train.

A line is a class and its features: `inverted w1=a w2=b`, or with values `yes height:0.3 age:12`.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from os import PathLike
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, nn

from mt_torch.corpus.arguments import TextLike
from mt_torch.corpus.tokenized import as_text
from mt_torch.errors import InputError, StrPath
from mt_torch.jobs.storage import load_tensors, save_tensors
from mt_torch.kernels.devices import CPU, Device, choose_device
from mt_torch.kernels.launch import Array, kernel
from mt_torch.maxent.model import MaxEntModel, Report
from mt_torch.maxent.settings import MaxEntSettings
from mt_torch.maxent.sparse import Events, SparseMatrix, hold_out
from mt_torch.tensors.hashing import ABSENT
from mt_torch.tensors.numbers import parse_floats
from mt_torch.tensors.ragged import Ragged
from mt_torch.tensors.tokens import Tokens
from mt_torch.tensors.vocabulary import Vocabulary

if TYPE_CHECKING:
    from lightning.pytorch import Trainer

FILE_KIND = "MaxEnt classifier"
MAX_CLASSES = 1000
COLON, NEWLINE = b":\n"


@dataclass(frozen=True)
class EventFile:
    """The events of a file's N lines that are not empty."""

    path: StrPath
    line_count: int
    lines: Tensor  # [N] int64, counted from 0
    classes: Vocabulary
    labels: Tensor  # [N] int32
    names: Vocabulary
    features: SparseMatrix

    @staticmethod
    def read(events: TextLike, has_values: bool | None = None) -> "EventFile":
        """By default features have values if all are `name:number`, and a mixture is refused."""
        path = events if isinstance(events, str | PathLike) else "the events"
        text = as_text(events, "the events")
        lines = text.ids.lengths.nonzero().squeeze(1)
        firsts = text.ids.offsets[lines]
        classes, labels = Vocabulary.build(text.vocabulary.tokens, text.ids.values[firsts])
        rows = Ragged.from_slices(text.ids.values, firsts + 1, text.ids.lengths[lines] - 1)
        names, values = text.vocabulary.tokens, None
        if has_values is not False:
            bare, numbers = _split_values(text.vocabulary)
            has_number = ~numbers.isnan()[rows.values]
            if has_values is None and has_number.any() and not has_number.all():
                cause = "only some features end in :NUMBER; say whether those are values or names"
                _refuse(has_number != has_number[0], cause, path, rows, lines)
            if has_values or has_number.any():
                names, values = bare, numbers.float()[rows.values].masked_fill_(~has_number, 1)
                _refuse(values.isinf(), "a feature's value is too large", path, rows, lines)
        vocabulary, ids = Vocabulary.build(names, rows.values)
        features = SparseMatrix(rows.with_values(ids), len(vocabulary), values)
        return EventFile(path, len(text), lines, classes, labels, vocabulary, features)


class Classifier(nn.Module):
    """A MaxEnt model whose classes and features have names."""

    def __init__(self, names: Vocabulary, maxent: MaxEntModel, has_values: bool) -> None:
        super().__init__()
        self.names, self.maxent, self.has_values = names, maxent, has_values
        self.held_out: dict[str, Report] = {}  # Filled by `fit`.

    @staticmethod
    def fit(
        events: TextLike,
        *,
        values: bool | None = None,
        trainer: "Trainer | None" = None,
        device: Device = "auto",
        **settings: Any,
    ) -> "Classifier":
        """Train on a file of events, or its lines. `settings` are those of `MaxEntSettings`.

        `values` says whether features end in `:number`, and is needed only if some do not.
        """
        from mt_torch.maxent.module import train_maxent

        training, device = MaxEntSettings.of(**settings), choose_device(device)
        file = EventFile.read(events, values)
        if not 2 <= len(file.classes) <= MAX_CLASSES:
            cause = f"has {len(file.classes)} classes, but 2 to {MAX_CLASSES} are needed"
            raise InputError(f"{cause}; each line starts with its class", file.path)
        labelled = _label(file, file.features, Vocabulary.from_words(sorted(file.classes.words)))
        is_held_out = hold_out(torch.arange(len(file.lines), device=CPU), training.held_out)
        labelled, held_out, kept = labelled.split(is_held_out, training.cutoff)
        maxent = train_maxent(labelled, training, device, held_out, trainer)
        model = Classifier(file.names.select(kept), maxent, file.features.values is not None)
        model.held_out = model._report(held_out) if len(held_out) else {}
        return model.to(device) if training.processes == 1 else model

    @staticmethod
    def load(path: StrPath, device: Device = "auto") -> "Classifier":
        """Open a file from `save` or from `maxent train --events`."""
        state, settings = load_tensors(path, FILE_KIND)
        maxent = MaxEntModel.from_state(settings["classes"], state, "maxent.")
        model = Classifier(Vocabulary(state["names"]), maxent, settings["has_values"])
        return model.to(choose_device(device))

    def save(self, path: StrPath, overwrite: bool = True) -> None:
        """Write one file. It replaces only a model of its own kind."""
        settings = {"classes": self.maxent.classes, "has_values": self.has_values}
        save_tensors(path, FILE_KIND, self.state_dict(), settings, overwrite)

    def weight_lines(self) -> Iterator[str]:
        """All weights as text: feature, class and weight between tabs."""
        return self.maxent.weight_lines(self.names.words)

    def events(self, lines: TextLike) -> Events:
        """Labelled lines under this model's features, for `loss`."""
        file = EventFile.read(lines, self.has_values)
        if len(file.lines) == 0:
            raise InputError("has no events", file.path)
        return _label(file, self._features(file), Vocabulary.from_words(self.maxent.classes))

    def forward(self, events: Events) -> Tensor:
        """The natural log of each class's probability: [N, C]."""
        return self.maxent(events.features)

    def loss(self, events: Events) -> Tensor:
        """The mean log-loss, which is differentiable."""
        return self.maxent.loss(events)

    def evaluate(self, lines: TextLike) -> dict[str, Report]:
        return self._report(self.events(lines))

    @torch.no_grad()
    def predict(self, lines: TextLike) -> list[dict[str, float]]:
        """For each line, whatever its first word, each class's probability from the best down."""
        file = EventFile.read(lines, self.has_values)
        probabilities = self.maxent(self._features(file)).exp()
        best, order = (part.tolist() for part in probabilities.sort(descending=True, stable=True))
        rows: list[dict[str, float]] = [{} for _ in range(file.line_count)]
        for line, labels, values in zip(file.lines.tolist(), order, best, strict=True):
            rows[line] = {self.maxent.classes[i]: p for i, p in zip(labels, values, strict=True)}
        return rows

    def _features(self, file: EventFile) -> SparseMatrix:
        return file.features.renumber(file.names.ids_in(self.names), len(self.names))

    def _report(self, events: Events) -> dict[str, Report]:
        return {"events": self.maxent.report(events, lambda ids: self.names.select(ids).words)}

    def _save_to_state_dict(self, state: dict[str, Any], prefix: str, *_: Any) -> None:
        state[f"{prefix}names"] = self.names.spellings

    def _load_from_state_dict(self, state: dict[str, Any], prefix: str, *others: Any) -> None:
        self.names = Vocabulary(state.pop(f"{prefix}names", self.names.spellings).cpu())
        super()._load_from_state_dict(state, prefix, *others)


def _label(file: EventFile, features: SparseMatrix, classes: Vocabulary) -> Events:
    labels = file.classes.ids_in(classes)[file.labels].long()
    if (is_unknown := labels == ABSENT).any():
        name = file.classes.words[file.labels[is_unknown][0]]
        line = int(file.lines[is_unknown][0]) + 1
        raise InputError(f"the class '{name}' did not occur in training", file.path, line)
    return Events(features, labels, torch.ones(len(labels), device=CPU), tuple(classes.words))


def _refuse(is_wrong: Tensor, cause: str, path: StrPath, rows: Ragged, lines: Tensor) -> None:
    if is_wrong.any():
        raise InputError(cause, path, int(lines[rows.row_ids()[is_wrong][0]]) + 1)


def _split_values(words: Vocabulary) -> tuple[Tokens, Tensor]:
    """Each word without its `:number`, and that float64 number or NaN: [V]."""
    tokens = words.tokens
    cuts = torch.empty_like(tokens.ends)
    _find_last_colons(len(cuts), tokens, cuts)
    everything = torch.arange(len(cuts), device=CPU)
    numbers = parse_floats(tokens._replace(starts=(cuts + 1).minimum(tokens.ends)), everything)
    ends = torch.where(numbers.isnan(), tokens.ends, cuts)
    names = Ragged.from_slices(tokens.text, tokens.starts, ends - tokens.starts + 1)
    names.values[names.offsets[1:] - 1] = NEWLINE
    return Tokens.split(names.values), numbers


@kernel(grain=8192)
def _find_last_colons(word: int, tokens: Tokens, cuts: Array) -> None:
    cuts[word] = tokens.ends[word]
    for position in range(tokens.starts[word] + 1, tokens.ends[word]):
        if tokens.text[position] == COLON:
            cuts[word] = position
