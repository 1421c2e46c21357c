"""Progress bars on standard error, shown only when the command line asks for them."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_wanted = ContextVar("progress_wanted", default=False)


def show_progress_on_terminal() -> None:
    _wanted.set(sys.stderr.isatty())


@contextmanager
def progress(description: str, total: int | None = None) -> Iterator[Callable[[int], None]]:
    """Yield a function that advances a bar by so many steps. Of nested bars, the outer shows."""
    if not _wanted.get():
        yield lambda steps: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn

    columns = ("{task.description}", BarColumn(), MofNCompleteColumn(), TimeElapsedColumn())
    bars = Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False)
    token = _wanted.set(False)
    try:
        with bars:
            task = bars.add_task(description, total=total)
            yield lambda steps: bars.advance(task, steps)
    finally:
        _wanted.reset(token)
