"""The Translator: a loaded system that turns sentences into translations."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import torch
from torch import nn

from mt_torch.core.atomic import atomic_folder
from mt_torch.core.devices import Device, choose_device
from mt_torch.core.errors import InputError, StrPath
from mt_torch.core.text import Text
from mt_torch.decode.decoder import ListSettings, decode_best, decode_nbest
from mt_torch.decode.settings import SearchSettings
from mt_torch.lattice.batch import Lattices
from mt_torch.nbest.features import Weights
from mt_torch.nbest.lists import NBest
from mt_torch.system.folder import System, is_system, read_system, write_system

if TYPE_CHECKING:
    from mt_torch.preprocess.casing import CaptionState

# How much text shares one table of options. That table is all that grows with it.
_CHUNK_CHARACTERS = {"cpu": 1 << 18, "cuda": 1 << 22}
_LIST_SIZE_OF_A_FULL_CHUNK = 100


class Translator(nn.Module):
    """Batch size, order and thread count never change a translation."""

    def __init__(self, system: System) -> None:
        super().__init__()
        self.model = system.model
        self.search: SearchSettings = system.search
        self.source, self.target = system.source, system.target
        self.recaser = system.target.recaser if system.target else None  # So that it moves along.

    @staticmethod
    def load(path: StrPath, device: Device = "auto") -> "Translator":
        chosen = choose_device(device)
        return Translator(read_system(path)).to(chosen)

    def save(self, path: StrPath, overwrite: bool = False) -> None:
        """`overwrite` replaces a system, but never another kind of folder."""
        with atomic_folder(path, replace=overwrite and is_system(path)) as folder:
            write_system(self.system, folder)

    @property
    def system(self) -> System:
        return System(self.model, self.search, self.source, self.target)

    @property
    def device(self) -> torch.device:
        return self.model.device

    @property
    def weights(self) -> Weights:
        """A copy of the named weights. Assign some or all of them to change the next search."""
        return self.model.weights

    @weights.setter
    def weights(self, weights: Mapping[str, Sequence[float]]) -> None:
        self.model.weights = {**self.model.weights, **weights}

    def translate(
        self,
        sentences: Iterable[str],
        beam: int | None = None,
        captions: "CaptionState | None" = None,
    ) -> list[str]:
        """One translation per sentence. With `captions`, case follows on from the line before."""
        search, translations = self._search_with(beam), []
        for chunk in self.chunks(sentences, 1):
            tokens = decode_best(self.model, self.encode(chunk), search).lines()
            translations += self.finish(tokens, chunk, captions)
        return translations

    def forward(self, sentences: Iterable[str]) -> list[str]:
        return self.translate(sentences)

    def nbest(
        self,
        sentences: Iterable[str],
        size: int,
        distinct: bool = True,
        segmentation: bool = False,
        alignment: bool = False,
        beam: int | None = None,
    ) -> NBest:
        """Up to `size` translations of each sentence, as the model's tokens, with features."""
        lists = ListSettings(size, distinct, segmentation, alignment)
        chunks = self.chunks(sentences, size)
        return NBest.concatenate([self.decode(self.encode(chunk), lists, beam) for chunk in chunks])

    def decode(self, lattices: Lattices, lists: ListSettings, beam: int | None = None) -> NBest:
        """The lists for one batch of lattices over the model's tokens."""
        return decode_nbest(self.model, lattices.to(self.device), self._search_with(beam), lists)

    def encode(self, sentences: Sequence[str]) -> Lattices:
        """Ordinary text as the decoder reads it."""
        tokens = self.source.encode(sentences) if self.source else sentences
        return Lattices.from_text(Text.from_lines(tokens).to(self.device))

    def finish(
        self,
        tokens: Sequence[str],
        sources: Sequence[str] | None = None,
        captions: "CaptionState | None" = None,
    ) -> list[str]:
        """The model's tokens as ordinary text. Copied words take their case from `sources`."""
        return self.target.decode(tokens, sources, captions) if self.target else list(tokens)

    def chunk_characters(self, list_size: int = 1) -> int:
        """How much text is decoded at a time."""
        return _CHUNK_CHARACTERS[self.device.type] // -(-list_size // _LIST_SIZE_OF_A_FULL_CHUNK)

    def _search_with(self, beam: int | None) -> SearchSettings:
        return self.search if beam is None else replace(self.search, beam=beam)

    def chunks(self, sentences: Iterable[str], list_size: int = 1) -> Iterator[list[str]]:
        """Runs of sentences that are decoded together."""
        if isinstance(sentences, str):
            raise InputError("expected a list of sentences, not one string")
        limit = self.chunk_characters(list_size)
        chunk, characters = [], 0
        for sentence in sentences:
            chunk.append(sentence)
            characters += len(sentence) + 1
            if characters > limit:
                yield chunk
                chunk, characters = [], 0
        if chunk:
            yield chunk
