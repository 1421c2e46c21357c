"""Writes ARPA files, and reads them as KenLM, SRILM and IRSTLM write them."""

import logging
import re
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain, groupby, islice
from operator import attrgetter, itemgetter
from typing import NamedTuple, NoReturn

import torch
from torch import Tensor

from mt_torch.corpus.lines import Block, open_output, read_blocks
from mt_torch.errors import InputError, StrPath
from mt_torch.kernels.devices import CPU
from mt_torch.kernels.threads import stream_threads
from mt_torch.lm.linking import Linker, ListedNGrams, RepeatedNGramError
from mt_torch.lm.ngrams import END, LOG_ZERO, START, UNKNOWN, NGramTable
from mt_torch.tensors.hashing import ABSENT
from mt_torch.tensors.numbers import format_floats, parse_floats
from mt_torch.tensors.ragged import Ragged
from mt_torch.tensors.tokens import TAB, Tokens, byte_tensor
from mt_torch.tensors.vocabulary import Vocabulary

logger = logging.getLogger(__name__)

MISSING_WORD_SCORE = -100.0  # as in KenLM
_MAX_MAGNITUDE = 1e6  # Sums of scores must stay finite.
_BLOCK_BYTES = 1 << 22
_BLOCK_NGRAMS = 1 << 15
_DECIMALS = 7
_HEADING = re.compile(rb"\\(?:data\\|end\\|\d+-grams:)(?=[ \t]*\n)")
_COUNT = re.compile(r"ngram\s+(\d{1,9})\s*=\s*(\d{1,18})")
_DATA, _END = "\\data\\", "\\end\\"


class _Heading(NamedTuple):
    text: str
    line: int


_Section = tuple[_Heading, Iterator[Block]]


def read_arpa(path: StrPath) -> NGramTable:
    """Read a model onto the CPU. It gets `<s>`, `</s>` and `<unk>` if it lacks them."""
    sections = _sections(path)
    header = next((blocks for heading, blocks in sections if heading.text == _DATA), None)
    if header is None:
        raise InputError(f"is not an ARPA file (no {_DATA} line) or an mt_torch model", path)
    counts = _read_counts(header, path)
    lists = (_List(order, count, sections, path) for order, count in enumerate(counts, 1))
    done = [next(lists)]
    vocabulary, unigrams = _add_markers(*done[0].read_unigrams(), path)
    linker = Linker(unigrams)
    for listed in lists:
        linker.add_order(partial(listed.read_block, vocabulary), listed.blocks)
        listed.check_count()
        done.append(listed)
    _expect(sections, _END, path)
    for _ in sections:  # A compressed file's checksum comes last.
        pass
    linker.orders[-1].backoffs.zero_()
    _clamp_positive_scores([ngrams.scores for ngrams in linker.orders], path)
    try:
        table = linker.finish(vocabulary)
    except RepeatedNGramError as error:
        line = done[error.order - 1].line_of(error.row)
        raise InputError("this n-gram is listed twice; remove one", path, line) from None
    if UNKNOWN in vocabulary.words:
        return table
    words = [UNKNOWN if word == UNKNOWN.upper() else word for word in vocabulary.words]
    return NGramTable(Vocabulary.from_words(words), table.orders)


def _sections(path: StrPath) -> Iterator[_Section]:
    for heading, pieces in groupby(_pieces(path), itemgetter(0)):
        yield heading, map(itemgetter(1), pieces)


def _pieces(path: StrPath) -> Iterator[tuple[_Heading, Block]]:
    """Blocks cut at headings, each with the heading above it. Every heading has at least one."""
    heading = _Heading("", 0)
    for data, line in read_blocks(path, _BLOCK_BYTES):
        if line == 1 and data.lstrip().startswith(b"iARPA"):
            cause = "is in IRSTLM's intermediate format; convert it with compile-lm --text=yes"
            raise InputError(cause, path)
        start = 0
        for match in _HEADING.finditer(data) if b"\\" in data else ():
            line_start = data.rfind(b"\n", 0, match.start()) + 1
            if not data[line_start : match.start()].strip():
                yield heading, Block(data[start:line_start], line)
                line += data.count(b"\n", start, line_start)
                heading, start = _Heading(match[0].decode(), line), match.end()
        yield heading, Block(data[start:], line)


def _expect(sections: Iterator[_Section], wanted: str, path: StrPath) -> _Section:
    section = next(sections, None)
    if section is None:
        raise InputError(f"is truncated: it ends before the line {wanted}", path)
    heading = section[0]
    if heading.text != wanted:
        cause = f"has {heading.text} where the header calls for {wanted}"
        raise InputError(cause, path, heading.line)
    return section


def _read_counts(blocks: Iterable[Block], path: StrPath) -> list[int]:
    counts: list[int] = []
    for block in blocks:
        for number, line in enumerate(map(str.strip, block.lines()), block.first_line):
            match = _COUNT.fullmatch(line)
            if match and int(match[1]) == len(counts) + 1:
                counts.append(int(match[2]))
            elif line:
                raise InputError(f"expected 'ngram {len(counts) + 1}=COUNT'", path, number)
    if not counts:
        raise InputError(f"has no 'ngram 1=COUNT' line after {_DATA}", path)
    return counts


class _List:
    """The section of one order. Its blocks may be read side by side."""

    def __init__(self, order: int, count: int, sections: Iterator[_Section], path: StrPath) -> None:
        self.order, self.count, self.path = order, count, path
        self.heading, self.blocks = _expect(sections, f"\\{order}-grams:", path)
        self._lines: list[range] = []  # of the n-grams that were read

    def read_unigrams(self) -> tuple[Vocabulary, ListedNGrams]:
        parts = list(self.blocks)
        entries = self._entries(Block(b"".join(part.data for part in parts), parts[0].first_line))
        vocabulary, ids = Vocabulary.build(entries.tokens, entries.words[:, 0])
        repeated = ids != torch.arange(len(ids), device=CPU)
        entries.refuse(repeated, entries.words, "the word '{}' is listed twice; remove one")
        unigrams = ListedNGrams(ids[:, None], *entries.numbers())
        self.check_count()
        return vocabulary, unigrams

    def read_block(self, vocabulary: Vocabulary, block: Block) -> ListedNGrams:
        entries = self._entries(block)
        numbers, words = entries.numbers(), entries.words.view(-1)
        ids = vocabulary.hash_index.find(entries.tokens.hashes.index_select(0, words))
        entries.refuse(ids == ABSENT, words, "the word '{}' is not among the 1-grams")
        return ListedNGrams(ids.view(-1, self.order), *numbers)

    def check_count(self) -> None:
        if (found := sum(map(len, self._lines))) != self.count:
            cause = f"{found} {self.order}-grams follow, but the header announces {self.count}"
            cause += "; the file is truncated or was edited"
            raise InputError(cause, self.path, self.heading.line)

    def line_of(self, row: int) -> int:
        lines = chain.from_iterable(sorted(self._lines, key=attrgetter("start")))
        return next(islice(lines, row, None))

    def _entries(self, block: Block) -> "_Entries":
        entries = _Entries(block, self.order, self.path)
        lines = entries.lines
        _, sizes = (lines - torch.arange(len(lines), device=CPU)).unique_consecutive(False, True)
        firsts = lines[sizes.cumsum(0) - sizes]
        self._lines.extend([*map(range, firsts.tolist(), (firsts + sizes).tolist())])
        return entries


class _Entries:
    """The lines of a block that are not blank: a score, `order` words and perhaps a back-off."""

    def __init__(self, block: Block, order: int, path: StrPath) -> None:
        self.path, self.first_line = path, block.first_line
        self.tokens = Tokens.split(byte_tensor(block.data))
        fields = self.tokens.offsets.diff()
        rows = fields.nonzero().squeeze(1)
        self.lines = rows + block.first_line
        self.firsts = self.tokens.offsets.index_select(0, rows)
        extra = fields.index_select(0, rows) - (order + 1)
        cause = f"expected a log probability, {order} word(s) and perhaps a back-off"
        self.refuse((extra < 0) | (extra > 1), self.firsts, f"{cause}; is the file truncated?")
        self.with_backoff = extra.nonzero().squeeze(1)
        self.words = self.firsts[:, None] + torch.arange(1, order + 1, device=CPU)

    def numbers(self) -> tuple[Tensor, Tensor]:
        """Scores and back-offs."""
        scores = self._parse(self.firsts, "log probability")
        backoffs = self._parse(self.words[:, -1].index_select(0, self.with_backoff) + 1, "back-off")
        return scores, torch.zeros_like(scores).index_copy_(0, self.with_backoff, backoffs)

    def refuse(self, wrong: Tensor, positions: Tensor, cause: str) -> None:
        """Raise for the first of the tokens at `positions` that is `wrong`, if there is one."""
        if wrong.any():
            self._fail(int(positions.view(-1)[wrong][0]), cause)

    def _parse(self, positions: Tensor, meaning: str) -> Tensor:
        values = parse_floats(self.tokens, positions).float()
        wrong = ~(values.abs() < _MAX_MAGNITUDE)
        if wrong.any():
            infinities = Vocabulary.from_words(["-inf", "-Inf", "-INF", "-Infinity"]).tokens.hashes
            is_zero = wrong & ((values < 0) | torch.isin(self.tokens.hashes[positions], infinities))
            self.refuse(wrong & ~is_zero, positions, f"expected a {meaning}, but found '{{}}'")
            values[is_zero] = LOG_ZERO
        return values

    def _fail(self, token: int, cause: str) -> NoReturn:
        text, starts, ends, _, offsets = self.tokens
        spelling = text[starts[token] : ends[token]].numpy().tobytes().decode()
        line = self.first_line + int((offsets[1:] <= token).sum())
        raise InputError(cause.format(spelling[:80]), self.path, line)


def _add_markers(
    vocabulary: Vocabulary, unigrams: ListedNGrams, path: StrPath
) -> tuple[Vocabulary, ListedNGrams]:
    missing = [word for word in (UNKNOWN, START, END) if word not in vocabulary.words]
    if UNKNOWN in missing and UNKNOWN.upper() in vocabulary.words:
        missing.remove(UNKNOWN)
    if not missing:
        return vocabulary, unigrams
    for word in missing:
        logger.warning(
            "%s lacks %s, which gets log10 probability %g.", path, word, MISSING_WORD_SCORE
        )
    vocabulary, (_, ids) = Vocabulary.union([vocabulary, Vocabulary.from_words(missing)])
    zeros = unigrams.scores.new_zeros(len(missing))
    added = ListedNGrams(ids[:, None], zeros + MISSING_WORD_SCORE, zeros)
    return vocabulary, ListedNGrams(*map(torch.cat, zip(unigrams, added, strict=True)))


def _clamp_positive_scores(orders: list[Tensor], path: StrPath) -> None:
    if count := sum(int((scores > 0).count_nonzero()) for scores in orders):
        logger.warning("%s has %d positive log probabilities, which are read as 0.", path, count)
        for scores in orders:
            scores.clamp_(max=0)


def write_arpa(table: NGramTable, path: StrPath) -> None:
    """Write a model, compressed if the name says so."""
    counts = [len(ngrams.words) for ngrams in table.orders]
    with open_output(path) as stream:
        stream.write(b"\\data\\\n")
        stream.writelines(b"ngram %d=%d\n" % pair for pair in enumerate(counts, 1))
        for order, count in enumerate(counts, 1):
            stream.write(b"\n\\%d-grams:\n" % order)
            firsts = range(0, count, _BLOCK_NGRAMS)
            stream.writelines(stream_threads(partial(_format_block, table, order), firsts))
        stream.write(b"\n\\end\\\n")


def _format_block(table: NGramTable, order: int, first: int) -> bytes:
    ngrams = table.orders[order - 1]
    stop, device = min(first + _BLOCK_NGRAMS, len(ngrams.words)), ngrams.words.device
    words = table.spell_out(order, torch.arange(first, stop, device=device))
    rows = Ragged(words.view(-1), torch.arange(len(words) + 1, device=device) * order)
    columns = [format_floats(ngrams.scores[first:stop], _DECIMALS), table.vocabulary.spell(rows)]
    if order < len(table.orders):
        columns.append(format_floats(ngrams.backoffs[first:stop], _DECIMALS))
    return _paste(columns).numpy().tobytes()


def _paste(columns: list[Ragged]) -> Tensor:
    """Join the lines of several columns with tabs."""
    for column in columns[:-1]:
        column.values.index_fill_(0, column.offsets[1:] - 1, TAB)
    cells = Ragged.concatenate(columns)
    numbers = torch.arange(cells.row_count, device=cells.device)
    return cells.select(numbers.view(len(columns), -1).T.flatten()).values
