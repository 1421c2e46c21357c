"""A word-aligned corpus, from files or from memory."""

from collections.abc import Iterable, Iterator
from os import PathLike
from typing import NamedTuple

import torch

from mt_torch.align.links import parse_links, read_links
from mt_torch.corpus.parallel import require_parallel
from mt_torch.corpus.tokenized import read_text
from mt_torch.errors import InputError, StrPath
from mt_torch.kernels.devices import CPU, Device
from mt_torch.syntax.reading import read_trees
from mt_torch.syntax.trees import Trees
from mt_torch.tensors.ragged import Ragged
from mt_torch.tensors.text import Text

TextLike = Text | StrPath | Iterable[str]
LinksLike = Ragged | StrPath | Iterable[str]
TreesLike = Trees | StrPath | None


class AlignedCorpus(NamedTuple):
    source: Text
    target: Text
    links: Ragged
    trees: Trees | None = None

    @staticmethod
    def gather(
        source: TextLike,
        target: TextLike,
        alignment: LinksLike,
        trees: TreesLike = None,
        device: Device = CPU,
        head_rules: StrPath | None = None,
    ) -> "AlignedCorpus":
        """Each part is a file's name, a list of tokenized lines, or already tensors."""
        sides = _as_text(source).to(device), _as_text(target).to(device)
        names = _name(source, "the source"), _name(target, "the target")
        require_parallel(names[0], len(sides[0]), names[1], len(sides[1]))
        if isinstance(alignment, str | PathLike):
            alignment = read_links(alignment, *sides)
        elif not isinstance(alignment, Ragged):
            alignment = parse_links(Text.from_lines(alignment), *sides, "the alignment")
        if isinstance(trees, str | PathLike):
            trees = read_trees(trees, sides[0], head_rules)
        elif trees is not None:
            trees = trees.to(device)
            if not trees.words.ids.offsets.equal(sides[0].ids.offsets):
                raise InputError("the trees belong to another text than the source")
        return AlignedCorpus(*sides, alignment.to(device), trees)

    def batches(self, size: int) -> Iterator["AlignedCorpus"]:
        for rows in torch.arange(len(self.source), device=self.source.device).split(size):
            yield AlignedCorpus._make(None if part is None else part.select(rows) for part in self)


def _as_text(text: TextLike) -> Text:
    if isinstance(text, Text):
        return text
    return read_text(text) if isinstance(text, str | PathLike) else Text.from_lines(text)


def _name(text: TextLike, otherwise: str) -> str:
    return str(text) if isinstance(text, str | PathLike) else otherwise
