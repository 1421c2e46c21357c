"""Words to ids and back. A vocabulary is bytes and stays on the CPU; ids go anywhere."""

from collections.abc import Iterable, Sequence
from functools import cached_property

import torch
from torch import Tensor

from mt_torch.errors import InputError
from mt_torch.kernels.devices import CPU
from mt_torch.kernels.launch import kernel
from mt_torch.tensors.hashing import ABSENT, HashIndex
from mt_torch.tensors.ragged import Ragged, offsets_of
from mt_torch.tensors.sorting import group_keys
from mt_torch.tensors.tokens import NEWLINE, SPACE, Tokens, byte_tensor, join_lines

_FIRST_BLOCK = 1 << 13


class Vocabulary:
    """Distinct words, numbered from 0."""

    def __init__(self, spellings: Tensor) -> None:
        """`spellings` is uint8: the words in UTF-8, each followed by a newline."""
        self.spellings = spellings
        self._indices: dict[torch.device, HashIndex] = {}

    @staticmethod
    def from_words(words: Sequence[str]) -> "Vocabulary":
        """Number distinct words in the given order."""
        if any(not word or " " in word or "\t" in word or "\n" in word for word in words):
            raise InputError("a word cannot be empty or hold a space, a tab or a line break")
        return Vocabulary(byte_tensor("".join(word + "\n" for word in words).encode()))

    @staticmethod
    def build(tokens: Tokens, among: Tensor | None = None) -> tuple["Vocabulary", Tensor]:
        """Number words by first occurrence: the vocabulary, and each token's int32 id.

        `among` [K] restricts this to the tokens at those positions.
        """
        hashes = tokens.hashes if among is None else tokens.hashes[among]
        firsts, ids = number_by_first_occurrence(hashes)
        firsts = firsts if among is None else among[firsts]
        starts = tokens.starts[firsts]
        spelled = Ragged.from_slices(tokens.text, starts, tokens.ends[firsts] - starts + 1)
        spelled.values[spelled.offsets[1:] - 1] = NEWLINE
        return Vocabulary(spelled.values), ids

    @staticmethod
    def union(parts: Sequence["Vocabulary"]) -> tuple["Vocabulary", list[Tensor]]:
        """All words, and for each part their new int32 ids. The first part keeps its ids."""
        merged, ids = Vocabulary.build(Tokens.split(torch.cat([part.spellings for part in parts])))
        return merged, list(ids.split([len(part) for part in parts]))

    def __len__(self) -> int:
        return len(self.tokens.hashes)

    @cached_property
    def tokens(self) -> Tokens:
        return Tokens.split(self.spellings)

    @cached_property
    def hash_index(self) -> HashIndex:
        """Finds a word's id from its hash."""
        return HashIndex.build(self.tokens.hashes)

    def index_on(self, device: torch.device) -> HashIndex:
        """The same index, for text that is split on that device."""
        if device not in self._indices:
            self._indices[device] = self.hash_index._replace(slots=self.hash_index.slots.to(device))
        return self._indices[device]

    @cached_property
    def words(self) -> list[str]:
        return self.spellings.numpy().tobytes().decode().split("\n")[:-1]

    def find(self, words: Iterable[str]) -> Tensor:
        """The int32 id of each word, or ABSENT."""
        return self.hash_index.find(Tokens.split(byte_tensor(join_lines(words))).hashes)

    def ids_in(self, other: "Vocabulary", missing: int = ABSENT) -> Tensor:
        """The int32 id in `other` of each word of this vocabulary: [V]."""
        return other.hash_index.find(self.tokens.hashes, missing)

    def select(self, ids: Tensor) -> "Vocabulary":
        """The vocabulary of just these distinct ids, renumbered in the given order."""
        return Vocabulary(self._spelled.select(ids.cpu()).values)

    def spell(self, rows: Ragged) -> Ragged:
        """Rows of ids to rows of UTF-8 bytes: words between spaces, then a newline."""
        rows = Ragged(rows.values.int().cpu(), rows.offsets.cpu())
        sizes = offsets_of(self._spelled.lengths[rows.values])[rows.offsets].diff()
        offsets = offsets_of(sizes.clamp_(min=1))
        lines = Ragged(torch.empty(int(offsets[-1]), dtype=torch.uint8, device=CPU), offsets)
        _spell_rows(rows.row_count, self._spelled, rows, lines)
        return lines

    def decode(self, rows: Ragged) -> list[str]:
        """Rows of ids to strings."""
        return self.spell(rows).values.numpy().tobytes().decode().split("\n")[:-1]

    @cached_property
    def _spelled(self) -> Ragged:
        return Ragged(self.spellings, offsets_of(self.tokens.ends - self.tokens.starts + 1))


def number_by_first_occurrence(keys: Tensor) -> tuple[Tensor, Tensor]:
    """Where each distinct int64 key [N] first occurs (ascending), and each key's int32 number.

    Blocks of growing size are looked up among the keys seen so far, so only new ones are sorted.
    """
    firsts = keys.new_empty(0)
    numbers = torch.empty(len(keys), dtype=torch.int32, device=keys.device)
    start = 0
    while start < len(keys):
        stop = max(_FIRST_BLOCK, 5 * start)
        numbers[start:stop] = HashIndex.build(keys[firsts]).find(keys[start:stop])
        unseen = (numbers[start:stop] == ABSENT).nonzero().squeeze(1) + start
        new = unseen[group_keys(keys[unseen]).first].sort().values
        numbers[unseen] = HashIndex.build(keys[new]).find(keys[unseen]) + len(firsts)
        firsts, start = torch.cat([firsts, new]), stop
    return firsts, numbers


@kernel(grain=1024)
def _spell_rows(row: int, spelled: Ragged, rows: Ragged, lines: Ragged) -> None:
    cursor = lines.offsets[row]
    for position in range(rows.offsets[row], rows.offsets[row + 1]):
        word = rows.values[position]
        for byte in range(spelled.offsets[word], spelled.offsets[word + 1]):
            lines.values[cursor] = spelled.values[byte]
            cursor += 1
        lines.values[cursor - 1] = SPACE
    lines.values[lines.offsets[row + 1] - 1] = NEWLINE
