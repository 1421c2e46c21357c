"""Offers punctuation to the decoder as a confusion network, as FBK 2.6 proposes for speech."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from functools import partial

import torch
from torch import Tensor, nn

from mt_torch.corpus.arguments import TextLike, as_lines
from mt_torch.errors import InputError, StrPath
from mt_torch.jobs.storage import load_tensors, save_tensors
from mt_torch.kernels.devices import CPU, Device, choose_device
from mt_torch.lattice.batch import Lattices
from mt_torch.lattice.graphs import EPSILON, Arcs
from mt_torch.lm.classes import cluster_words
from mt_torch.maxent.keyed import KeyedExamples, KeyedModel
from mt_torch.maxent.settings import MaxEntSettings
from mt_torch.preprocess.pipeline import TextPipeline, TextSettings
from mt_torch.preprocess.tokenizer import (
    DEFAULT_TOKENIZER,
    MIN_MARK_PROBABILITY,
    Tokenizer,
    is_mark,
)
from mt_torch.tensors.ragged import offsets_of
from mt_torch.tensors.text import Text
from mt_torch.tensors.vocabulary import Vocabulary

MAX_MARKS = 6  # that a model knows: the most frequent ones

KIND = "punctuation model"
_NOTHING = ""  # the first class
_TRAINING = MaxEntSettings(variance=0.15, cutoff=3, tolerance=3e-3)
_FIELD_BITS = 19  # A key holds its template's number and up to three fields.
_EDGE = 0  # what lies beyond a line, in every view
_CLASS_COUNTS = 128, 32
_CLUSTERING_ITERATIONS = 5
_FAR = 8  # words from an end of the line; all further distances count alike


class GapFeatures(nn.Module):
    """What the model sees of the gap after a word: nearby words, and their classes."""

    views: Tensor  # [1 + V, 3] int64, from 1: each word's own id, its fine and its coarse class

    def __init__(self, words: Vocabulary, views: Tensor) -> None:
        """The first row of `views` stands for all other words."""
        super().__init__()
        self.words = words
        self.register_buffer("views", views)

    @staticmethod
    def fit(spoken: Text) -> "GapFeatures":
        """Words that occur once count as one, which then stands for the unknown ones."""
        counts, order = spoken.ids.values.bincount().sort(descending=True, stable=True)
        words = spoken.vocabulary.select(order[counts > 1][: (1 << _FIELD_BITS) - 2])
        ids = spoken.ids_in(words)
        numbers = Vocabulary.from_words([str(number) for number in range(1 + len(words))])
        text = Text(numbers, ids.with_values(ids.values + 1))
        classes = [cluster_words(text, count, _CLUSTERING_ITERATIONS) for count in _CLASS_COUNTS]
        own = torch.arange(len(numbers), device=spoken.device)
        return GapFeatures(words, torch.stack([own, *classes], 1) + 1)

    def forward(self, spoken: Text) -> Iterator[Tensor]:
        """One int64 key per template and word [W]. Stored keys depend on the templates' order."""
        for number, fields in enumerate(self._templates(spoken)):
            keys = torch.full_like(fields[0], number << 3 * _FIELD_BITS)
            for place, field in enumerate(fields):
                keys |= field << place * _FIELD_BITS
            yield keys

    def _templates(self, spoken: Text) -> Iterator[Sequence[Tensor]]:
        """Distance 0 is the word before the gap, and 1 the word after it."""
        ids = spoken.ids_in(self.words)
        before = ids.positions()
        after = ids.lengths[ids.row_ids()] - before - 1
        places = torch.arange(len(before), device=before.device)

        def look(view: Tensor, distance: int | Tensor) -> Tensor:
            is_inside = (-before <= distance) & (after >= distance)
            return view[(places + distance) * is_inside].where(is_inside, _EDGE)

        word, fine, coarse = (partial(look, view) for view in self.views[ids.values + 1].unbind(1))
        for view, width, starts in (
            (word, 1, range(-1, 4)),
            (word, 2, range(-1, 2)),
            (word, 3, range(-1, 2)),
            (fine, 1, range(2)),
            (fine, 2, range(-1, 3)),
            (coarse, 2, range(1)),
            (coarse, 3, range(-2, 3)),
        ):
            yield from ([view(start + step) for step in range(width)] for start in starts)
        yield from ((word(0), coarse(1)), (coarse(0), word(1)), (word(1), coarse(2), coarse(3)))
        # How a line starts tells a question, and foretells the comma after a first clause.
        is_last = (after == 0).long()
        yield from ((word(-before), is_last), (word(-before), coarse(1)))
        yield from ((view(-before), view(1 - before), is_last) for view in (word, fine))
        yield from ((before.clamp(max=_FAR), other) for other in (after.clamp(max=_FAR), coarse(1)))


class Punctuator(nn.Module):
    """A MaxEnt model of the mark that follows each word, given the words around it."""

    def __init__(self, settings: TextSettings, features: GapFeatures, model: KeyedModel) -> None:
        super().__init__()
        self.settings, self.features, self.model = settings, features, model

    @staticmethod
    def fit(
        lines: TextLike,
        language: str,
        *,
        tokenized: bool = False,
        tokenizer: Tokenizer = DEFAULT_TOKENIZER,
        device: Device = "auto",
    ) -> "Punctuator":
        """Learn from punctuated text whose lines are cut as the input's will be."""
        settings, device = (
            TextSettings(language, tokenized, tokenizer=tokenizer),
            choose_device(device),
        )
        text = Text.from_lines(TextPipeline(settings).encode(as_lines(lines))).to(device)
        is_word = ~_find_marks(text)
        marks, labels = _label_gaps(text, is_word)
        if not marks:
            raise InputError("no punctuation follows any word of the text; give punctuated text")
        spoken = Text(text.vocabulary, text.ids.filter(is_word))
        features = GapFeatures.fit(spoken)
        weights = torch.ones_like(labels, dtype=torch.float32)
        gaps = KeyedExamples(features(spoken), labels, weights, (_NOTHING, *marks))
        model, _ = KeyedModel.fit(gaps, torch.zeros_like(weights).bool(), _TRAINING, device)
        return Punctuator(settings, features, model)

    @staticmethod
    def load(path: StrPath, device: Device = "auto") -> "Punctuator":
        """Open the file that `save` or `mt-torch punctuate train` wrote."""
        tensors, stored = load_tensors(path, KIND)
        model = KeyedModel.from_state((_NOTHING, *stored["marks"]), tensors, "model.")
        features = GapFeatures(Vocabulary(tensors["words"]), tensors["features.views"])
        return Punctuator(TextSettings.from_stored(stored["text"]), features, model).to(
            choose_device(device)
        )

    def save(self, path: StrPath, overwrite: bool = True) -> None:
        """Write one file. It replaces no file but another punctuation model."""
        tensors = self.state_dict() | {"words": self.features.words.spellings}
        settings = {"text": asdict(self.settings), "marks": self.marks}
        save_tensors(path, KIND, tensors, settings, overwrite)

    @property
    def marks(self) -> tuple[str, ...]:
        return self.model.maxent.classes[1:]

    def forward(self, lines: TextLike, min_probability: float = MIN_MARK_PROBABILITY) -> Lattices:
        """One confusion network per line: its tokens, and after a word the likely marks or none.

        Scores are log posteriors. Marks that the line has already stay, and get no rivals.
        """
        if not 0 <= min_probability <= 1:
            raise InputError(f"the least probability is from 0 to 1, not {min_probability}")
        device = self.model.keys.device
        tokens = TextPipeline(replace(self.settings, casing="keep")).encode(as_lines(lines))
        text = Text.from_lines(tokens).to(device)
        lowered = Text.from_lines(TextPipeline(self.settings).apply_casing(tokens)).to(device)
        is_word = ~_find_marks(text)
        spoken = Text(lowered.vocabulary, lowered.ids.filter(is_word))
        scores = torch.zeros((len(is_word), 1 + len(self.marks)), device=device)
        scores[is_word] = self.model(self.features(spoken))
        is_likeliest = scores == scores.amax(1, keepdim=True)
        is_offered = (scores.exp() >= min_probability) | is_likeliest
        is_open = is_word & ~_precedes_mark(text, is_word) & is_offered[:, 1:].any(1)
        return _build_networks(text, self.marks, scores, is_offered & is_open[:, None])


def strip_punctuation(
    lines: TextLike, language: str, tokenizer: Tokenizer = DEFAULT_TOKENIZER
) -> list[str]:
    """Raw text as a recognizer would write it: in lowercase, and with no marks between words."""
    pipeline = TextPipeline(TextSettings(language, tokenizer=tokenizer))
    text = Text.from_lines(pipeline.encode(as_lines(lines)))
    return pipeline.decode(text.vocabulary.decode(text.ids.filter(~_find_marks(text))))


def _find_marks(text: Text) -> Tensor:
    """For each token: bool [N]."""
    flags = list(map(is_mark, text.vocabulary.words))
    return torch.tensor(flags, dtype=torch.bool, device=CPU).to(text.device)[text.ids.values]


def _precedes_mark(text: Text, is_word: Tensor) -> Tensor:
    """Whether the next token of the same line is a mark: bool [N]."""
    return (~is_word & (text.ids.positions() > 0)).roll(-1)


def _label_gaps(text: Text, is_word: Tensor) -> tuple[Sequence[str], Tensor]:
    """The marks that most often follow a word, and each word's class: int64 [W]."""
    is_followed = _precedes_mark(text, is_word)[is_word]
    following = text.ids.values.roll(-1)[is_word].long()
    counts = following[is_followed].bincount(minlength=len(text.vocabulary))
    counts, order = counts.sort(descending=True, stable=True)
    marks = order[counts > 0][:MAX_MARKS]
    classes = torch.zeros_like(order)
    classes[marks] = torch.arange(1, len(marks) + 1, device=text.device)
    return text.vocabulary.select(marks).words, classes[following] * is_followed


def _build_networks(
    text: Text, marks: Sequence[str], scores: Tensor, is_offered: Tensor
) -> Lattices:
    """`scores` and `is_offered` are [tokens, 1 + marks], with no mark first."""
    vocabulary, (_, mark_ids) = Vocabulary.union([text.vocabulary, Vocabulary.from_words(marks)])
    choices = torch.cat([mark_ids.new_full((1,), EPSILON), mark_ids]).to(text.device)
    columns = offsets_of(1 + is_offered.any(1))  # before each token
    nodes = columns[:-1] + text.ids.row_ids()
    node_offsets = offsets_of(columns[text.ids.offsets].diff() + 1)
    tokens, classes = is_offered.nonzero().unbind(1)
    arcs = (
        Arcs(nodes, nodes + 1, text.ids.values, scores.new_zeros(len(nodes))),
        Arcs(nodes[tokens] + 1, nodes[tokens] + 2, choices[classes], scores[tokens, classes]),
    )
    return Lattices.connect(vocabulary, node_offsets, Arcs.concatenate(arcs))
