"""A quick test that passes every phrase of a text, and few others."""

import torch
from torch import Tensor

from mt_torch.kernels.devices import CPU
from mt_torch.tensors.hashing import ABSENT, HashIndex
from mt_torch.tensors.ragged import Ragged, offsets_of
from mt_torch.tensors.text import Text

_SPREAD = 0x2545F4914F6CDD1D


class Sieve:
    """A phrase passes if its first word, and each pair of neighbours in it, occur in the text."""

    def __init__(self, text: Text) -> None:
        ids, words = text.ids.to(CPU), text.vocabulary.tokens.hashes
        pairs = _keys(ids.with_values(words[ids.values]))
        self._index = HashIndex.build(torch.cat([words, pairs]).unique())

    def __call__(self, phrases: Ragged) -> Tensor:
        """Bool [R], for rows of the hashes of words."""
        is_missing = self._index.find(_keys(phrases)) == ABSENT
        return offsets_of(is_missing)[phrases.offsets].diff() == 0


def _keys(rows: Ragged) -> Tensor:
    """A hash of each word together with the one before it in its row."""
    return rows.values + _SPREAD * rows.values.roll(1).where(rows.positions() > 0, 0)
