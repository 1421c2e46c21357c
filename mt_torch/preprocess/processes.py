"""Shares lines among processes, since regular expressions hold Python's lock."""

import os
import signal
import threading
import time
from collections.abc import Callable
from itertools import chain

_IDLE_SECONDS = 5
_WATCH_SECONDS = 0.2
MAX_PROCESSES = 16  # One reader can keep no more busy.


def map_lines(
    work: Callable[[list[str]], list[str]], lines: list[str], processes: int | None, grain: int
) -> list[str]:
    """Apply `work` to parts of at least `grain` characters, which should repay a new process.

    None for `processes` is one per core.
    """
    most = min(processes or MAX_PROCESSES, MAX_PROCESSES, sum(map(len, lines)) // grain)
    if most <= 1:
        return work(lines)
    # Unlike multiprocessing's, these processes do not run the user's script again.
    from joblib.externals.loky import cpu_count, get_reusable_executor

    processes = most if processes else min(most, cpu_count())
    if processes == 1:
        return work(lines)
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
