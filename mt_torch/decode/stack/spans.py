"""Future costs and distances between the lattice nodes that a search can relate.

Under a distortion limit those lie in a band, apart from the spans that reach a final node. So the
tables, and the time to fill them, grow in step with the length of a sentence.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from mt_torch.errors import InputError
from mt_torch.features.phrases import Matches
from mt_torch.kernels.launch import Array, device_function, kernel
from mt_torch.lattice.batch import Lattices
from mt_torch.tensors.ragged import Ragged, offsets_of

FAR = 1 << 29  # the distance between nodes that no path joins, or that lie outside the band
MAX_SPANS = 200_000_000


class SpanCosts(NamedTuple):
    """The span from node s to node e is entry `offsets[e] + e - s` of the S entries."""

    horizons: Array  # [nodes] int64: no later node is within the distortion limit
    offsets: Array  # [nodes + 1] int64
    futures: Array  # [S] float64: the best score of covering the span, or -inf without a path
    distances: Array  # [S] int32: the arcs on its shortest path


def measure_spans(
    lattices: Lattices, matches: Matches, match_scores: Tensor, limit: int | None
) -> SpanCosts:
    """`match_scores` [M] is what the best option of each match is expected to score."""
    horizons = _find_horizons(lattices, limit)
    nodes = torch.arange(lattices.node_count, device=lattices.device)
    earliest = torch.searchsorted(horizons, nodes)
    earliest[lattices.node_offsets[1:] - 1] = lattices.node_offsets[:-1]
    offsets = offsets_of(nodes - earliest + 1)
    size = int(offsets[-1])
    if size > MAX_SPANS:
        longest = int(lattices.lengths.max())
        raise InputError(f"an input of {longest:,} words needs a lower distortion limit")
    distances = torch.empty(size, dtype=torch.int32, device=lattices.device)
    spans = SpanCosts(horizons, offsets, match_scores.new_empty(size), distances)
    arcs = Ragged(lattices.ends, lattices.arc_offsets)
    _fill_spans_ending_at(len(nodes), arcs, matches, match_scores, spans)
    return spans


@device_function
def future(spans: SpanCosts, start: int, end: int) -> float:
    return spans.futures[spans.offsets[end] + end - start]


@device_function
def distance(spans: SpanCosts, node: int, other: int) -> int:
    """The length of a jump, in whichever direction runs forward."""
    end = max(node, other)
    entry = spans.offsets[end] + abs(node - other)
    return spans.distances[entry] if entry < spans.offsets[end + 1] else FAR


def _find_horizons(lattices: Lattices, limit: int | None) -> Tensor:
    if limit is None or limit >= int(lattices.lengths.max()):
        return (lattices.node_offsets[1:] - 1).repeat_interleave(lattices.lengths + 1)
    horizons = torch.arange(lattices.node_count, device=lattices.device)
    one_arc_on = horizons.scatter_reduce(0, lattices.starts(), lattices.ends, "amax").cummax(0)[0]
    for _ in range(limit):
        horizons = one_arc_on.index_select(0, horizons)
    return horizons


@kernel(grain=1024)
def _fill_spans_ending_at(
    end: int, arcs: Ragged, matches: Matches, match_scores: Array, spans: SpanCosts
) -> None:
    row = spans.offsets[end]
    spans.futures[row], spans.distances[row] = 0.0, 0
    for width in range(1, spans.offsets[end + 1] - row):
        start, best, shortest = end - width, -math.inf, FAR
        for match in range(matches.offsets[start], matches.offsets[start + 1]):
            if matches.ends[match] <= end:
                best = max(best, match_scores[match] + future(spans, matches.ends[match], end))
        for arc in range(arcs.offsets[start], arcs.offsets[start + 1]):
            if arcs.values[arc] <= end:
                shortest = min(shortest, 1 + spans.distances[row + end - arcs.values[arc]])
        spans.futures[row + width], spans.distances[row + width] = best, shortest
