"""Merges several systems' lists for the same sentences into one list of distinct strings."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from mt_torch.errors import InputError
from mt_torch.nbest.lists import NBest
from mt_torch.tensors.hashing import hash_rows
from mt_torch.tensors.ragged import Ragged, offsets_of
from mt_torch.tensors.text import Text
from mt_torch.tensors.vocabulary import number_by_first_occurrence


class Merged(NamedTuple):
    """H distinct hypotheses of K systems, in the order of the systems and then of their lists."""

    nbest: NBest  # without features or scores
    places: list[Tensor]  # per system, int64: the merged row of each of its hypotheses

    def add_up(self, values: Sequence[Tensor]) -> Tensor:
        """Floats [hypotheses, ...] for each system, summed over equal strings: [H, K, ...]."""
        columns = []
        for places, column in zip(self.places, values, strict=True):
            order = places.argsort(stable=True)
            offsets = offsets_of(places.bincount(minlength=len(self.nbest.scores)))
            columns.append(Ragged(column[order], offsets).sum())
        return torch.stack(columns, 1)


def merge_lists(systems: Sequence[NBest]) -> Merged:
    if len(counts := {len(system) for system in systems}) != 1:
        raise InputError(f"the systems differ in their numbers of sentences: {sorted(counts)}")
    text = Text.concatenate([system.hypotheses for system in systems])
    sentences, order = torch.cat([system.sentence_ids() for system in systems]).sort(stable=True)
    digests = hash_rows(text.ids, order, (sentences + 1) << 32)
    firsts, numbers = number_by_first_occurrence(digests)
    places = torch.empty_like(order).scatter_(0, order, numbers.long())
    sizes = sentences[firsts].bincount(minlength=len(systems[0]))
    nbest = NBest.from_text(text.select(order[firsts]), offsets_of(sizes))
    return Merged(nbest, list(places.split([len(system.scores) for system in systems])))


def first_hypotheses(nbest: NBest) -> NBest:
    """Each list cut down to its first hypothesis, if it has one."""
    has_any = nbest.sizes > 0
    return NBest.from_text(
        nbest.hypotheses.select(nbest.offsets[:-1][has_any]), offsets_of(has_any)
    )
