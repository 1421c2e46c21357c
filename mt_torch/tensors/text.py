"""Tokenized sentences as ids, together with the vocabulary that spells them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from mt_torch.kernels.devices import Device
from mt_torch.tensors.hashing import ABSENT
from mt_torch.tensors.ragged import Ragged
from mt_torch.tensors.tokens import Tokens, byte_tensor, join_lines
from mt_torch.tensors.vocabulary import Vocabulary


@dataclass(frozen=True)
class Text:
    """One row of int32 word ids per sentence."""

    vocabulary: Vocabulary
    ids: Ragged

    @staticmethod
    def from_bytes(data: bytes) -> "Text":
        """Encode UTF-8 lines that each end with a newline."""
        tokens = Tokens.split(byte_tensor(data))
        vocabulary, ids = Vocabulary.build(tokens)
        return Text(vocabulary, Ragged(ids, tokens.offsets))

    @staticmethod
    def from_lines(lines: Iterable[str]) -> "Text":
        return Text.from_bytes(join_lines(lines))

    @staticmethod
    def concatenate(parts: Sequence["Text"]) -> "Text":
        """The sentences of all parts, under one vocabulary."""
        if len(parts) <= 1:
            return parts[0] if parts else Text.from_lines([])
        vocabulary, renumberings = Vocabulary.union([part.vocabulary for part in parts])
        rows = [part._renumber(ids) for part, ids in zip(parts, renumberings, strict=True)]
        return Text(vocabulary, Ragged.concatenate(rows))

    def __len__(self) -> int:
        return self.ids.row_count

    @property
    def device(self) -> torch.device:
        return self.ids.device

    def to(self, device: Device) -> "Text":
        return Text(self.vocabulary, self.ids.to(device))

    def select(self, sentences: Tensor) -> "Text":
        return Text(self.vocabulary, self.ids.select(sentences))

    def slice(self, first: int, stop: int) -> "Text":
        """Consecutive sentences, sharing this text's memory."""
        return Text(self.vocabulary, self.ids.slice(first, stop))

    def ids_in(self, vocabulary: Vocabulary, missing: int = ABSENT) -> Ragged:
        """The same sentences under another vocabulary's ids."""
        return self._renumber(self.vocabulary.ids_in(vocabulary, missing))

    def lines(self) -> list[str]:
        return self.vocabulary.decode(self.ids)

    def _renumber(self, new_ids: Tensor) -> Ragged:
        return self.ids.with_values(new_ids.to(self.device).index_select(0, self.ids.values))


def count_leading(holds: Tensor) -> int:
    """How many of the bools [N] are true before the first false one."""
    return int(holds.cumprod(0).sum())


def count_equal_lines(ours: Ragged, theirs: Ragged) -> int:
    """How many rows of ids two texts share before they differ or one ends."""
    rows = min(ours.row_count, theirs.row_count)
    rows = count_leading(ours.lengths[:rows] == theirs.lengths[:rows])
    stop = int(ours.offsets[rows])
    words = count_leading(ours.values[:stop] == theirs.values[:stop])
    return min(rows, int(torch.searchsorted(ours.offsets, words, right=True)) - 1)
