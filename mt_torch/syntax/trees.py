"""Source trees as tensors, whichever format they came from."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from mt_torch.kernels.devices import CPU, Device
from mt_torch.tensors.hashing import ABSENT
from mt_torch.tensors.ragged import Ragged, offsets_of
from mt_torch.tensors.sorting import sort_keys
from mt_torch.tensors.text import Text
from mt_torch.tensors.vocabulary import Vocabulary

START, END, LABEL, PARENT = range(4)
# Every vocabulary of labels starts with these: no label, and how a span lies in its tree.
RESERVED_LABELS = ("<none>", "<exact>", "<inside>", "<crossing>")
NONE, EXACT, INSIDE, CROSSING = range(4)


class Forest(NamedTuple):
    """The trees of one file, with positions that count through it. Tensors are int64."""

    words: Text  # One row per tree, T words in all.
    lines: Tensor  # [T] each word's line in the file
    labels: Vocabulary
    nodes: Tensor  # [T + P, 4] the leaves in order, then the phrases; a root's parent is ABSENT
    relations: Tensor  # [T]
    depths: Tensor  # [T]


@dataclass(frozen=True)
class Trees:
    """One tree per sentence of `words`."""

    words: Text
    labels: Vocabulary  # Tags, categories and relations.
    nodes: Ragged  # int32 [M, 4] START, END, LABEL, PARENT within the sentence; leaves come first
    relations: Tensor  # [T] int32 label of each word's relation to its governor
    depths: Tensor  # [T] int32; a span's head is its least deep word

    @staticmethod
    def from_forest(forest: Forest, words: Text) -> "Trees":
        """`words` are the forest's, but may be spelled otherwise and have empty lines between."""
        sentences = words.ids.to(CPU)
        rows, order = sort_keys(sentences.row_ids()[forest.nodes[:, START]])
        offsets = offsets_of(torch.bincount(rows, minlength=len(words)))
        places = torch.empty_like(order)
        places[order] = torch.arange(len(order), device=CPU) - offsets[rows]
        nodes = forest.nodes[order]
        nodes[:, :LABEL] -= sentences.offsets[rows, None]
        nodes[:, PARENT] = places[nodes[:, PARENT]].masked_fill_(nodes[:, PARENT] == ABSENT, ABSENT)
        local = Ragged(nodes.int(), offsets)
        trees = Trees(words, forest.labels, local, forest.relations.int(), forest.depths.int())
        return trees.to(words.device)

    def __len__(self) -> int:
        return len(self.words)

    def to(self, device: Device) -> "Trees":
        tensors = self.nodes.to(device), self.relations.to(device), self.depths.to(device)
        return Trees(self.words.to(device), self.labels, *tensors)

    def select(self, sentences: Tensor) -> "Trees":
        relations, depths = (
            self.words.ids.with_values(values).select(sentences).values
            for values in (self.relations, self.depths)
        )
        words, nodes = self.words.select(sentences), self.nodes.select(sentences)
        return Trees(words, self.labels, nodes, relations, depths)


def number_labels(*groups: Sequence[str]) -> tuple[Vocabulary, list[Tensor]]:
    """One vocabulary for all groups of labels, and each group's int64 ids in it."""
    numbers = {label: number for number, label in enumerate(RESERVED_LABELS)}
    ids = [[numbers.setdefault(label, len(numbers)) for label in group] for group in groups]
    tensors = [torch.tensor(group, dtype=torch.int64, device=CPU) for group in ids]
    return Vocabulary.from_words(list(numbers)), tensors


def follow(pointers: Tensor) -> Tensor:
    """Where each chain of int64 pointers [M] ends, at an entry that points to itself."""
    while not torch.equal(further := pointers[pointers], pointers):
        pointers = further
    return pointers
