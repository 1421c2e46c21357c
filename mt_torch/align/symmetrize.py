"""From both directions' link posteriors to one alignment."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from mt_torch.align.settings import DEFAULT_HEURISTIC, LinkSettings
from mt_torch.kernels.devices import batch_bytes
from mt_torch.kernels.launch import Array, device_function, kernel
from mt_torch.tensors.batching import map_runs
from mt_torch.tensors.ragged import Ragged, offsets_of
from mt_torch.tensors.sorting import sort_keys

# (target, source) steps in Moses' order: the sides first, then the corners.
_NEIGHBOURS = ((-1, 0), (0, -1), (1, 0), (0, 1), (-1, -1), (-1, 1), (1, -1), (1, 1))
_NO_FINAL_STEP = 3
_LINK_BYTES, _RUN_BYTES = 100, 1 << 24
# How many neighbours are tried, and how many of its words must be free for a link to join last.
_GROWTH = {
    "grow": (4, _NO_FINAL_STEP),
    "grow-diag": (8, _NO_FINAL_STEP),
    "grow-diag-final": (8, 1),
    "grow-diag-final-and": (8, 2),
}


@dataclass(frozen=True)
class LinkPosteriors:
    """Every link that either direction finds at all likely. Any heuristic is cheap from here."""

    candidates: Ragged  # an alignment of N links
    forward: Tensor  # [N] the probability that the target word comes from the source word
    reverse: Tensor  # [N] and the other way round

    def links(
        self, heuristic: str = DEFAULT_HEURISTIC, threshold: float = LinkSettings.threshold
    ) -> Ragged:
        """`posterior` keeps links whose posteriors' geometric mean exceeds the threshold.

        The other heuristics start from each direction's links that are more likely than not.
        """
        settings = LinkSettings.of(heuristic=heuristic, threshold=threshold)
        offsets = self.candidates.offsets

        def choose(first: int, stop: int) -> Ragged:
            links = slice(int(offsets[first]), int(offsets[stop]))
            run = (self.candidates.slice(first, stop), self.forward[links], self.reverse[links])
            return LinkPosteriors(*run)._choose(settings)

        costs = self.candidates.lengths * _LINK_BYTES
        runs = map_runs(choose, costs, batch_bytes(costs.device, _RUN_BYTES))
        return Ragged.concatenate(runs or [self.candidates])

    def _choose(self, settings: LinkSettings) -> Ragged:
        forward, reverse = self.forward > 0.5, self.reverse > 0.5
        match settings.heuristic:
            case "posterior":
                kept = self.forward * self.reverse > settings.threshold**2
            case "forward":
                kept = forward
            case "reverse":
                kept = reverse
            case "intersection":
                kept = forward & reverse
            case "union":
                kept = forward | reverse
            case growing:
                either = forward | reverse
                union = self.candidates.filter(either)
                return _grown(union, forward[either], reverse[either], *_GROWTH[growing])
        return self.candidates.filter(kept)


class _Growth(NamedTuple):
    """The N links of the union, by sentence, then target, then source."""

    offsets: Array  # [S + 1]
    sources: Array  # [N] int64 positions within the whole corpus
    targets: Array  # [N]
    is_forward: Array  # [N] bool
    is_kept: Array  # [N] bool
    source_is_free: Array  # bool, by position
    target_is_free: Array


def _grown(union: Ragged, forward: Tensor, reverse: Tensor, neighbours: int, final: int) -> Ragged:
    if len(union.values) == 0:
        return union
    rows = union.row_ids()
    spans = union.values.new_zeros((union.row_count, 2))
    spans.scatter_reduce_(0, rows[:, None].expand(-1, 2), union.values + 1, "amax")
    source_starts, target_starts = offsets_of(spans[:, 0]), offsets_of(spans[:, 1])
    targets, order = sort_keys(target_starts[rows] + union.values[:, 1])
    sources = (source_starts[rows] + union.values[:, 0])[order]
    is_kept = (forward & reverse)[order]
    is_free = [
        is_kept.new_ones(int(starts[-1])).index_fill_(0, words[is_kept], False)
        for starts, words in ((source_starts, sources), (target_starts, targets))
    ]
    growth = _Growth(union.offsets, sources, targets, forward[order], is_kept, *is_free)
    _grow(union.row_count, growth, neighbours, final)
    return union.filter(torch.empty_like(is_kept).scatter_(0, order, is_kept))


@kernel(grain=64)
def _grow(sentence: int, links: _Growth, neighbours: int, final: int) -> None:
    """Moses' symal. A link counts as soon as it is added, so the order of visits matters."""
    first, stop = links.offsets[sentence], links.offsets[sentence + 1]
    has_grown = True
    while has_grown:
        has_grown = False
        for link in range(first, stop):
            if links.is_kept[link]:
                for neighbour in range(neighbours):
                    found = _find_neighbour(links, first, stop, link, _NEIGHBOURS[neighbour])
                    if found < stop:
                        has_grown |= _add_if_free(links, found, 1)
    for is_forward in (True, False):
        for link in range(first, stop):
            if links.is_forward[link] == is_forward:
                _add_if_free(links, link, final)


@device_function
def _find_neighbour(links: _Growth, first: int, stop: int, link: int, step: tuple) -> int:
    """The link one step away, or `stop`."""
    target, source = links.targets[link] + step[0], links.sources[link] + step[1]
    while link > first and links.targets[link - 1] >= target:
        link -= 1
    while link < stop and links.targets[link] <= target:
        if links.targets[link] == target and links.sources[link] == source:
            return link
        link += 1
    return stop


@device_function
def _add_if_free(links: _Growth, link: int, free_words: int) -> bool:
    source, target = links.sources[link], links.targets[link]
    if int(links.source_is_free[source]) + int(links.target_is_free[target]) < free_words:
        return False
    links.is_kept[link] = True
    links.source_is_free[source] = links.target_is_free[target] = False
    return True
