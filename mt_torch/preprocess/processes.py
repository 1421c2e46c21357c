"""Shares lines among processes, since regular expressions hold Python's lock."""

import os
import signal
import threading
import time
from collections.abc import Callable
from itertools import chain

_IDLE_SECONDS = 5
_WATCH_SECONDS = 0.2
_MAX_PROCESSES = 16


def usable_processes(threads: int | None) -> int:
    """One per thread or else per core, up to a number that one reader can keep busy."""
    from joblib import cpu_count

    return min(threads or cpu_count(), _MAX_PROCESSES)


def map_lines(
    work: Callable[[list[str]], list[str]], lines: list[str], processes: int, grain: int
) -> list[str]:
    """Apply `work` to parts of at least `grain` characters, which should repay a new process."""
    processes = min(processes, _MAX_PROCESSES, sum(map(len, lines)) // grain)
    if processes <= 1:
        return work(lines)
    # Unlike multiprocessing's, these processes do not run the user's script again.
    from joblib.externals.loky import get_reusable_executor

    size = -(-len(lines) // processes)
    pool = get_reusable_executor(
        processes - 1, timeout=_IDLE_SECONDS, initializer=_follow_parent, initargs=(os.getpid(),)
    )
    others = pool.map(
        work, [lines[start : start + size] for start in range(size, len(lines), size)]
    )
    return list(chain(work(lines[:size]), *others))


def _follow_parent(parent: int) -> None:
    """A worker leaves Ctrl-C to its parent, and would otherwise wait forever for a dead one."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(_WATCH_SECONDS)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()
