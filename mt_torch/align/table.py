"""Word translation probabilities, for look-up by the batch or from inside a kernel."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from mt_torch.kernels.launch import Array, device_function, kernel
from mt_torch.tensors.hashing import ABSENT, HashIndex, find_key
from mt_torch.tensors.vocabulary import Vocabulary


def pair_keys(first: Tensor, second: Tensor) -> Tensor:
    """One int64 for each pair of word ids."""
    return (first.long() << 32) | second


class Translations(NamedTuple):
    """What kernels need of a translation table."""

    pairs: HashIndex
    probabilities: Array  # [P] float32


@device_function
def translation_probability(table: Translations, given: int, predicted: int) -> float:
    """t(predicted | given), or 0 if the pair is not in the table or either word is ABSENT."""
    pair = find_key(table.pairs, (given << 32) | predicted)
    return 0.0 if pair == ABSENT else table.probabilities[pair]


class TranslationTable(nn.Module):
    """t(predicted word | given word) for P pairs. A given word may be `null_word`."""

    pair_words: Tensor  # [2, P] int32: given words, predicted words
    probabilities: Tensor  # [P] float32
    slots: Tensor

    def __init__(
        self, given: Vocabulary, predicted: Vocabulary, pair_words: Tensor, probabilities: Tensor
    ) -> None:
        super().__init__()
        self.given, self.predicted = given, predicted
        self.null_word = len(given)
        slots, self.mask = HashIndex.build(pair_keys(*pair_words))
        self.register_buffer("pair_words", pair_words)
        self.register_buffer("probabilities", probabilities)
        self.register_buffer("slots", slots, persistent=False)

    @property
    def translations(self) -> Translations:
        return Translations(HashIndex(self.slots, self.mask), self.probabilities)

    def forward(self, given: Tensor, predicted: Tensor) -> Tensor:
        """The probabilities of ids that broadcast together; 0 for a pair not in the table."""
        given, predicted = torch.broadcast_tensors(given.int(), predicted.int())
        found = self.probabilities.new_empty(given.shape)
        words = (given.contiguous().view(-1), predicted.contiguous().view(-1))
        _look_up(found.numel(), self.translations, *words, found.view(-1))
        return found


@kernel(grain=8192)
def _look_up(lane: int, table: Translations, given: Array, predicted: Array, found: Array) -> None:
    found[lane] = translation_probability(table, given[lane], predicted[lane])
