"""Problems that the user can put right: bad input, and libraries that are not installed."""

from importlib.util import find_spec
from os import PathLike

StrPath = str | PathLike[str]

_KEPT = 400  # characters at either end of a cause


class InputError(ValueError):
    """Bad input or settings. The message gives the cause and, where there is one, the remedy."""

    def __init__(self, cause: str, path: StrPath | None = None, line: int | None = None) -> None:
        """`line` counts from 1."""
        place = [] if path is None else ["standard input" if path == "-" else str(path)]
        if line is not None:
            place.append(f"line {line}")
        if len(cause) > 2 * _KEPT:  # It quotes a huge word or line.
            cause = f"{cause[:_KEPT]} ... {cause[-_KEPT:]}"
        super().__init__(f"{', '.join(place)}: {cause}" if place else cause)


# Each extra's module, and what it is needed for. `devices.py` explains a missing CUDA extra.
EXTRAS = {
    "chinese": ("rjieba", "Chinese"),
    "neural": ("transformers", "a neural model"),
    "parse": ("spacy", "parsing"),
    "plot": ("matplotlib", "a plot"),
    "turkish": ("zemberek", "Turkish morphology"),
}


def require_extra(extra: str, alternative: str = "") -> None:
    """Raise unless the extra is installed. `alternative` says how to do without it."""
    module, purpose = EXTRAS[extra]
    if find_spec(module) is None:
        remedy = f"pip install 'mt-torch[{extra}]'" + (alternative and f", or {alternative}")
        raise InputError(f"{purpose} needs the '{extra}' extra, for {module}; {remedy}")
