"""Sums over all pairs with the same source phrase, or with the same target phrase.

A part has all pairs of its sources, but a target may be in any part. So each part sends its sums
to buckets, by the target's 64-bit hash, and reads back what each bucket has added up.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor

from mt_torch.jobs.parts import Task, Tensors
from mt_torch.phrases.statistics import PairPart, PairStatistics
from mt_torch.tensors.hashing import hash_rows
from mt_torch.tensors.ragged import offsets_of
from mt_torch.tensors.slices import Slices
from mt_torch.tensors.sorting import group_keys, sort_keys

Columns = Mapping[str, Callable[[PairPart], Tensor]]  # Each gives one value per pair.


@dataclass(frozen=True)
class Marginals:
    """One part, and the corpus-wide sums of some columns for its phrases."""

    part: PairPart
    columns: Columns
    received: Tensors  # the targets' sums, unless this is the only part

    def by_source(self, name: str) -> Tensor:
        return _sum_by(self.part.sources, self.columns[name](self.part))

    def by_target(self, name: str) -> Tensor:
        if self.received:
            return self.received[name]
        return _sum_by(self.part.targets, self.columns[name](self.part))


def exchange_sums(
    statistics: PairStatistics, columns: Columns, task: Task
) -> Callable[[int], Marginals]:
    """A function from a part's number to its marginals, on the statistics' device."""
    parts, device = statistics.parts, statistics.device
    if len(parts) == 1:
        return lambda number: Marginals(parts[0].to(device), columns, {})
    buckets = range(len(parts))
    send = partial(_send, statistics.target_words, columns, len(buckets))
    sent = [*task.map("target sums", lambda part: send(part.to(device)), parts)]
    bounds = torch.stack([each["offsets"] for each in sent])  # [parts, buckets + 1]
    added = [*task.map("target totals", partial(_add_up, sent, bounds, columns), buckets)]
    places = [offsets_of(sizes).tolist() for sizes in bounds.diff().T]

    def marginals(number: int) -> Marginals:
        targets, received = sent[number]["targets"], {}
        for name in columns:
            sums = torch.cat(
                [added[b][name][places[b][number] : places[b][number + 1]] for b in buckets]
            )
            spread = sums.new_zeros(int(targets.max()) + 1).index_add_(0, targets, sums)
            received[name] = spread.to(device)
        return Marginals(parts[number].to(device), columns, received)

    return marginals


def _sum_by(phrases: Tensor, values: Tensor) -> Tensor:
    """Add up values [P] by the numbers [P] of their phrases."""
    return values.new_zeros(int(phrases.max()) + 1).index_add_(0, phrases, values)


def _send(words: Tensor, columns: Columns, bucket_count: int, part: PairPart) -> Tensors:
    """The part's distinct targets, their hashes and their sums, all ordered by bucket."""
    groups = group_keys(part.targets.long())
    phrases = Slices(words, part.target_starts, part.target_sizes).select(groups.first)
    rows = torch.arange(phrases.row_count, device=words.device)
    hashes = hash_rows(phrases, rows, torch.full_like(rows, -1))
    buckets, order = sort_keys(hashes % bucket_count)
    targets = groups.keys.index_select(0, order).int()
    return {
        "targets": targets,
        "hashes": hashes.index_select(0, order),
        "offsets": offsets_of(torch.bincount(buckets, minlength=bucket_count)),
        **{
            name: _sum_by(part.targets, column(part)).index_select(0, targets)
            for name, column in columns.items()
        },
    }


def _add_up(sent: list[Tensors], bounds: Tensor, columns: Columns, bucket: int) -> Tensors:
    """For each sum that was sent to this bucket, the total of its target."""
    slices = [slice(*pair) for pair in bounds[:, bucket : bucket + 2].tolist()]

    def gather(name: str) -> Tensor:
        return torch.cat([each[name][rows] for each, rows in zip(sent, slices, strict=True)])

    targets = group_keys(gather("hashes")).inverse()
    if len(targets) == 0:
        return {name: gather(name) for name in columns}
    return {name: _sum_by(targets, gather(name)).index_select(0, targets) for name in columns}
