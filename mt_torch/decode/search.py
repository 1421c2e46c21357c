"""What both searches share: their inputs, their results, and running in batches."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from mt_torch.decode.constraints import UNCONSTRAINED, Constraints
from mt_torch.decode.options import build_options, score_placements
from mt_torch.decode.settings import SearchSettings
from mt_torch.decode.targets import walk_targets
from mt_torch.errors import InputError
from mt_torch.features.model import LogLinearModel
from mt_torch.kernels.devices import Device, batch_bytes
from mt_torch.lattice.batch import Lattices
from mt_torch.syntax.trees import Trees
from mt_torch.tensors.batching import map_runs
from mt_torch.tensors.ragged import Ragged, expand_ranges, offsets_of
from mt_torch.tensors.text import Text

CPU_BATCH_BYTES = 32 << 20  # With less, setting batches up shows; with more, threads stand idle.
MAX_BATCH_BYTES = 12 << 30  # which also keeps a batch's edge numbers within 32 bits


class Inputs(NamedTuple):
    """What the decoder is given to translate."""

    lattices: Lattices
    trees: Trees | None = None  # of the same sentences, for the BTG variants that use syntax
    is_scored: bool = False  # whether the user gave lattices, whose arc scores must count
    constraints: Constraints = UNCONSTRAINED
    segments: Text | None = None  # the finest path, where the lattices offer a text's segmentations

    def source(self) -> Text | None:
        """The one sentence that each input stands for, unless the user gave lattices."""
        if self.segments is not None or not self.lattices.is_text:
            return self.segments
        return self.lattices.arc_words()

    def is_constrained(self) -> Tensor:
        """Whether each input has a span with given translations: bool [B]."""
        words = self.lattices.arc_words()
        spans = words.vocabulary.find(self.constraints.by_word).to(words.device)
        return words.ids.filter(torch.isin(words.ids.values, spans)).lengths > 0

    def slice(self, first: int, stop: int) -> "Inputs":
        if stop - first == len(self.lattices):
            return self
        trees = self.trees
        if trees is not None:
            trees = trees.select(torch.arange(first, stop, device=trees.words.device))
        segments = None if self.segments is None else self.segments.slice(first, stop)
        return self._replace(
            lattices=self.lattices.slice(first, stop), trees=trees, segments=segments
        )

    def to(self, device: Device) -> "Inputs":
        trees = None if self.trees is None else self.trees.to(device)
        segments = None if self.segments is None else self.segments.to(device)
        return self._replace(lattices=self.lattices.to(device), trees=trees, segments=segments)


class Found(NamedTuple):
    """H translations of B inputs, each input's best first."""

    offsets: Tensor  # [B + 1] int64
    steps: Ragged  # H rows of int32 [n, 2]: each phrase's match and option, in target order
    scores: Tensor  # [H] float64
    recorded: Mapping[str, Ragged]  # H rows each of what the search noted, mostly by feature

    @staticmethod
    def concatenate(parts: Sequence["Found"]) -> "Found":
        return Found(
            offsets_of(torch.cat([part.offsets.diff() for part in parts])),
            Ragged.concatenate([part.steps for part in parts]),
            torch.cat([part.scores for part in parts]),
            {
                n: Ragged.concatenate([part.recorded[n] for part in parts])
                for n in parts[0].recorded
            },
        )

    def select(self, inputs: Tensor) -> "Found":
        counts = self.offsets.diff()[inputs]
        _, rows = expand_ranges(self.offsets[inputs], counts)
        recorded = {name: values.select(rows) for name, values in self.recorded.items()}
        return Found(offsets_of(counts), self.steps.select(rows), self.scores[rows], recorded)


class Search(ABC):
    """The search for one batch of inputs, with their options."""

    def __init__(self, model: LogLinearModel, inputs: Inputs, settings: SearchSettings) -> None:
        for feature in model.features:
            if settings.decoder not in (
                own := ["stack"] if feature.has_state else feature.decoders
            ):
                raise InputError(f"{feature.name} is a feature of the {own[0]} decoder only")
        self.lattices = inputs.lattices
        options = build_options(model, self.lattices, settings, inputs.constraints)
        self.zones = inputs.constraints.zones(self.lattices)
        vocabulary = options.text.vocabulary
        self.prepared = {f.name: f.prepare(self.lattices, vocabulary) for f in model.features}
        self.options, self.option_values = score_placements(model, options, self.prepared)
        self.targets = walk_targets(model, self.options.text)

    def run(self, k: int, distinct: bool) -> Found:
        """The `k` best translations of each input, in the inputs' order.

        On a CPU each thread searches batches of its own, so no thread waits for another at a step.
        """
        lengths, costs = self.lattices.lengths, self.count_bytes(k)
        if int(costs.max()) > MAX_BATCH_BYTES:
            words = int(lengths[costs.argmax()])
            raise InputError(f"an input of {words:,} words needs a narrower beam or a shorter list")
        order = lengths.argsort(descending=True, stable=True)
        budget = min(batch_bytes(order.device, CPU_BATCH_BYTES), MAX_BATCH_BYTES)
        parts = map_runs(
            lambda first, stop: self.search(order[first:stop], k, distinct), costs[order], budget
        )
        found = Found.concatenate(parts).select(order.argsort())
        recorded = dict(found.recorded)
        for name, values in self.option_values.items():
            own = values[found.steps.values[:, 1]]
            own = own + recorded[name].values if name in recorded else own
            recorded[name] = found.steps.with_values(own)
        return found._replace(recorded=recorded)

    @abstractmethod
    def count_bytes(self, k: int) -> Tensor:
        """The working memory of each input: int64 [B]."""

    @abstractmethod
    def search(self, sentences: Tensor, k: int, distinct: bool) -> Found:
        """Translate the inputs `sentences` [K], which come longest first."""
