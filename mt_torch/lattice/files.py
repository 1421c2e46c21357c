"""Streams lattices from and to files. The format is an option, never guessed."""

import logging
from collections.abc import Callable, Iterable, Iterator

from mt_torch.corpus.lines import Block, open_output, read_blocks
from mt_torch.errors import InputError, StrPath
from mt_torch.lattice.batch import Lattices
from mt_torch.lattice.confusion import format_confusion, parse_confusion, whole_networks
from mt_torch.lattice.drawing import draw_lattices
from mt_torch.lattice.paths import best_text
from mt_torch.lattice.plf import format_plf, parse_plf
from mt_torch.settings import require_choice
from mt_torch.tensors.text import Text

logger = logging.getLogger(__name__)

_BLOCK_BYTES = 1 << 20
_ROUNDING = 0.01  # how far the log of a rounded probability may exceed 0


def _parse_text(block: Block, path: StrPath | None, log_scores: bool) -> Lattices:
    return Lattices.from_text(Text.from_bytes(block.data))


def _format_text(lattices: Lattices, log_scores: bool) -> bytes:
    text = best_text(lattices)
    return text.vocabulary.spell(text.ids).values.numpy().tobytes()


_PARSERS = {"plf": parse_plf, "confusion": parse_confusion, "text": _parse_text}
_WRITERS: dict[str, Callable[[Lattices, bool], bytes]] = {
    "plf": format_plf,
    "confusion": format_confusion,
    "text": _format_text,
    "dot": draw_lattices,
}


def read_lattices(
    path: StrPath, format: str, log_scores: bool = False, block_bytes: int = _BLOCK_BYTES
) -> Iterator[Lattices]:
    """Yield a file's lattices a block at a time. A pipe's come as they arrive."""
    return _parse_blocks(read_blocks(path, block_bytes), path, format, log_scores)


def parse_lattices(text: str, format: str, log_scores: bool = False) -> Lattices:
    if not isinstance(text, str):
        raise InputError("expected one string, with the lines that a file of lattices would hold")
    data = text.removeprefix("\ufeff").replace("\r\n", "\n").encode()
    blocks = [Block(data.removesuffix(b"\n") + b"\n", 1)] if data else []
    return Lattices.concatenate(list(_parse_blocks(blocks, None, format, log_scores)))


def write_lattices(
    parts: Iterable[Lattices], path: StrPath, format: str, log_scores: bool = False
) -> None:
    """`text` is each lattice's best path, and `dot` its drawing."""
    require_choice("lattice format", format, _WRITERS)
    with open_output(path) as stream:
        for lattices in parts:
            stream.write(_WRITERS[format](lattices.to("cpu"), log_scores))
            stream.flush()


def _parse_blocks(
    blocks: Iterable[Block], path: StrPath | None, format: str, log_scores: bool
) -> Iterator[Lattices]:
    require_choice("lattice format", format, _PARSERS)
    may_warn = not log_scores
    for block in whole_networks(blocks) if format == "confusion" else blocks:
        lattices = _PARSERS[format](block, path, log_scores)
        if may_warn and (lattices.scores > _ROUNDING).any():
            logger.warning("Some arc probabilities exceed 1. They are kept; higher is better.")
            may_warn = False
        yield lattices
