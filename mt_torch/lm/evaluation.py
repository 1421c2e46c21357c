"""Scores and perplexity of text files of any size, a block at a time."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain
from typing import TypeVar

import torch

from mt_torch.corpus.lines import Block, clean_block, open_output, raw_blocks
from mt_torch.errors import InputError, StrPath
from mt_torch.jobs.progress import progress
from mt_torch.kernels.devices import BatchSize
from mt_torch.kernels.threads import stream_threads
from mt_torch.lm.model import NGramModel, score_cells
from mt_torch.tensors.batching import halving_lines
from mt_torch.tensors.numbers import format_floats
from mt_torch.tensors.ragged import Ragged
from mt_torch.tensors.tokens import NEWLINE, SPACE

Result = TypeVar("Result")

_DECIMALS = 6
_BLOCK_BYTES = BatchSize(1 << 22, 1 << 24, item_bytes=30)


@dataclass(frozen=True)
class Perplexity:
    """Tokens are the words and one end per sentence."""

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


def write_scores(
    model: NGramModel, text: StrPath, output: StrPath = "-", per_word: bool = False
) -> None:
    """Write each line's log10 probability, or else that of each of its words and of its end."""

    def score(ids: Ragged) -> bytes:
        scores = model.score_words(ids)
        if not per_word:
            totals = scores.with_values(scores.values.double()).sum()
            return format_floats(totals, _DECIMALS).values.numpy().tobytes()
        numbers, offsets = format_floats(scores.values, _DECIMALS)
        numbers.index_fill_(0, offsets[1:] - 1, SPACE)
        numbers.index_fill_(0, offsets[scores.offsets[1:].cpu()] - 1, NEWLINE)
        return numbers.numpy().tobytes()

    with open_output(output) as stream:
        for lines in _map_blocks(score, model, text):
            stream.write(lines)
            if text == "-":
                stream.flush()


def measure_perplexity(model: NGramModel, text: StrPath) -> Perplexity:
    """The perplexity of a tokenized file."""

    def tally(ids: Ragged) -> tuple[int, int, float, float]:
        scores = model.score_words(ids).values.double()
        cells = score_cells(ids, ids.values == model.unknown_word)
        return len(scores), len(cells), float(scores.sum()), float(scores[cells].sum())

    tallies = list(_map_blocks(tally, model, text))
    if not tallies:
        raise InputError("is empty, so it has no perplexity", text)
    return Perplexity(*map(sum, zip(*tallies, strict=True)))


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
