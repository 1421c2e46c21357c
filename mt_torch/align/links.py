"""Word alignments, and their "0-0 1-2" file format.

An alignment is a `Ragged` with one row per sentence pair. Its values are int32 [N, 2] links
(source position, target position), counted from 0, sorted within a row and without repeats.
"""

import re

import torch
from torch import Tensor

from mt_torch.align.giza import is_giza, parse_giza
from mt_torch.corpus.lines import open_output
from mt_torch.corpus.tokenized import read_text
from mt_torch.errors import InputError, StrPath
from mt_torch.kernels.devices import CPU
from mt_torch.kernels.threads import map_threads, stream_threads
from mt_torch.tensors.ragged import Ragged
from mt_torch.tensors.sorting import group_keys
from mt_torch.tensors.text import Text
from mt_torch.tensors.vocabulary import Vocabulary, number_by_first_occurrence

_LINK = re.compile(r"([0-9]{1,9})-([0-9]{1,9})")
_MALFORMED = (-1, -1)
_RUN_LINES = 1 << 15


def read_links(path: StrPath, source: Text, target: Text) -> Ragged:
    """Read the alignment of a corpus, onto its device. Links may come in any order."""
    return parse_links(read_text(path), source, target, path)


def parse_links(text: Text, source: Text, target: Text, path: StrPath) -> Ragged:
    """The same for lines that are already read. `path` names them in messages."""
    if is_giza(text) and len(source) == len(target):
        links = parse_giza(text, source, target, path)
        return _sorted_without_repeats(links, links.row_ids()).to(source.device)
    if not len(text) == len(source) == len(target):
        raise InputError(
            f"has {len(text)} lines, but the source has {len(source)} and the target "
            f"{len(target)}; an alignment needs one line for each sentence pair",
            path,
        )
    # Few links are distinct, so each spelling is parsed once.
    words = text.vocabulary.words
    spelled = torch.tensor([_parse_link(word) for word in words], dtype=torch.int32, device=CPU)
    lengths = torch.stack([source.ids.lengths, target.ids.lengths], 1).int().cpu()

    def parse(first: int) -> Ragged:
        ids = text.ids.slice(first, first + _RUN_LINES)
        links = ids.with_values(spelled.view(-1, 2).index_select(0, ids.values))
        rows = links.row_ids()
        is_wrong = (links.values < 0) | (links.values >= lengths.index_select(0, rows + first))
        if is_wrong.any():
            wrong = int(is_wrong.nonzero()[0, 0])
            line = first + int(rows[wrong])
            raise InputError(
                _explain(words[ids.values[wrong]], *lengths[line].tolist()), path, line + 1
            )
        return _sorted_without_repeats(links, rows)

    runs = map_threads(parse, range(0, max(len(text), 1), _RUN_LINES))
    return Ragged.concatenate(runs).to(source.device)


def write_links(path: StrPath, links: Ragged) -> None:
    """Write one line per sentence pair, to standard output if `path` is `-`."""
    runs = (
        links.slice(first, first + _RUN_LINES) for first in range(0, links.row_count, _RUN_LINES)
    )
    with open_output(path) as stream:
        stream.writelines(stream_threads(_format_links, runs))


def _format_links(links: Ragged) -> bytes:
    links = links.to(CPU)
    firsts, ids = number_by_first_occurrence((links.values[:, 0].long() << 32) | links.values[:, 1])
    spellings = Vocabulary.from_words([f"{i}-{j}" for i, j in links.values[firsts].tolist()])
    return spellings.spell(links.with_values(ids)).values.numpy().tobytes()


def _parse_link(word: str) -> tuple[int, int]:
    match = _LINK.fullmatch(word)
    return (int(match[1]), int(match[2])) if match else _MALFORMED


def _explain(word: str, source_length: int, target_length: int) -> str:
    if _parse_link(word) == _MALFORMED:
        return f"{word[:40]!r} is not a link; write a source and a target position, as in 0-0 1-2"
    return (
        f"link {word} is out of range for {source_length} source and {target_length} target "
        "words; positions count from 0, source first, in the same tokenized text"
    )


def _sorted_without_repeats(links: Ragged, rows: Tensor) -> Ragged:
    if len(rows) == 0:
        return links
    height, width = (links.values.amax(0) + 1).tolist()
    keys = (rows * height + links.values[:, 0]) * width + links.values[:, 1]
    kept = group_keys(keys).first
    offsets = torch.searchsorted(rows[kept], torch.arange(len(links.offsets), device=CPU))
    return Ragged(links.values.index_select(0, kept), offsets)
