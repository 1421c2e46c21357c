"""What the families of features share: the corpus they learn from, and how they are stored."""

from collections.abc import Mapping
from pathlib import Path
from typing import ClassVar, NamedTuple, Self

from torch import Tensor, nn

from mt_torch.align.aligner import Aligner
from mt_torch.align.symmetrize import LinkPosteriors
from mt_torch.align.table import pair_keys
from mt_torch.core.hashing import HashIndex
from mt_torch.core.storage import load_tensors, save_tensors
from mt_torch.core.text import Text
from mt_torch.rescore.batch import Vocabularies


class AlignedCorpus(NamedTuple):
    """Training pairs, none with an empty side."""

    source: Text
    target: Text
    aligner: Aligner
    posteriors: LinkPosteriors


class Model(nn.Module):
    """A family's file holds its `state_dict`, so the names of its buffers are part of the format.

    A table by word has one more row, for unknown words: their id is -1.
    """

    name: ClassVar[str]

    def __init__(self, vocabularies: Vocabularies, tensors: Mapping[str, Tensor]) -> None:
        """Tensors with a dot in their name are left to a subclass's modules."""
        super().__init__()
        for name, tensor in tensors.items():
            if "." not in name:
                self.register_buffer(name, tensor)

    def save(self, folder: Path) -> None:
        save_tensors(
            folder / f"{self.name}.safetensors", f"{self.name} model", self.state_dict(), {}
        )

    @classmethod
    def load(cls, folder: Path, vocabularies: Vocabularies) -> Self:
        tensors, _ = load_tensors(folder / f"{cls.name}.safetensors", f"{cls.name} model")
        return cls(vocabularies, tensors)


class PairModel(Model):
    """A model with a table by pairs of words. That has one more row too, for all other pairs."""

    pair_words: Tensor  # [2, P] int32
    slots: Tensor

    def __init__(self, vocabularies: Vocabularies, tensors: Mapping[str, Tensor]) -> None:
        super().__init__(vocabularies, tensors)
        slots, self.mask = HashIndex.build(pair_keys(*self.pair_words))
        self.register_buffer("slots", slots, persistent=False)

    def rows_of(self, first: Tensor, second: Tensor) -> Tensor:
        index = HashIndex(self.slots, self.mask)
        return index.find(pair_keys(first, second), self.pair_words.shape[1])


def tensors_under(prefix: str, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """The part of a `state_dict` that belongs to one module."""
    start = f"{prefix}."
    return {name[len(start) :]: value for name, value in tensors.items() if name.startswith(start)}
