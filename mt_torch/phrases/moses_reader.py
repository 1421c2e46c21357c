"""Reads Moses' text phrase tables and `msd-bidirectional-fe` reordering tables."""

import logging
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple, TypeVar

import torch
from torch import Tensor

from mt_torch.corpus.lines import Block, clean_block, raw_blocks
from mt_torch.errors import InputError, StrPath
from mt_torch.kernels.devices import CPU
from mt_torch.kernels.launch import Array, device_function, kernel
from mt_torch.kernels.threads import stream_threads
from mt_torch.phrases.pairs import MAX_LINK_POSITION, REORDERING_SCORES, PhrasePairs
from mt_torch.phrases.quantizing import LOG_FLOOR
from mt_torch.phrases.trie import build_trie
from mt_torch.tensors.hashing import ABSENT, HashIndex, find_key, mix
from mt_torch.tensors.numbers import parse_floats
from mt_torch.tensors.ragged import Ragged, expand_ranges, offsets_of
from mt_torch.tensors.sorting import sort_keys
from mt_torch.tensors.text import Text
from mt_torch.tensors.tokens import NEWLINE, SPACE, TAB, Tokens, byte_lines, byte_tensor, hash_token
from mt_torch.tensors.vocabulary import Vocabulary

logger = logging.getLogger(__name__)

Parsed = TypeVar("Parsed")

_SOURCE, _TARGET, _SCORES, _LINKS, _FIELD_COUNT = range(5)
_BAR, _DASH, _ZERO, _NINE = b"|-09"
MAX_WORDS = 1000  # The trie takes a step for each word of the longest phrase.
_BLOCK_BYTES, _SIFTED_BLOCK_BYTES = 1 << 21, 1 << 23
_PADDING = bytes(16)
_SPREAD = 0x2545F4914F6CDD1D


class Sieve:
    """A phrase passes if its first word, and each pair of neighbours in it, occur in the text."""

    def __init__(self, text: Text) -> None:
        ids, words = text.ids.to(CPU), text.vocabulary.tokens.hashes
        hashes = words[ids.values]
        pairs = hashes + _SPREAD * hashes.roll(1).where(ids.positions() > 0, 0)
        self._index = HashIndex.build(torch.cat([words, pairs]).unique())

    def __call__(self, data: bytes) -> tuple[Tensor, Tensor, Tensor]:
        """Some lines as uint8 text, their numbers [L], and whether their sources pass: bool [L].

        Those that pass come with the first and the last, which show whether this is a whole table.
        """
        lines = byte_lines(data, _PADDING)
        passes = torch.empty(lines.row_count, dtype=torch.bool, device=CPU)
        _sift_line(len(passes), lines, self._index, passes)
        filled = (lines.lengths > 1).nonzero().squeeze(1)
        rows = passes.index_fill(0, torch.cat([filled[:1], filled[-1:]]), True).nonzero().squeeze(1)
        return lines.select(rows).values, rows, passes[rows]


def read_moses_pairs(
    path: StrPath, reordering_path: StrPath | None, score_count: int | None, only_for: Text | None
) -> tuple[Vocabulary, Vocabulary, Tensor, Tensor, PhrasePairs]:
    """What `PhraseTable` is made from. `read_moses_table` describes the arguments."""
    sieve = None if only_for is None else Sieve(only_for)
    parse = partial(_parse_pairs, score_count=score_count)
    parts = [part for part in _parse_blocks(path, parse, sieve) if part.first_line]
    if not parts:
        raise InputError("holds no phrase pairs", path)
    for part in parts:
        if part.scores.shape[1] != parts[0].scores.shape[1]:
            cause = _wrong_score_count(part.scores.shape[1], parts[0].scores.shape[1])
            raise InputError(cause, path, part.first_line)
    sources = Text.concatenate([part.sources for part in parts])
    targets = Text.concatenate([part.targets for part in parts])
    trie_keys, nodes = build_trie(sources.ids, len(sources.vocabulary))
    nodes, order = sort_keys(nodes)
    if reordering_path is None:
        reordering = torch.empty((len(order), 0), device=CPU)
    else:
        pair_hashes = torch.cat([part.pair_hashes for part in parts])
        reordering = _read_reordering(reordering_path, pair_hashes[order], sieve)
    pairs = PhrasePairs.of(
        targets.ids.select(order),
        torch.cat([part.scores for part in parts]).index_select(0, order),
        reordering,
        Ragged.concatenate([part.links for part in parts]).select(order),
    )
    pair_offsets = offsets_of(torch.bincount(nodes, minlength=len(trie_keys) + 1))
    return sources.vocabulary, targets.vocabulary, trie_keys, pair_offsets, pairs


class _Rows:
    """The R lines of a block that have a source phrase, cut into fields at `|||`."""

    def __init__(self, block: Block, path: StrPath, sieve: Sieve | None) -> None:
        self.path = path
        text, numbers, passes = (
            sieve(block.data) if sieve else (byte_tensor(block.data), None, True)
        )
        self.tokens = Tokens.split(text)
        line_count = len(self.tokens.offsets) - 1
        starts, lengths = torch.empty((2, _FIELD_COUNT, line_count), dtype=torch.int64, device=CPU)
        hashes = torch.empty(line_count, dtype=torch.int64, device=CPU)
        _find_fields(line_count, self.tokens, starts, lengths, hashes)
        numbers = torch.arange(line_count, device=CPU) if numbers is None else numbers
        self.lines = numbers + block.first_line
        self.refuse(
            (lengths[_SCORES] == 0) & (self.tokens.offsets.diff() > 0),
            lambda row: "has no scores; a line is 'source ||| target ||| scores'",
        )
        self.refuse(
            lengths[:_SCORES].amax(0) > MAX_WORDS,
            lambda row: f"has a phrase of over {MAX_WORDS:,} words; remove it",
        )
        kept = lengths[_SOURCE] > 0
        first = kept.nonzero()[:1]  # Each sum is over the first row, if there is one.
        self.score_count = int(lengths[_SCORES, first].sum())
        self.first_line = int(self.lines[first].sum())
        kept &= passes
        if not kept.all():
            starts, lengths, hashes = starts[:, kept], lengths[:, kept].contiguous(), hashes[kept]
            self.lines = self.lines[kept]
        self.starts, self.lengths = starts, lengths  # [fields, R] in tokens
        self.pair_hashes = hashes  # [R]

    def refuse(self, is_wrong: Tensor, cause: Callable[[int], str]) -> None:
        """Raise for the first row where `is_wrong` [R]."""
        if is_wrong.any():
            row = int(is_wrong.nonzero()[0])
            raise InputError(cause(row), self.path, int(self.lines[row]))

    def phrases(self, field: int) -> Text:
        vocabulary, ids = Vocabulary.build(self.tokens, self._members(field)[1])
        return Text(vocabulary, Ragged(ids, offsets_of(self.lengths[field])))

    def log_scores(self, count: int) -> Tensor:
        """The floored natural logs of the probabilities: float32 [R, count]."""
        found = self.lengths[_SCORES]
        rows, members = self._members(_SCORES)
        values = parse_floats(self.tokens, members)
        logs = values.log().clamp_(min=LOG_FLOOR).float()
        if not logs.sum().isfinite():
            self._refuse_token(~values.isfinite(), rows, members, "is not a number")
            cause = "is negative; scores must be probabilities, not their logarithms"
            self._refuse_token(values < 0, rows, members, cause)
        self.refuse(found != count, lambda row: _wrong_score_count(int(found[row]), count))
        return logs.view(len(found), count)

    def links(self) -> Ragged:
        rows, members = self._members(_LINKS)
        points = torch.empty((len(members), 2), dtype=torch.uint8, device=CPU)
        is_wrong = torch.empty(len(members), dtype=torch.bool, device=CPU)
        _parse_links(len(members), self.tokens, members, rows, self.lengths, points, is_wrong)
        cause = (
            "is not a link within the phrase pair, such as 0-1 "
            f"(source and target position, from 0 to at most {MAX_LINK_POSITION})"
        )
        self._refuse_token(is_wrong, rows, members, cause)
        return Ragged(points, offsets_of(self.lengths[_LINKS]))

    def _members(self, field: int) -> tuple[Tensor, Tensor]:
        return expand_ranges(self.starts[field], self.lengths[field])

    def _refuse_token(self, is_wrong: Tensor, rows: Tensor, members: Tensor, cause: str) -> None:
        if is_wrong.any():
            first = is_wrong.nonzero()[0]
            word = Vocabulary.build(self.tokens, members[first])[0].words[0]
            raise InputError(f"'{word}' {cause}", self.path, int(self.lines[rows[first]]))


class _Pairs(NamedTuple):
    """The phrase pairs of one block."""

    sources: Text
    targets: Text
    scores: Tensor
    links: Ragged
    pair_hashes: Tensor
    first_line: int  # 0 if the block has no rows


def _parse_blocks(
    path: StrPath, parse: Callable[[_Rows], Parsed], sieve: Sieve | None
) -> Iterator[Parsed]:
    blocks = raw_blocks(path, _SIFTED_BLOCK_BYTES if sieve else _BLOCK_BYTES)
    return stream_threads(lambda block: parse(_Rows(clean_block(block, path), path, sieve)), blocks)


def _parse_pairs(rows: _Rows, score_count: int | None) -> _Pairs:
    scores = rows.log_scores(score_count or rows.score_count)
    sources, targets = rows.phrases(_SOURCE), rows.phrases(_TARGET)
    return _Pairs(sources, targets, scores, rows.links(), rows.pair_hashes, rows.first_line)


def _read_reordering(path: StrPath, pair_hashes: Tensor, sieve: Sieve | None) -> Tensor:
    """The scores [P, 6] of the given pairs, from rows in any order. Of equal rows the last wins."""

    def parse(rows: _Rows) -> tuple[Tensor, Tensor]:
        return rows.pair_hashes, rows.log_scores(REORDERING_SCORES)

    parts = list(_parse_blocks(path, parse, sieve))
    hashes = torch.cat([pair_hashes[:0], *(hashes for hashes, _ in parts)])
    no_entry = torch.zeros((1, REORDERING_SCORES), device=CPU)
    scores = torch.cat([*(scores for _, scores in parts), no_entry])
    from_end = HashIndex.build(hashes.flip(0)).find(pair_hashes)
    if missing := int((from_end == ABSENT).sum()):
        logger.warning(
            f"{path} has no row for {missing:,} of {len(pair_hashes):,} phrase pairs; "
            "their reordering scores count as 0."
        )
    return scores.index_select(0, len(hashes) - 1 - from_end)


def _wrong_score_count(found: int, expected: int) -> str:
    return f"has {found} scores where {expected} are expected"


@device_function
def _is_separator(text: Array, start: int, end: int) -> bool:
    return end == start + 3 and text[start] == text[start + 1] == text[start + 2] == _BAR


@kernel(grain=4096)
def _sift_line(line: int, lines: Ragged, index: HashIndex, passes: Array) -> None:
    """It reads only as far as the first word that fails, since most lines go."""
    text, end, previous = lines.values, lines.offsets[line], 0
    passes[line] = True
    while True:
        while text[end] in (SPACE, TAB):
            end += 1
        start = end
        while text[end] not in (SPACE, TAB, NEWLINE):
            end += 1
        if start == end or _is_separator(text, start, end):
            return
        word = hash_token(text, start, end)
        if find_key(index, word + _SPREAD * previous) == ABSENT:
            passes[line] = False
            return
        previous = word


@kernel(grain=4096)
def _find_fields(line: int, tokens: Tokens, starts: Array, lengths: Array, hashes: Array) -> None:
    """Also hashes the source and target together, which is what joins the two tables."""
    token, stop, digest = tokens.offsets[line], tokens.offsets[line + 1], 0
    for field in range(_FIELD_COUNT):
        first = token
        while token < stop:
            if _is_separator(tokens.text, tokens.starts[token], tokens.ends[token]):
                break
            if field <= _TARGET:
                digest = mix(digest + field, tokens.hashes[token])
            token += 1
        starts[field, line], lengths[field, line] = first, token - first
        token += 1
    hashes[line] = digest


@kernel(grain=16384)
def _parse_links(
    link: int,
    tokens: Tokens,
    members: Array,
    rows: Array,
    lengths: Array,
    points: Array,
    is_wrong: Array,
) -> None:
    byte, end, wrong = tokens.starts[members[link]], tokens.ends[members[link]], False
    for side in range(2):
        first, position = byte, 0
        while _ZERO <= tokens.text[byte] <= _NINE and position <= MAX_LINK_POSITION:
            position = 10 * position + tokens.text[byte] - _ZERO
            byte += 1
        points[link, side] = position
        wrong |= byte == first or position > min(lengths[side, rows[link]] - 1, MAX_LINK_POSITION)
        if side == _SOURCE:
            wrong |= tokens.text[byte] != _DASH
            byte = min(byte + 1, end)
    is_wrong[link] = wrong or byte != end
