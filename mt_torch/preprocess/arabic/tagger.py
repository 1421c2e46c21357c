"""AMIRA's method (Diab 2009): a classifier tags each gap between the letters of a word."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate

import torch
from torch import Tensor
from torch.nn import functional

from mt_torch.kernels.devices import CPU, Device
from mt_torch.maxent.keyed import KeyedExamples, KeyedModel
from mt_torch.maxent.settings import TrainingSettings
from mt_torch.preprocess.arabic.clitics import ARTICLE, Split, possible_splits
from mt_torch.preprocess.arabic.treebank import Cuts, cuts_of
from mt_torch.tensors.ragged import Ragged

CLASSES = ("inside", "prefix", "pronoun", "feminine")  # the last: a pronoun, after ة written as ت
_INSIDE, _PREFIX, _PRONOUN, _FEMININE = range(len(CLASSES))
_REACH = 9  # letters on either side of a gap
_LETTER_BITS = 6
_FIRST_LETTER = ord("ء")
# A feature is the letters from one distance to another. Stored keys depend on this order.
_WINDOWS = (
    *((start, stop) for start in range(-4, 4) for stop in range(start + 1, min(start + 6, 5))),
    (-_REACH, 0),
    (0, _REACH),
    (-1, _REACH - 1),
    (1 - _REACH, 1),
)
_TRAINING = TrainingSettings(variance=10.0, tolerance=1e-3)
_SHORTEST_DEFINITE_STEM = 2


@dataclass(frozen=True)
class CliticTagger:
    """Of the readings that the grammar allows, it takes the one with the likeliest tags."""

    model: KeyedModel

    @staticmethod
    def fit(examples: Mapping[Cuts, int], device: Device = "cpu") -> "CliticTagger":
        """`examples` counts the words of a treebank."""
        tags = Ragged.from_lists([_tags(cuts) for cuts in examples], torch.int64, device)
        counts = torch.tensor(list(examples.values()), dtype=torch.float32, device=device)
        features = _features([cuts.word for cuts in examples], device)
        gaps = KeyedExamples(features, tags.values, counts[tags.row_ids()], CLASSES)
        none_held_out = torch.zeros_like(tags.values, dtype=torch.bool)
        model, _ = KeyedModel.fit(gaps, none_held_out, _TRAINING, device)
        return CliticTagger(model.to(CPU))

    def split(self, words: Sequence[str]) -> list[Split]:
        if not words:
            return []
        scores = self.model(_features(words, CPU)).tolist()
        firsts = accumulate((len(word) - 1 for word in words), initial=0)
        return [
            _best_split(word, scores[first : first + len(word) - 1])
            for word, first in zip(words, firsts, strict=False)
        ]

    def state(self) -> dict[str, Tensor]:
        return self.model.state_dict()

    @staticmethod
    def from_state(state: Mapping[str, Tensor]) -> "CliticTagger":
        return CliticTagger(KeyedModel.from_state(CLASSES, state, ""))


def _best_split(word: str, scores: list[list[float]]) -> Split:
    """Treebanks leave the article attached, so it is split off wherever it can be."""

    def rank(split: Split) -> tuple[float, bool]:
        tags = _tags(cuts_of(word, *split))
        is_definite = ARTICLE in split.prefixes and len(split.stem) > _SHORTEST_DEFINITE_STEM
        return sum(map(list.__getitem__, scores, tags)), is_definite

    return max(possible_splits(word), key=rank)


def _tags(cuts: Cuts) -> list[int]:
    gaps = len(cuts.word) - 1
    tags = [_PREFIX if gap < cuts.prefix_letters else _INSIDE for gap in range(gaps)]
    if 0 < cuts.pronoun_letters <= gaps:
        tags[-cuts.pronoun_letters] = _FEMININE if cuts.feminine else _PRONOUN
    return tags


def _features(words: Sequence[str], device: Device) -> Iterator[Tensor]:
    """One int64 key per window and gap [N]. Letters count from 1, and beyond a word lies 0."""
    margin = chr(_FIRST_LETTER - 1) * _REACH
    codes = list(map(ord, margin.join(words)))
    letters = torch.tensor(codes, dtype=torch.int64, device=device) - (_FIRST_LETTER - 1)
    letters = functional.pad(letters, (_REACH, _REACH))
    gaps = ((letters[:-1] > 0) & (letters[1:] > 0)).nonzero().squeeze(1) + 1
    for number, (start, stop) in enumerate(_WINDOWS):
        keys = torch.full_like(gaps, number << _LETTER_BITS * _REACH)
        for place in range(stop - start):
            keys |= letters[gaps + start + place] << _LETTER_BITS * place
        yield keys
