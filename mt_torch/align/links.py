"""Word alignments, and their "0-0 1-2" file format.

An alignment is a `Ragged` with one row per sentence pair. Its values are int32 [N, 2] links
(source position, target position), counted from 0, sorted within a row and without repeats.

GIZA++'s `A3.final` files are read too. They have three lines for each sentence pair:

    # Sentence pair (1) source length 2 target length 3 alignment score : 0.01
    la maison rouge
    NULL ({ 1 }) red ({ 3 }) house ({ 2 })
"""

import re
from collections.abc import Iterable
from os import PathLike

import torch
from torch import Tensor

from mt_torch.corpus.arguments import TextLike
from mt_torch.corpus.lines import open_output
from mt_torch.corpus.tokenized import as_text
from mt_torch.errors import InputError, StrPath
from mt_torch.kernels.devices import CPU
from mt_torch.kernels.threads import map_threads, stream_threads
from mt_torch.tensors.numbers import parse_floats
from mt_torch.tensors.ragged import Ragged, offsets_of
from mt_torch.tensors.sorting import group_keys
from mt_torch.tensors.text import Text, count_equal_lines, count_leading
from mt_torch.tensors.vocabulary import Vocabulary, number_by_first_occurrence

_LINK = re.compile(r"([0-9]{1,9})-([0-9]{1,9})")
_MALFORMED = (-1, -1)
_RUN_LINES = 1 << 15


def read_links(links: TextLike, source: Text, target: Text) -> Ragged:
    """Read a corpus' alignment from a file or its lines, onto the corpus' device."""
    name = links if isinstance(links, str | PathLike) else "the alignment"
    return parse_links(as_text(links, "the alignment"), source, target, name)


def are_link_lines(items: Iterable[object]) -> bool:
    """Whether these are the lines of one alignment, and not the names of several."""
    return all(isinstance(item, str) and not _LINK.sub("", item).strip() for item in items)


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


def is_giza(text: Text) -> bool:
    return len(text) > 0 and text.slice(0, 1).lines()[0].startswith("# Sentence pair")


def parse_giza(text: Text, source: Text, target: Text, path: StrPath) -> Ragged:
    """Unsorted links on the CPU. The file spells the sentences out, which shows its direction."""
    if len(text) != 3 * len(source):
        cause = (
            f"has {len(text):,} lines, but GIZA++ writes three for each of {len(source):,} pairs"
        )
        raise InputError(f"{cause}; merge MGIZA's parts, and give the corpus that it aligned", path)
    middles = 3 * torch.arange(len(source), device=CPU) + 1
    plain, listed = text.select(middles), text.ids.select(middles + 1)
    as_target, as_source = (
        count_equal_lines(plain.ids_in(side.vocabulary), side.ids.to(CPU))
        for side in (target, source)
    )
    is_forward = as_target >= as_source
    if (matching := max(as_target, as_source)) < len(source):
        cause = "is not this pair's source or target; give the corpus that GIZA++ aligned"
        raise InputError(cause, path, 3 * matching + 2)

    rows = listed.row_ids()
    opens, closes = (listed.values == bracket for bracket in text.vocabulary.find(["({", "})"]))
    opened, closed = offsets_of(opens), offsets_of(closes)
    words = opened[1:] - opened[listed.offsets][rows] - 2  # NULL is -1.
    is_link = (opened[1:] > closed[1:]) & ~opens & (words >= 0)
    spellings = torch.arange(len(text.vocabulary), device=CPU)
    others = parse_floats(text.vocabulary.tokens, spellings)[listed.values] - 1

    expected = (source if is_forward else target).ids.lengths.cpu() + 1
    is_wrong = (opened[listed.offsets].diff() != expected) | (closed != opened)[listed.offsets[1:]]
    fits = (others >= 0) & (others < plain.ids.lengths[rows]) & (others == others.floor())
    is_wrong[rows[is_link & ~fits]] = True
    if is_wrong.any():
        cause = "should list NULL and each word of this pair with its links, as in red ({ 3 })"
        raise InputError(cause, path, 3 * count_leading(~is_wrong) + 3)
    sides = (words, others.long()) if is_forward else (others.long(), words)
    return listed.with_values(torch.stack(sides, 1).int()).filter(is_link)
