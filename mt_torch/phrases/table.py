"""A phrase table as flat tensors: a trie over source phrases, and their translations."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import torch
from torch import Tensor, nn

from mt_torch.errors import StrPath
from mt_torch.jobs.storage import load_tensors, save_tensors
from mt_torch.tensors.ragged import Ragged
from mt_torch.tensors.vocabulary import Vocabulary

TRIE_ROOT = 0
WORD_BITS = 32
LOG_FLOOR = -100.0
REORDERING_SCORES = 6
MAX_LINK_POSITION = 255


class PhrasePairs(NamedTuple):
    """What a table holds for each of its P pairs."""

    targets: Ragged  # P rows of int32 word ids
    scores: Tensor  # [P, K] float32 natural logs, at least LOG_FLOOR
    # [P, 6] float32 natural logs: backward, then forward, monotone, swap and discontinuous.
    # A pair without an entry has zeros. A table without the model has shape [P, 0].
    reordering: Tensor
    links: Ragged  # P rows of uint8 [n, 2]: source and target position within the pair

    @staticmethod
    def from_buffers(buffers: Mapping[str, Tensor]) -> "PhrasePairs":
        targets = Ragged(buffers["target_words"], buffers["target_offsets"])
        links = Ragged(buffers["link_points"], buffers["link_offsets"])
        return PhrasePairs(targets, buffers["scores"], buffers["reordering"], links)

    def buffers(self) -> dict[str, Tensor]:
        """The tensors, under the names that they have in a table."""
        return {
            "target_words": self.targets.values,
            "target_offsets": self.targets.offsets,
            "scores": self.scores,
            "reordering": self.reordering,
            "link_points": self.links.values,
            "link_offsets": self.links.offsets,
        }


class PhraseTable(nn.Module):
    """Pairs are grouped by the trie node of their source phrase.

    Nodes are numbered breadth first, and among siblings by word. The key of node n + 1,
    `parent << WORD_BITS | word`, is `trie_keys[n]`, so the keys ascend.
    """

    trie_keys: Tensor  # [nodes - 1] int64
    pair_offsets: Tensor  # [nodes + 1] int64: the first pair of each node
    target_words: Tensor
    target_offsets: Tensor
    scores: Tensor
    reordering: Tensor
    link_points: Tensor
    link_offsets: Tensor

    def __init__(
        self,
        source_vocabulary: Vocabulary,
        target_vocabulary: Vocabulary,
        trie_keys: Tensor,
        pair_offsets: Tensor,
        pairs: PhrasePairs,
    ) -> None:
        super().__init__()
        self.source_vocabulary = source_vocabulary
        self.target_vocabulary = target_vocabulary
        self.register_buffer("trie_keys", trie_keys)
        self.register_buffer("pair_offsets", pair_offsets)
        for name, tensor in pairs.buffers().items():
            self.register_buffer(name, tensor)

    def __len__(self) -> int:
        return len(self.scores)

    @property
    def pairs(self) -> PhrasePairs:
        targets = Ragged(self.target_words, self.target_offsets)
        links = Ragged(self.link_points, self.link_offsets)
        return PhrasePairs(targets, self.scores, self.reordering, links)

    def follow(self, nodes: Tensor, words: Tensor) -> Tensor:
        """Follow words [K] (-1 if unknown) from trie nodes [K]: int64 nodes, or -1 for none."""
        if len(self.trie_keys) == 0:
            return torch.full_like(nodes, -1)
        keys = nodes << WORD_BITS | words.long()
        places = torch.searchsorted(self.trie_keys, keys).clamp_(max=len(self.trie_keys) - 1)
        return torch.where(self.trie_keys[places] == keys, places + 1, -1)

    def translation_counts(self, words: Tensor) -> Tensor:
        """How many translations each source word [K] (-1 if unknown) has on its own: int64 [K]."""
        nodes = self.follow(torch.full_like(words, TRIE_ROOT, dtype=torch.int64), words)
        return (self.pair_offsets[nodes + 1] - self.pair_offsets[nodes]) * (nodes >= 0)

    def respelled(self, respell: Callable[[Vocabulary], Vocabulary]) -> "PhraseTable":
        """The same table, sharing its memory, with both vocabularies spelled anew."""
        source, target = respell(self.source_vocabulary), respell(self.target_vocabulary)
        return PhraseTable(source, target, self.trie_keys, self.pair_offsets, self.pairs)

    def save(self, path: StrPath) -> None:
        vocabularies = {
            "source_vocabulary": self.source_vocabulary.spellings,
            "target_vocabulary": self.target_vocabulary.spellings,
        }
        save_tensors(path, "phrase table", self.state_dict() | vocabularies, {})

    @staticmethod
    def load(path: StrPath) -> "PhraseTable":
        stored, _ = load_tensors(path, "phrase table")
        pairs = PhrasePairs.from_buffers(stored)
        source, target = (Vocabulary(stored[f"{side}_vocabulary"]) for side in ("source", "target"))
        return PhraseTable(source, target, stored["trie_keys"], stored["pair_offsets"], pairs)
