"""The one pool of CPU threads. Its size follows `torch.get_num_threads()`."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from functools import cache
from typing import TypeVar

import torch

Item = TypeVar("Item")
Result = TypeVar("Result")

_this_thread = threading.local()


def available_threads() -> int:
    """How many threads the caller may use: one inside the pool, so that work never nests."""
    return 1 if getattr(_this_thread, "in_pool", False) else torch.get_num_threads()


def map_threads(function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """Apply `function` to the items, side by side where it releases the GIL, as kernels do."""
    threads = available_threads()
    if threads == 1 or len(items) <= 1:
        return [function(item) for item in items]
    futures = [_pool(threads).submit(function, item) for item in items]
    try:
        wait(futures)
        return [future.result() for future in futures]
    finally:
        for future in futures:
            future.cancel()


def map_batches(
    function: Callable[[Item], Result], batches: Sequence[Item], device: torch.device
) -> list[Result]:
    """Side by side on a CPU. A GPU takes them in turn, on the caller's stream."""
    return map_threads(function, batches) if device.type == "cpu" else [*map(function, batches)]


def stream_threads(function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """Like `map_threads`, but lazy: the caller reads the next items while the pool works."""
    threads = available_threads()
    if threads == 1:
        yield from map(function, items)
        return
    running: deque[Future[Result]] = deque()
    for item in items:
        running.append(_pool(threads).submit(function, item))
        if len(running) > threads + 1:
            yield running.popleft().result()
    while running:
        yield running.popleft().result()


@cache
def _pool(threads: int) -> ThreadPoolExecutor:
    """Start workers in which torch runs single-threaded, so that two pools never compete."""
    ready = threading.Barrier(threads)
    # Once glibc has freed a block this large, it reuses smaller ones instead of mapping new pages.
    torch.empty(30 << 20, dtype=torch.uint8, device="cpu")

    def confine_torch(_: int) -> None:
        torch.get_num_threads()  # Torch sets a thread up on first use, over any earlier setting.
        torch.set_num_threads(1)
        _this_thread.in_pool = True
        ready.wait()

    pool = ThreadPoolExecutor(threads, thread_name_prefix="mt_torch")
    list(pool.map(confine_torch, range(threads)))
    torch.set_num_threads(threads)  # The workers also changed the default for new threads.
    return pool


def _after_fork() -> None:
    """A forked child inherits no threads, and OpenMP would wait for the parent's forever."""
    _pool.cache_clear()
    torch.set_num_threads(1)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
