"""Moses' text phrase tables and reordering tables, and its escapes for words.

To Moses, `|` separates factors and `[x]` is a non-terminal; to KenLM, a carriage return is a space.
`&` is escaped only where it would begin one of the escapes, so that `unescape` is an exact inverse.
"""

import math
import re
from contextlib import ExitStack
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from mt_torch.corpus.lines import open_output
from mt_torch.errors import InputError, StrPath
from mt_torch.jobs.progress import progress
from mt_torch.kernels.devices import CPU
from mt_torch.kernels.launch import Array, device_function, kernel
from mt_torch.kernels.threads import stream_threads
from mt_torch.phrases.moses_reader import read_moses_pairs
from mt_torch.phrases.quantizing import LOG_FLOOR
from mt_torch.phrases.table import PhraseTable
from mt_torch.phrases.trie import trie_phrases
from mt_torch.tensors.ragged import Ragged, offsets_of
from mt_torch.tensors.text import Text
from mt_torch.tensors.tokens import NEWLINE, SPACE, byte_tensor
from mt_torch.tensors.vocabulary import Vocabulary

_BAR, _MINUS, _PLUS, _POINT, _ZERO, _LETTER_E = b"|-+.0e"
_CHUNK_PAIRS = 1 << 15
_DIGITS = 6  # significant ones, as Moses writes
_LN_10 = math.log(10)
# The longest spellings with their space: "1.23456e+100", "255-255", and four times "|||".
_NUMBER_BYTES, _LINK_BYTES, _FRAME_BYTES = 13, 8, 16
_ESCAPES = {b"&": b"&amp;", b"|": b"&#124;", b"[": b"&#91;", b"]": b"&#93;", b"\r": b"&#13;"}
_CHARACTERS = {spelling: character for character, spelling in _ESCAPES.items()}
_ESCAPED = re.compile(b"|".join(_CHARACTERS))
_RESERVED = re.compile(rb"[|\r]")
_NON_TERMINAL = re.compile(rb"^\[(.*)\]$", re.MULTILINE)


def read_moses_table(
    path: StrPath,
    reordering_path: StrPath | None = None,
    score_count: int | None = None,
    only_for: Text | None = None,
) -> PhraseTable:
    """Read `source ||| target ||| scores [||| links [||| ...]]` lines onto the CPU.

    Every line needs `score_count` scores, by default as many as the first. The pairs of one
    source keep their order in the file, and repeated pairs stay separate. `only_for` skips most
    lines whose source is not in that text, so that a table need not fit in memory to be filtered.
    """
    return PhraseTable(*read_moses_pairs(path, reordering_path, score_count, only_for))


def write_moses_table(
    table: PhraseTable,
    path: StrPath,
    reordering_path: StrPath | None = None,
    counts: Tensor | None = None,
) -> None:
    """Write the words as they are spelled; `escape` makes any word fit for Moses.

    `counts` [P, 3] fills the optional field of target, source and pair counts. Pairs without
    reordering scores get no row in the reordering table.
    """
    for vocabulary in (table.source_vocabulary, table.target_vocabulary):
        if word := next((word for word in vocabulary.words if "|||" in word), None):
            raise InputError(f"cannot hold the word '{word}'; escape the vocabulary first", path)
    if reordering_path is not None and not table.pairs.has_reordering:
        raise InputError("cannot be written: the table has no reordering model", reordering_path)
    paths = [path] if reordering_path is None else [path, reordering_path]

    def format_chunk(first: int) -> list[Tensor]:
        rows = _Spelled.of(table, counts, first, min(first + _CHUNK_PAIRS, len(table)))
        phrase_lines = _format_lines(rows, is_reordering=False)
        if reordering_path is None:
            return [phrase_lines]
        reordering = table.pairs.reordering_of(slice(first, first + _CHUNK_PAIRS))
        rows = rows._replace(scores=reordering.cpu())
        return [phrase_lines, _format_lines(rows, is_reordering=True)]

    with ExitStack() as stack, progress("Writing phrase pairs", len(table)) as advance:
        streams = [stack.enter_context(open_output(name)) for name in paths]
        firsts = range(0, len(table), _CHUNK_PAIRS)
        for first, texts in zip(firsts, stream_threads(format_chunk, firsts), strict=True):
            for stream, text in zip(streams, texts, strict=True):
                stream.write(text.numpy().data)
            advance(min(_CHUNK_PAIRS, len(table) - first))


class _Spelled(NamedTuple):
    """R consecutive pairs, on the CPU. Each spelled phrase ends with a newline."""

    sources: Ragged  # the distinct source phrases, as bytes
    source_rows: Array  # [R] int64
    targets: Ragged  # R rows of bytes
    scores: Array  # [R, K] natural logs
    links: Ragged
    counts: Array  # [R, 3] or [R, 0] int32

    @staticmethod
    def of(table: PhraseTable, counts: Tensor | None, first: int, stop: int) -> "_Spelled":
        pairs, numbers = table.pairs, torch.arange(first, stop, device=table.device)
        nodes = torch.searchsorted(table.pair_offsets, numbers, right=True) - 1
        nodes, source_rows = nodes.unique_consecutive(return_inverse=True)
        counts = pairs.stored_scores[:, :0] if counts is None else counts
        return _Spelled(
            table.source_vocabulary.spell(trie_phrases(table.trie_keys, nodes)),
            source_rows.cpu(),
            table.target_vocabulary.spell(pairs.targets.select(numbers)),
            pairs.scores_of(slice(first, stop)).cpu().contiguous(),
            pairs.links.select(numbers).to(CPU),
            counts[first:stop].int().cpu().contiguous(),
        )


def _format_lines(rows: _Spelled, is_reordering: bool) -> Tensor:
    """Write each line into a slot that is long enough, then close the gaps."""
    numbers = rows.scores.shape[1] + rows.counts.shape[1]
    room = rows.sources.lengths[rows.source_rows] + rows.targets.lengths
    slots = offsets_of(
        room + _LINK_BYTES * rows.links.lengths + _NUMBER_BYTES * numbers + _FRAME_BYTES
    )
    text = torch.empty(int(slots[-1]), dtype=torch.uint8, device=CPU)
    lengths = torch.empty_like(room)
    _write_lines(len(room), rows, is_reordering, slots, text, lengths)
    if is_reordering:
        lengths *= rows.scores.any(1)
    return Ragged.from_slices(text, slots[:-1], lengths).values


@kernel(grain=512)
def _write_lines(
    row: int, rows: _Spelled, is_reordering: bool, slots: Array, text: Array, lengths: Array
) -> None:
    cursor = _put_phrase(text, slots[row], rows.sources, rows.source_rows[row])
    cursor = _put_phrase(text, cursor, rows.targets, row)
    for column in range(rows.scores.shape[1]):
        cursor = _put(text, _put_probability(text, cursor, rows.scores[row, column]), SPACE)
    if not is_reordering:
        cursor = _put_separator(text, cursor)
        for link in range(rows.links.offsets[row], rows.links.offsets[row + 1]):
            cursor = _put(text, _put_integer(text, cursor, rows.links.values[link, 0], 1), _MINUS)
            cursor = _put(text, _put_integer(text, cursor, rows.links.values[link, 1], 1), SPACE)
        if rows.counts.shape[1]:
            cursor = _put_separator(text, cursor)
        for column in range(rows.counts.shape[1]):
            cursor = _put(text, _put_integer(text, cursor, rows.counts[row, column], 1), SPACE)
    text[cursor - 1] = NEWLINE
    lengths[row] = cursor - slots[row]


# Each of these writes at `cursor`, and returns the position after what it wrote.


@device_function
def _put(text: Array, cursor: int, byte: int) -> int:
    text[cursor] = byte
    return cursor + 1


@device_function
def _put_separator(text: Array, cursor: int) -> int:
    text[cursor] = text[cursor + 1] = text[cursor + 2] = _BAR
    return _put(text, cursor + 3, SPACE)


@device_function
def _put_phrase(text: Array, cursor: int, phrases: Ragged, row: int) -> int:
    for byte in range(phrases.offsets[row], phrases.offsets[row + 1] - 1):
        cursor = _put(text, cursor, phrases.values[byte])
    return _put_separator(text, _put(text, cursor, SPACE))


@device_function
def _put_integer(text: Array, cursor: int, value: int, min_digits: int) -> int:
    rest, digits, power = np.uint32(value), 1, 10
    while power <= rest or digits < min_digits:
        digits, power = digits + 1, 10 * power
    for place in range(cursor + digits - 1, cursor - 1, -1):
        text[place] = _ZERO + rest % np.uint32(10)
        rest = np.uint32(rest // np.uint32(10))
    return cursor + digits


@device_function
def _put_probability(text: Array, cursor: int, log: float) -> int:
    """The exponential of a log score, in the manner of `%g`."""
    if log <= LOG_FLOOR:
        return _put(text, cursor, _ZERO)
    exponent = math.floor(log / _LN_10)
    mantissa = int(math.exp(log + (_DIGITS - 1 - exponent) * _LN_10) + 0.5)
    if mantissa == 10**_DIGITS:
        mantissa, exponent = mantissa // 10, exponent + 1
    leading_zeros = -exponent if -4 <= exponent <= 0 else 0
    # Write the digits one place to the right, then move the first ahead of the point.
    end = _put_integer(text, cursor + 1, mantissa, _DIGITS + leading_zeros)
    text[cursor], text[cursor + 1] = text[cursor + 1], _POINT
    while text[end - 1] == _ZERO:
        end -= 1
    end -= text[end - 1] == _POINT
    if exponent + leading_zeros == 0:
        return end
    end = _put(text, _put(text, end, _LETTER_E), _MINUS if exponent < 0 else _PLUS)
    return _put_integer(text, end, abs(exponent), 2)


def needs_escapes(vocabulary: Vocabulary) -> bool:
    """Whether Moses would misread some word as it is spelled."""
    spellings = _spellings(vocabulary)
    return bool(_RESERVED.search(spellings) or _NON_TERMINAL.search(spellings))


def escape(vocabulary: Vocabulary) -> Vocabulary:
    """Respell the few words that Moses cannot read. Ids never change."""
    spellings = _ESCAPED.sub(lambda match: _ESCAPES[b"&"] + match[0][1:], _spellings(vocabulary))
    spellings = _RESERVED.sub(lambda match: _ESCAPES[match[0]], spellings)
    spellings = _NON_TERMINAL.sub(_ESCAPES[b"["] + rb"\1" + _ESCAPES[b"]"], spellings)
    return Vocabulary(byte_tensor(spellings))


def unescape(vocabulary: Vocabulary) -> Vocabulary:
    """The inverse of `escape`. It refuses to give two words one spelling."""
    spellings = _ESCAPED.sub(lambda match: _CHARACTERS[match[0]], _spellings(vocabulary))
    plain = Vocabulary(byte_tensor(spellings))
    escaped_as: dict[str, str] = {}
    for word, escaped in zip(plain.words, vocabulary.words, strict=True):
        if escaped_as.setdefault(word, escaped) != escaped:
            raise InputError(
                f"both '{escaped_as[word]}' and '{escaped}' stand for '{word}', "
                "so these files are not escaped consistently"
            )
    return plain


def _spellings(vocabulary: Vocabulary) -> bytes:
    return vocabulary.spellings.numpy().tobytes()
