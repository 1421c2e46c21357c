"""How mt_torch starts and ends when it is the program and not a library. It does not load torch."""

import atexit
import gc
import logging
import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

from mt_torch.errors import InputError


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


_STOPPING_SIGNALS = ("SIGINT", "SIGTERM", "SIGHUP")
_GRACE_SECONDS = 10


@contextmanager
def quick_exit() -> Iterator[None]:
    """After a success, spare the process the 0.13 s that Python and torch take to unload.

    Exit handlers run from the last to the first, so all that come after this one still do.
    """
    atexit.register(os._exit, 0)
    try:
        yield
    except BaseException as ending:
        if not isinstance(ending, SystemExit) or ending.code:
            atexit.unregister(os._exit)
        raise


@contextmanager
def tidy_ending() -> Iterator[None]:
    """A signal first unwinds the stack, which removes unfinished outputs. A second one does not.

    The process then dies of that signal, which is what tells a shell to leave its loop.
    """
    received: list[int] = []

    def stop(number: int, frame: FrameType | None) -> None:
        received.append(number)
        signal.signal(number, signal.SIG_DFL)
        # Python drops an exception that is raised in a finalizer or a callback.
        sys.unraisablehook = lambda dropped: None
        threading.Timer(_GRACE_SECONDS, os.kill, (os.getpid(), number)).start()
        sys.exit(128 + number)

    # The helper that tidies up after worker processes would warn that it had to.
    os.environ.setdefault("PYTHONWARNINGS", "ignore:resource_tracker")
    handlers = {
        number: signal.signal(number, stop)
        for number in signal.Signals
        if number.name in _STOPPING_SIGNALS and signal.getsignal(number) != signal.SIG_IGN
    }
    try:
        try:
            yield
        finally:
            _flush_output()
    except (SystemExit, BrokenPipeError) as error:  # Typer turns the second into the first.
        if os.name == "posix" and BrokenPipeError in (type(error), type(error.__context__)):
            received.append(signal.SIGPIPE)
        raise
    except (InputError, OSError, MemoryError, RuntimeError) as error:
        if (cause := _explain(error)) is None:
            raise
        sys.exit(f"error: {cause}")
    finally:
        if received:
            signal.signal(received[0], signal.SIG_DFL)
            signal.raise_signal(received[0])
        for number, handler in handlers.items():
            signal.signal(number, handler)


def _flush_output() -> None:
    try:
        sys.stdout.flush()
    except OSError:
        sys.stdout.close()  # It fails too, but then Python does not try again on leaving.
        raise


def _explain(error: Exception) -> str | None:
    """None for a bug, whose traceback is wanted."""
    if isinstance(error, InputError):
        return str(error)
    if isinstance(error, OSError):
        return (f"{error.filename}: " if error.filename else "") + str(error.strerror or error)
    is_torchs = "can't allocate memory" in str(error) or "out of memory" in str(error)
    if isinstance(error, MemoryError) or is_torchs:
        return "out of memory; try less input or a smaller setting, or --memory where there is one"
    return None
