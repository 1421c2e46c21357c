"""Reorders files of lists block by block, in bounded memory."""

from collections.abc import Callable, Iterable, Sequence

from mt_torch.corpus.lines import open_output
from mt_torch.errors import StrPath
from mt_torch.nbest.lists import NBest
from mt_torch.nbest.moses_format import format_nbest
from mt_torch.tensors.tokens import join_lines

# Turns tokens into ordinary text, given the raw source lines if there are any.
Finish = Callable[[Sequence[str], Sequence[str] | None], list[str]]


def write_best(
    blocks: Iterable[NBest],
    output: StrPath,
    finish: Finish | None = None,
    sources: Sequence[str] | None = None,
) -> None:
    """Write the first hypothesis of each list, or an empty line where there is none."""
    first = 0
    with open_output(output) as stream:
        for nbest in blocks:
            lines, stop = nbest.best(), first + len(nbest)
            if finish:
                lines = finish(lines, None if sources is None else sources[first:stop])
            stream.write(join_lines(lines))
            first = stop


def write_lists(blocks: Iterable[NBest], output: StrPath) -> None:
    """Write whole lists in Moses' format."""
    first = 0
    with open_output(output) as stream:
        for nbest in blocks:
            stream.write(format_nbest(nbest, first))
            first += len(nbest)
