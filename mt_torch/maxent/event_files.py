"""Event files in the format of Zhang Le's toolkit, and the classifier that they train.

A line is a class and its features: `inverted w1=a w2=b`, or with values `yes height:0.3 age:12`.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from mt_torch.corpus.tokenized import read_text
from mt_torch.errors import InputError, StrPath
from mt_torch.jobs.storage import load_tensors, save_tensors
from mt_torch.kernels.devices import CPU, Device, choose_device
from mt_torch.kernels.launch import Array, kernel
from mt_torch.maxent.events import Events, hold_out
from mt_torch.maxent.model import MaxEntModel
from mt_torch.maxent.report import Report, evaluate
from mt_torch.maxent.settings import TrainingSettings
from mt_torch.maxent.sparse import SparseMatrix
from mt_torch.tensors.hashing import ABSENT
from mt_torch.tensors.numbers import parse_floats
from mt_torch.tensors.ragged import Ragged
from mt_torch.tensors.tokens import Tokens
from mt_torch.tensors.vocabulary import Vocabulary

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
    def read(path: StrPath, has_values: bool | None = None) -> "EventFile":
        """By default features have values if all are `name:number`, and a mixture is refused."""
        text = read_text(path)
        lines = text.ids.lengths.nonzero().squeeze(1)
        firsts = text.ids.offsets[lines]
        classes, labels = Vocabulary.build(text.vocabulary.tokens, text.ids.values[firsts])
        rows = Ragged.from_slices(text.ids.values, firsts + 1, text.ids.lengths[lines] - 1)
        names, values = text.vocabulary.tokens, None
        if has_values is not False:
            bare, numbers = _split_values(text.vocabulary)
            has_number = ~numbers.isnan()[rows.values]
            if has_values is None and has_number.any() and not has_number.all():
                cause = "only some features end in :NUMBER; say --values, or --no-values for names"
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
        file: EventFile, accelerator: Device = "auto", training: TrainingSettings | None = None
    ) -> "Classifier":
        from mt_torch.maxent.training import train_maxent

        training, device = training or TrainingSettings(), choose_device(accelerator)
        if not 2 <= len(file.classes) <= MAX_CLASSES:
            cause = f"has {len(file.classes)} classes, but 2 to {MAX_CLASSES} are needed"
            raise InputError(f"{cause}; each line starts with its class", file.path)
        classes = Vocabulary.from_words(sorted(file.classes.words))
        is_held_out = hold_out(torch.arange(len(file.lines), device=CPU), training.held_out)
        events = _label(file, file.features, classes)
        events, held_out, kept = events.split(is_held_out, training.cutoff)
        maxent = train_maxent(events, training, device, held_out)
        model = Classifier(file.names.select(kept), maxent, file.features.values is not None)
        model.held_out = model._report(held_out) if len(held_out) else {}
        return model

    @staticmethod
    def load(path: StrPath, device: Device = "cpu") -> "Classifier":
        state, settings = load_tensors(path, FILE_KIND)
        maxent = MaxEntModel.from_state(settings["classes"], state, "maxent.")
        model = Classifier(Vocabulary(state["names"]), maxent, settings["has_values"])
        return model.to(choose_device(device))

    def save(self, path: StrPath) -> None:
        settings = {"classes": self.maxent.classes, "has_values": self.has_values}
        save_tensors(path, FILE_KIND, self.state_dict() | {"names": self.names.spellings}, settings)

    def weight_lines(self) -> Iterator[str]:
        return self.maxent.weight_lines(self.names.words)

    def forward(self, file: EventFile) -> Tensor:
        """Each class's probability, whatever class the lines start with: [N, C]."""
        return self.maxent(self._features(file).to(self.maxent.bias.device)).exp()

    def evaluate(self, file: EventFile) -> dict[str, Report]:
        if len(file.lines) == 0:
            raise InputError("has no events", file.path)
        events = _label(file, self._features(file), Vocabulary.from_words(self.maxent.classes))
        return self._report(events.to(self.maxent.bias.device))

    def _features(self, file: EventFile) -> SparseMatrix:
        return file.features.renumber(file.names.ids_in(self.names), len(self.names))

    def _report(self, events: Events) -> dict[str, Report]:
        words = self.names.words
        return {"events": evaluate(self.maxent, events, lambda ids: [words[i] for i in ids])}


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
