"""64-bit hashes of rows of integers, such as phrases or sentences."""

from torch import Tensor

from mt_torch.core.hashing import mix
from mt_torch.core.kernels import Array, kernel
from mt_torch.core.ragged import Ragged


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
