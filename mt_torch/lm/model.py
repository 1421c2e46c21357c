"""The n-gram language model that users hold: training, loading, saving and scoring."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from os import PathLike
from pathlib import Path
from typing import Any, TypeVar

import torch
from torch import Tensor, nn

from mt_torch.corpus.arguments import TextLike, as_lines
from mt_torch.corpus.lines import Block, clean_block, open_input, open_output, raw_blocks
from mt_torch.corpus.tokenized import as_text
from mt_torch.errors import InputError, StrPath
from mt_torch.jobs.progress import progress
from mt_torch.jobs.storage import load_tensors, refuse_replacing, save_tensors
from mt_torch.jobs.writing import is_stream
from mt_torch.kernels.devices import BatchSize, Device, choose_device
from mt_torch.kernels.threads import map_batches, stream_threads
from mt_torch.lm.arpa import read_arpa, write_arpa
from mt_torch.lm.automaton import Automaton
from mt_torch.lm.compilation import compile_automaton, decompile_automaton
from mt_torch.lm.estimation import estimate_table
from mt_torch.lm.ngrams import END, START, UNKNOWN, NGramTable
from mt_torch.lm.scoring import score_rows
from mt_torch.lm.settings import NGramSettings
from mt_torch.tensors.batching import halving_lines
from mt_torch.tensors.hashing import ABSENT
from mt_torch.tensors.numbers import format_floats
from mt_torch.tensors.ragged import Ragged
from mt_torch.tensors.text import Text
from mt_torch.tensors.tokens import NEWLINE, SPACE, Tokens, byte_tensor, join_lines
from mt_torch.tensors.vocabulary import Vocabulary

_KIND = "language model"
_COMPRESSED = (".gz", ".xz", ".bz2")
_LINES = BatchSize(1 << 13, 1 << 20)
_DECIMALS = 6
_ARPA_PREAMBLE = 1 << 16  # bytes of comments that may come before the data
_BLOCK_BYTES = BatchSize(1 << 22, 1 << 24, item_bytes=30)

Result = TypeVar("Result")


@dataclass(frozen=True)
class Perplexity:
    """The result of `NGramModel.perplexity`. Tokens are the words and one end per sentence."""

    tokens: int
    unknown_words: int
    log10_total: float
    log10_unknown: float  # the unknown words' share of the total

    @property
    def with_unknown(self) -> float:
        return _power_of_ten(-self.log10_total / self.tokens)

    @property
    def without_unknown(self) -> float:
        known = self.log10_total - self.log10_unknown
        return _power_of_ten(-known / (self.tokens - self.unknown_words))

    def __str__(self) -> str:
        return (
            f"Perplexity with unknown words:\t{self.with_unknown:.4f}\n"
            f"Perplexity without unknown words:\t{self.without_unknown:.4f}\n"
            f"Unknown words:\t{self.unknown_words}\n"
            f"Tokens:\t{self.tokens}"
        )


class NGramModel(nn.Module):
    """A back-off model of any order. Its vocabulary always has `<s>`, `</s>` and `<unk>`."""

    rows: Tensor

    def __init__(self, vocabulary: Vocabulary, rows: Tensor, order: int) -> None:
        """`rows` is laid out as `lm.automaton` describes."""
        super().__init__()
        self.vocabulary, self.order = vocabulary, order
        self.register_buffer("rows", rows)
        markers = vocabulary.find([UNKNOWN, START, END]).tolist()
        if ABSENT in markers:
            raise InputError(f"a language model needs the words {UNKNOWN}, {START} and {END}")
        self.unknown_word, self.start_word, self.end_word = markers
        self._start_state = int(rows[1 + self.start_word, 2])

    @staticmethod
    def fit(text: Text | TextLike, *, device: Device = "auto", **settings: Any) -> "NGramModel":
        """Train on tokenized sentences, skipping empty ones. `settings` are `NGramSettings`."""
        checked, chosen = NGramSettings.of(**settings), choose_device(device)
        path = text if isinstance(text, str | PathLike) else None
        return NGramModel.from_table(estimate_table(as_text(text).to(chosen), checked, path=path))

    @staticmethod
    def from_table(table: NGramTable) -> "NGramModel":
        """A model on the table's device."""
        vocabulary, order, handed = table.vocabulary, len(table.orders), [table]
        del table  # So that it can be freed while it is compiled.
        return NGramModel(vocabulary, compile_automaton(handed.pop()), order)

    @staticmethod
    def load(path: StrPath, device: Device = "auto") -> "NGramModel":
        """Read an ARPA file, compressed or not, or map a native file into memory."""
        chosen = choose_device(device)
        if not _is_native(path):
            return NGramModel.from_table(read_arpa(path)).to(chosen)
        tensors, settings = load_tensors(path, _KIND)
        model = NGramModel(Vocabulary(tensors["words"]), tensors["rows"], settings["order"])
        return model.to(chosen)

    def save(self, path: StrPath, overwrite: bool = True) -> None:
        """Write ARPA if the name ends in `.arpa`, `.gz`, `.xz` or `.bz2`, or else a native file."""
        refuse_output(path, overwrite)
        if names_arpa(path):
            write_arpa(self.table(), path)
        else:
            tensors = {"words": self.vocabulary.spellings, "rows": self.rows}
            save_tensors(path, _KIND, tensors, {"order": self.order})

    @property
    def device(self) -> torch.device:
        return self.rows.device

    @property
    def automaton(self) -> Automaton:
        return Automaton(self.rows, self._start_state, self.end_word)

    def table(self) -> NGramTable:
        """The model's n-grams, listed anew on each call."""
        return decompile_automaton(self.rows, self.vocabulary, self.order)

    def respelled(self, vocabulary: Vocabulary) -> "NGramModel":
        """The same model, sharing its memory, with word i spelled as word i of `vocabulary`."""
        if len(vocabulary) != len(self.vocabulary):
            raise ValueError(f"expected {len(self.vocabulary)} words, not {len(vocabulary)}")
        return NGramModel(vocabulary, self.rows, self.order)

    def encode(self, data: bytes) -> Ragged:
        """The int32 ids of UTF-8 lines, on the model's device. Other words become `<unk>`."""
        tokens = Tokens.split(byte_tensor(data).to(self.device))
        ids = self.vocabulary.index_on(self.device).find(tokens.hashes, self.unknown_word)
        return Ragged(ids, tokens.offsets)

    def score(self, lines: Iterable[str]) -> Tensor:
        """The log10 probability of each tokenized sentence, its end included: float32 [L]."""

        def score_block(data: bytes) -> Tensor:
            return self.score_words(self.encode(data)).totals().float()

        def score_part(first: int) -> Tensor:
            return torch.cat(halving_lines(score_block, join_lines(rows[first : first + size])))

        rows = lines if isinstance(lines, str) else as_lines(lines)
        size = _LINES.on(self.device)
        return torch.cat(map_batches(score_part, range(0, len(rows) or 1, size), self.device))

    def perplexity(self, text: TextLike) -> Perplexity:
        """The perplexity of tokenized sentences, or of a file of any size."""

        def tally(ids: Ragged) -> tuple[int, int, float, float]:
            scores = self.score_words(ids).values.double()
            cells = score_cells(ids, ids.values == self.unknown_word)
            return len(scores), len(cells), float(scores.sum()), float(scores[cells].sum())

        if isinstance(text, str | PathLike):
            path, tallies = text, list(_map_blocks(tally, self, text))
        else:
            path, data = None, join_lines(as_lines(text))
            tallies = halving_lines(lambda part: tally(self.encode(part)), data) if data else []
        if not tallies:
            raise InputError("the text is empty, so it has no perplexity", path)
        return Perplexity(*map(sum, zip(*tallies, strict=True)))

    def forward(self, lines: Iterable[str]) -> Tensor:
        return self.score(lines)

    def score_words(self, ids: Ragged, sentence_markers: bool = True) -> Ragged:
        """The float32 log10 probability of each word, given as ids of this model's vocabulary.

        With markers each row starts after `<s>` and gets one more entry, for `</s>`. Without, its
        first word has no context.
        """
        ids = Ragged(ids.values.int().contiguous(), ids.offsets.contiguous()).to(self.device)
        lowest, highest = ids.values.aminmax() if len(ids.values) else (0, 0)
        if (lowest < 0) | (highest >= len(self.vocabulary)):
            raise InputError("a word id is outside the model's vocabulary; use `unknown_word`")
        return score_rows(self.automaton, ids, sentence_markers)

    def extra_repr(self) -> str:
        return f"order={self.order}, words={len(self.vocabulary)}"


def score_cells(ids: Ragged, is_chosen: Tensor) -> Tensor:
    """Where the chosen words [N] stand in `score_words(ids)`, whose rows also hold their ends."""
    words = is_chosen.nonzero().squeeze(1)
    return words + torch.searchsorted(ids.offsets[1:], words, right=True)


def names_arpa(path: StrPath) -> bool:
    """Whether a name ends in `.arpa`, `.gz`, `.xz` or `.bz2`, or is `-`."""
    return path == "-" or Path(path).suffix.lower() in (".arpa", *_COMPRESSED)


def refuse_output(path: StrPath, overwrite: bool = True) -> None:
    """Raise unless `save` could write. It replaces only a language model."""
    if not names_arpa(path):
        refuse_replacing(path, _KIND, overwrite)
    elif not is_stream(path) and Path(path).is_file() and Path(path).stat().st_size:
        if not overwrite:
            raise InputError("already exists; choose another name, or ask to overwrite it", path)
        with open_input(path) as stream:
            if b"\\data\\" not in stream.read(_ARPA_PREAMBLE):
                raise InputError("exists and is no ARPA file; choose another name", path)


def _is_native(path: StrPath) -> bool:
    if path == "-" or not Path(path).is_file():
        return False
    with Path(path).open("rb") as file:
        start = file.read(16)
    if start.startswith(b"mmap lm http"):
        raise InputError("is in KenLM's binary format; give the ARPA file it was built from", path)
    return start[4:9] == b"\0\0\0\0{"  # Safetensors: the length of a JSON header, then the header.


def write_scores(
    model: NGramModel, text: StrPath, output: StrPath = "-", per_word: bool = False
) -> None:
    """Write each line's log10 probability, or else that of each of its words and of its end."""

    def score(ids: Ragged) -> bytes:
        scores = model.score_words(ids)
        if not per_word:
            return format_floats(scores.totals(), _DECIMALS).values.numpy().tobytes()
        numbers, offsets = format_floats(scores.values, _DECIMALS)
        numbers.index_fill_(0, offsets[1:] - 1, SPACE)
        numbers.index_fill_(0, offsets[scores.offsets[1:].cpu()] - 1, NEWLINE)
        return numbers.numpy().tobytes()

    with open_output(output) as stream:
        for lines in _map_blocks(score, model, text):
            stream.write(lines)
            if text == "-":
                stream.flush()


def _map_blocks(
    function: Callable[[Ragged], Result], model: NGramModel, text: StrPath
) -> Iterator[Result]:
    def apply(data: bytes) -> tuple[Result, int]:
        ids = model.encode(data)
        return function(ids), ids.row_count

    def process(block: Block) -> list[tuple[Result, int]]:
        return halving_lines(apply, clean_block(block, text).data)

    blocks = raw_blocks(text, _BLOCK_BYTES.on(model.device))
    # Reading ahead would keep the answer from someone who types, or from a waiting program.
    results = map(process, blocks) if text == "-" else stream_threads(process, blocks)
    with progress("Scoring lines") as advance:
        for result, lines in chain.from_iterable(results):
            yield result
            advance(lines)


def _power_of_ten(exponent: float) -> float:
    return 10**exponent if exponent < 308 else torch.inf
