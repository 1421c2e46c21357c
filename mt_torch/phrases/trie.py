"""Numbers word sequences as the nodes of a trie, one level at a time."""

from itertools import pairwise

import torch
from torch import Tensor

from mt_torch.tensors.ragged import Ragged, offsets_of
from mt_torch.tensors.sorting import group_keys

TRIE_ROOT = 0
WORD_BITS = 32
_WORD_MASK = (1 << WORD_BITS) - 1


class TrieBuilder:
    """Grows a trie in the layout of `PhraseTable`: breadth first, and siblings by word."""

    def __init__(self, vocabulary_size: int, device: torch.device) -> None:
        self.node_count = 1
        self._word_bits = vocabulary_size.bit_length()
        self._level_start = TRIE_ROOT
        self._levels = [torch.empty(0, dtype=torch.int64, device=device)]

    def add_level(self, parents: Tensor, words: Tensor) -> Tensor:
        """Extend int64 nodes [K] of the deepest level by words [K]: the int64 nodes reached."""
        # Narrow keys sort faster.
        groups = group_keys((parents - self._level_start) << self._word_bits | words)
        distinct_parents = (groups.keys >> self._word_bits) + self._level_start
        distinct_words = groups.keys & ((1 << self._word_bits) - 1)
        self._levels.append(distinct_parents << WORD_BITS | distinct_words)
        self._level_start = self.node_count
        self.node_count += len(groups.keys)
        return groups.inverse().add_(self._level_start)

    def keys(self) -> Tensor:
        return torch.cat(self._levels)


def build_trie(phrases: Ragged, vocabulary_size: int) -> tuple[Tensor, Tensor]:
    """The trie keys of R phrases, and the int64 node of each phrase [R]."""
    trie, lengths = TrieBuilder(vocabulary_size, phrases.device), phrases.lengths
    nodes = torch.full_like(lengths, TRIE_ROOT)
    unfinished, depth = lengths.nonzero().squeeze(1), 0
    while len(unfinished):
        words = phrases.values[phrases.offsets[unfinished] + depth]
        nodes[unfinished] = trie.add_level(nodes[unfinished], words)
        depth += 1
        unfinished = unfinished[lengths[unfinished] > depth]
    return trie.keys(), nodes


def trie_phrases(trie_keys: Tensor, nodes: Tensor) -> Ragged:
    """The int32 words on the path to each node [K]."""
    steps = []
    rows = (nodes != TRIE_ROOT).nonzero().squeeze(1)
    lengths, ancestors = torch.zeros_like(nodes), nodes[rows]
    while len(rows):
        keys = trie_keys[ancestors - 1]
        steps.append((rows, (keys & _WORD_MASK).int()))
        lengths[rows] = len(steps)
        ancestors = keys >> WORD_BITS
        unfinished = (ancestors != TRIE_ROOT).nonzero().squeeze(1)
        rows, ancestors = rows[unfinished], ancestors[unfinished]
    offsets = offsets_of(lengths)
    words = torch.empty(int(offsets[-1]), dtype=torch.int32, device=nodes.device)
    for distance, (rows, last_words) in enumerate(steps, 1):
        words[offsets[rows + 1] - distance] = last_words
    return Ragged(words, offsets)


def trie_levels(trie_keys: Tensor) -> list[tuple[int, int]]:
    """The first node and the stop at each depth from 1."""
    bounds = [1]
    while bounds[-1] <= len(trie_keys):
        bounds.append(1 + int(torch.searchsorted(trie_keys, bounds[-1] << WORD_BITS)))
    return list(pairwise(bounds))
