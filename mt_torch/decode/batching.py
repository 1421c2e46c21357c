"""Runs a search over batches of sentences of similar length."""

from collections.abc import Callable

from torch import Tensor

from mt_torch.decode.derivations import Translations
from mt_torch.errors import InputError
from mt_torch.kernels.devices import batch_bytes
from mt_torch.tensors.batching import map_runs

CPU_BATCH_BYTES = 16 << 20  # about what a core can keep in its caches
MAX_BATCH_BYTES = 12 << 30  # which also keeps a batch's edge numbers within 32 bits


def search_in_batches(
    lengths: Tensor, costs: Tensor, search: Callable[[Tensor], Translations]
) -> Translations:
    """`costs` [B] is each sentence's memory in bytes. `search` gets its sentences longest first.

    On a CPU each thread searches batches of its own, so no thread waits for another at a step.
    """
    if int(costs.max()) > MAX_BATCH_BYTES:
        words = int(lengths[costs.argmax()])
        raise InputError(f"an input of {words:,} words needs a narrower beam or a shorter list")
    order = lengths.argsort(descending=True, stable=True)
    budget = min(batch_bytes(order.device, CPU_BATCH_BYTES), MAX_BATCH_BYTES)
    parts = map_runs(lambda first, stop: search(order[first:stop]), costs[order], budget)
    return Translations.concatenate(parts).select(order.argsort())
