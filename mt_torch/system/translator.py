"""The Translator: a loaded system that turns sentences into translations."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, TypeVar

import torch
from torch import nn

from mt_torch.decode.decoder import ListSettings, decode_best, decode_nbest
from mt_torch.decode.inputs import Inputs
from mt_torch.decode.model import INPUT, LogLinearModel
from mt_torch.decode.settings import SearchSettings
from mt_torch.errors import StrPath
from mt_torch.jobs.writing import atomic_folder
from mt_torch.kernels.devices import Device, choose_device
from mt_torch.lattice.batch import Lattices
from mt_torch.nbest.features import Weights
from mt_torch.nbest.lists import NBest
from mt_torch.system.folder import System, read_system, system_files, write_system
from mt_torch.system.lattice_side import with_arc_scores
from mt_torch.system.source_side import encode_chunks
from mt_torch.tensors.batching import in_halves

if TYPE_CHECKING:
    from mt_torch.preprocess.casing import CaptionState

Result = TypeVar("Result")


class Translator(nn.Module):
    """Batch size, order and thread count never change a translation."""

    def __init__(self, system: System) -> None:
        super().__init__()
        self.model = system.model
        self.search: SearchSettings = system.search
        self.source, self.target, self.parser = system.source, system.target, system.parser
        self.recaser = system.target.recaser if system.target else None  # So that it moves along.

    @staticmethod
    def load(path: StrPath, device: Device = "auto") -> "Translator":
        chosen = choose_device(device)
        return Translator(read_system(path)).to(chosen)

    def save(self, path: StrPath, overwrite: bool = False) -> None:
        """`overwrite` replaces a system, but never another kind of folder."""
        with atomic_folder(path, system_files if overwrite else None) as folder:
            write_system(self.system, folder)

    @property
    def system(self) -> System:
        return System(self.model, self.search, self.source, self.target, self.parser)

    @property
    def device(self) -> torch.device:
        return self.model.device

    @property
    def weights(self) -> Weights:
        """A copy of the named weights. Assign some or all of them to change the next search."""
        return self.model.weights

    @weights.setter
    def weights(self, weights: Mapping[str, Sequence[float]]) -> None:
        model = with_arc_scores(self.model) if INPUT in weights else self.model
        model.weights = {**model.weights, **weights}
        self.model = model

    def translate(
        self,
        sentences: Iterable[str] | Lattices,
        *,
        beam: int | None = None,
        trees: StrPath | None = None,
        captions: "CaptionState | None" = None,
    ) -> list[str]:
        """One translation per sentence. With `captions`, case follows on from the line before."""
        translations = []
        for chunk in encode_chunks(self.system, sentences, trees=trees):
            translations += self.finish(self.decode(chunk.inputs, beam), chunk.sentences, captions)
        return translations

    def forward(self, sentences: Iterable[str] | Lattices) -> list[str]:
        return self.translate(sentences)

    def nbest(
        self,
        sentences: Iterable[str] | Lattices,
        size: int,
        *,
        distinct: bool = True,
        segmentation: bool = False,
        alignment: bool = False,
        bracketing: bool = False,
        beam: int | None = None,
        trees: StrPath | None = None,
    ) -> NBest:
        """Up to `size` translations of each sentence, as the model's tokens, with features."""
        has_paths = isinstance(sentences, Lattices)
        lists = ListSettings(size, distinct, segmentation, alignment, bracketing, has_paths)
        chunks = encode_chunks(self.system, sentences, size, trees)
        return NBest.concatenate([self.decode_lists(chunk.inputs, lists, beam) for chunk in chunks])

    def decode(self, inputs: Inputs, beam: int | None = None) -> list[str]:
        """The best translation of each input, as the model's tokens."""
        parts = self._run(decode_best, inputs, beam)
        return [line for part in parts for line in part.lines()]

    def decode_lists(self, inputs: Inputs, lists: ListSettings, beam: int | None = None) -> NBest:
        if lists.alignment and self.source and self.source.morphology:
            lists = replace(lists, source_paths=True)  # The links count their segments.
        return NBest.concatenate(self._run(partial(decode_nbest, lists=lists), inputs, beam))

    def finish(
        self,
        tokens: Sequence[str],
        sources: Sequence[str] | None = None,
        captions: "CaptionState | None" = None,
    ) -> list[str]:
        """The model's tokens as ordinary text. Copied words take their case from `sources`."""
        return self.target.decode(tokens, sources, captions) if self.target else list(tokens)

    def _run(
        self,
        decode: Callable[[LogLinearModel, Inputs, SearchSettings], Result],
        inputs: Inputs,
        beam: int | None,
    ) -> list[Result]:
        model = with_arc_scores(self.model) if inputs.is_scored else self.model
        search = self.search if beam is None else replace(self.search, beam=beam)
        inputs = inputs.to(self.device)
        return in_halves(
            lambda *run: decode(model, inputs.slice(*run), search), 0, len(inputs.lattices)
        )
