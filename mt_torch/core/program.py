"""What a process needs when mt_torch is the program and not a library. It does not load torch."""

import gc
import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from mt_torch.core.endings import tidy_ending


class _StandardError(logging.Handler):
    """Looks the stream up for each message, so that messages print above a progress bar."""

    def emit(self, record: logging.LogRecord) -> None:
        print(self.format(record), file=sys.stderr)


@contextmanager
def as_program() -> Iterator[None]:
    """Set the process up, log to standard error, and turn expected failures into messages."""
    # Torch's idle OpenMP threads would otherwise spin on the cores that kernels need.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")  # Huge pages: big tensors fault far less.
    gc.set_threshold(200_000)  # The imports ahead make many objects, and no garbage.
    # Under PYTHONUNBUFFERED, a write that a full disk cuts short would pass for a whole one.
    sys.stdout = open(sys.stdout.fileno(), "w", encoding="utf-8", closefd=False)  # noqa: SIM115
    logger = logging.getLogger("mt_torch")
    logger.addHandler(_StandardError())
    logger.setLevel(logging.INFO)
    try:
        with tidy_ending():
            yield
    finally:
        gc.freeze()  # Spares a last collection over them all.
