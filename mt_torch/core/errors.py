"""The one exception for problems that the user can put right."""

from os import PathLike

StrPath = str | PathLike[str]


class InputError(ValueError):
    """Bad input or settings. The message gives the cause and, where there is one, the remedy."""

    def __init__(self, cause: str, path: StrPath | None = None, line: int | None = None) -> None:
        """`line` counts from 1."""
        place = [] if path is None else ["standard input" if path == "-" else str(path)]
        if line is not None:
            place.append(f"line {line}")
        super().__init__(f"{', '.join(place)}: {cause}" if place else cause)
