"""Groups sentence pairs of like lengths, so that little of a padded batch is padding."""

import numpy as np
import torch
from torch import Tensor

_BATCH_OVERHEAD = 0.1  # The fixed cost of one more batch, as a share of a full one.


def plan_batches(lengths: Tensor, max_cells: int) -> list[Tensor]:
    """Split pairs with positive (source, target) lengths [S, 2] into batches of their indices.

    A batch of B pairs padded to I and J words has B * I * J cells: about `max_cells` at most.
    """
    sizes = lengths.cpu().numpy()
    pending = [np.arange(len(sizes))] if len(sizes) else []
    batches = []
    while pending:
        pairs = pending.pop()
        cells = len(pairs) * int(sizes[pairs].max(0).prod())
        cells_if_cut, *halves = min(
            (_best_cut(pairs, sizes, side) for side in (0, 1)), key=lambda cut: cut[0]
        )
        if cells - cells_if_cut > _BATCH_OVERHEAD * max_cells:
            pending += halves
        else:
            batches += np.array_split(pairs, min(len(pairs), -(-cells // max_cells)))
    if len(batches) == 1 and len(sizes) > 1:
        # A lone batch would run outside the pool, where sums depend on the number of threads.
        batches = np.array_split(batches[0], 2)
    return [torch.as_tensor(batch, device=lengths.device) for batch in batches]


def _best_cut(
    pairs: np.ndarray, sizes: np.ndarray, side: int
) -> tuple[int, np.ndarray, np.ndarray]:
    """The cut by one side's length that leaves the fewest cells: those cells, and both parts."""
    pairs = pairs[np.argsort(sizes[pairs, side], kind="stable")]
    cells = _cells_of_prefixes(sizes[pairs]) + _cells_of_prefixes(sizes[pairs[::-1]])[::-1]
    cut = int(cells.argmin())
    return int(cells[cut]), pairs[:cut], pairs[cut:]


def _cells_of_prefixes(sizes: np.ndarray) -> np.ndarray:
    longest = np.maximum.accumulate(sizes)
    return np.append(0, np.arange(1, len(sizes) + 1) * longest[:, 0] * longest[:, 1])
