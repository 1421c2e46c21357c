"""The one exception for problems that the user can put right."""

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
