"""64-bit hashes of integers and their rows, and a read-only table from keys to positions."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from mt_torch.kernels.intrinsics import prefetch
from mt_torch.kernels.launch import Array, device_function, kernel
from mt_torch.tensors.ragged import Ragged
from mt_torch.tensors.sorting import sort_keys

ABSENT = -1
_SMALL = 1 << 16
_LOOK_AHEAD = 24  # Keys between asking for a slot and reading it.
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)  # 2^64 over the golden ratio


@device_function
def mix(digest: int, value: int) -> int:
    """Fold an integer into a running int64 hash. All bits of the result are well mixed."""
    mixed = (np.uint64(digest) ^ np.uint64(value)) * _MULTIPLIER
    mixed = (mixed ^ (mixed >> np.uint64(32))) * _MULTIPLIER
    return np.int64(mixed ^ (mixed >> np.uint64(29)))  # type: ignore[return-value]


class HashIndex(NamedTuple):
    """Linear probing without wrap-around, laid out by a sort and a scan instead of insertions."""

    slots: Array  # [S, 2] int64: a key and its position, or ABSENT as the position
    mask: int

    @staticmethod
    def build(keys: Tensor, spread: float | None = None) -> "HashIndex":
        """Index int64 keys [N] in over `spread` slots each. Of equal keys, the first is found."""
        spread = spread or (4 if len(keys) < _SMALL else 2)  # Room spares probes.
        mask = (1 << int(spread * len(keys)).bit_length()) - 1
        places = torch.empty_like(keys)
        _find_homes(len(keys), keys, mask, places)
        places, order = sort_keys(places)
        places = places.sub_(torch.arange(len(keys), device=keys.device)).cummax(0).values
        last = int(places[-1]) + len(keys) - 1 if len(keys) else 0
        size = max(mask, last) + 2  # An empty slot ends each probe.
        slots = torch.full((size, 2), ABSENT, device=keys.device)
        _fill_slots(len(keys), keys.contiguous(), order, places, slots)
        return HashIndex(slots, mask)

    def find(self, keys: Tensor, missing: int = ABSENT) -> Tensor:
        """The position of each int64 key [K] among the indexed ones, or `missing`: int32 [K]."""
        positions = torch.empty(len(keys), dtype=torch.int32, device=keys.device)
        _find_keys(len(keys), self, keys, missing, positions)
        return positions


@device_function
def find_key(index: HashIndex, key: int) -> int:
    """The position of one key, or ABSENT."""
    slot = mix(0, key) & index.mask
    while index.slots[slot, 0] != key and index.slots[slot, 1] != ABSENT:
        slot += 1
    return index.slots[slot, 1]


@kernel(grain=65536)
def _find_homes(lane: int, keys: Array, mask: int, homes: Array) -> None:
    homes[lane] = mix(0, keys[lane]) & mask


@kernel(grain=16384)
def _fill_slots(rank: int, keys: Array, order: Array, shifts: Array, slots: Array) -> None:
    slot = rank + shifts[rank]
    slots[slot, 0], slots[slot, 1] = keys[order[rank]], order[rank]


@kernel(grain=16384)
def _find_keys(lane: int, index: HashIndex, keys: Array, missing: int, positions: Array) -> None:
    prefetch(index.slots, mix(0, keys[min(lane + _LOOK_AHEAD, len(keys) - 1)]) & index.mask)
    position = find_key(index, keys[lane])
    positions[lane] = missing if position == ABSENT else position


def hash_rows(rows: Ragged, chosen: Tensor, seeds: Tensor) -> Tensor:
    """Fold each `chosen` [K] row of int32 values into its int64 seed [K].

    A seed is combined with the first value by xor, so seeds should differ above their low 32 bits.
    """
    hashes = seeds.clone()
    _fold_rows(len(hashes), rows, chosen, hashes)
    return hashes


@kernel(grain=4096)
def _fold_rows(lane: int, rows: Ragged, chosen: Array, hashes: Array) -> None:
    digest = hashes[lane]
    for position in range(rows.offsets[chosen[lane]], rows.offsets[chosen[lane] + 1]):
        digest = mix(digest, rows.values[position])
    hashes[lane] = digest
