"""A parallel corpus laid out for EM: each sentence pair is a grid of word pairs.

Shapes: B sentence pairs in a batch, padded to I source and J target words; P distinct word pairs.
The batch axis comes last, so that both directions read contiguous rows of the same grid.
"""

import logging
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import torch
from torch import Tensor

from mt_torch.align.batches import plan_batches
from mt_torch.align.pair_numbering import list_pairs, number_cells
from mt_torch.errors import InputError
from mt_torch.jobs.parts import ONE_PROCESS, Job, Task, Tensors
from mt_torch.kernels.devices import CPU, BatchSize
from mt_torch.kernels.threads import map_threads
from mt_torch.tensors.ragged import Ragged, offsets_of
from mt_torch.tensors.text import Text
from mt_torch.tensors.vocabulary import Vocabulary

logger = logging.getLogger(__name__)

Result = TypeVar("Result")
Shape = tuple[int, ...]  # I, J, B

_BATCH_CELLS = BatchSize(1 << 20, 1 << 25, item_bytes=64)
_CELL_BYTES = 7  # with its share of laying it out, and of the links found
_PAIR_BYTES = 34  # its words, stems, counts and weights
_TOKEN_BYTES = 12
_ALL = slice(None)


class Grid(NamedTuple):
    """One batch. Padding has the id that follows the last word, or the last pair."""

    sentences: Tensor  # [B] int64 rows of the corpus
    words: tuple[Tensor, Tensor]  # int32: source [I, B], target [J, B]
    lengths: tuple[Tensor, Tensor]  # int64: source [B], target [B]
    pairs: Tensor  # [I, J, B] int32 word pairs


@dataclass(frozen=True)
class Grids:
    """The batches of a corpus, and the distinct pairs of words that meet in a sentence pair."""

    vocabularies: tuple[Vocabulary, Vocabulary]  # source, target
    pair_words: Tensor  # [2, P] int32: source words, target words
    batches: list[Grid]
    sentence_count: int  # with the skipped ones
    task: Task  # If it is on disk, so are the batches' cells.
    parts: list[tuple[int, int]]  # ranges of batches

    @staticmethod
    def build(source: Text, target: Text, max_length: int, job: Job = ONE_PROCESS) -> "Grids":
        """Lay out the pairs whose sides both have from 1 to `max_length` words."""
        if len(source) != len(target):
            raise InputError(
                f"the source has {len(source)} sentences and the target {len(target)}; "
                "each needs its translation on the same line"
            )
        lengths = torch.stack([source.ids.lengths, target.ids.lengths], 1)
        usable = _usable_pairs(lengths, max_length)
        sizing = _BATCH_CELLS._replace(item_bytes=0) if job.ranks.size > 1 else _BATCH_CELLS
        batch_cells = sizing.on(source.device)
        plan = plan_batches(lengths[usable], batch_cells)
        plan = [usable[batch] for batch in plan]
        in_order = torch.cat([usable[:0], *plan])
        first_pairs, pair_words = list_pairs(source.select(in_order), target.select(in_order))
        shapes = [(*lengths[batch].amax(0).tolist(), len(batch)) for batch in plan]
        costs = lengths.new_tensor([math.prod(shape) * _CELL_BYTES for shape in shapes])
        held = pair_words.shape[1] * _PAIR_BYTES + int(lengths.sum()) * _TOKEN_BYTES
        inputs = [*source.ids, *target.ids, max_length, source.device.type, batch_cells]
        task = job.task("word alignment", inputs, held + int(costs.sum()))
        parts = task.split(costs, held) if plan else []

        def lay_out(part: tuple[int, int]) -> Tensors:
            partners, batches = Ragged(pair_words[1], first_pairs), slice(*part)
            return {"cells": _cells(source, target, partners, plan[batches], shapes[batches])}

        laid_out = zip(task.map("word grids", lay_out, parts), parts, strict=True)
        cells = [c for each, part in laid_out for c in _split(each["cells"], shapes[slice(*part)])]
        batches = [_grid(source, target, *batch) for batch in zip(plan, cells, strict=True)]
        vocabularies = source.vocabulary, target.vocabulary
        return Grids(vocabularies, pair_words, batches, len(source), task, parts)

    @property
    def device(self) -> torch.device:
        return self.pair_words.device

    @property
    def pair_count(self) -> int:
        return self.pair_words.shape[1]

    def require_pairs(self) -> None:
        if not self.batches:
            raise InputError(
                "there is no sentence pair to train on: each needs words on both sides, "
                "within the length limit"
            )

    def word_counts(self) -> tuple[Tensor, Tensor]:
        """How often each source word and each target word occurs in the batches: int64 [V]."""
        source, target = (
            torch.cat([batch.words[side].view(-1) for batch in self.batches]).bincount(
                minlength=len(vocabulary)
            )[: len(vocabulary)]
            for side, vocabulary in enumerate(self.vocabularies)
        )
        return source, target

    def map(self, function: Callable[[Grid], Result], among: slice = _ALL) -> list[Result]:
        """Apply `function` to each batch, side by side on a CPU."""
        batches = self.batches[among]
        if self.device != CPU:
            return [function(each._replace(pairs=each.pairs.to(self.device))) for each in batches]
        return map_threads(function, batches)


def _usable_pairs(lengths: Tensor, max_length: int) -> Tensor:
    is_empty = (lengths == 0).any(1)
    is_long = (lengths > max_length).any(1) & ~is_empty
    for count, cause in (
        (int(is_empty.sum()), "an empty side"),
        (int(is_long.sum()), f"more than {max_length} words on a side"),
    ):
        if count:
            logger.warning(f"Left {count:,} of {len(lengths):,} pairs unaligned: {cause}.")
    return (~(is_empty | is_long)).nonzero().squeeze(1)


def _padded(text: Text, sentences: Tensor) -> tuple[Tensor, Tensor]:
    """The words [longest, B] and the lengths [B] of some sentences."""
    starts = text.ids.offsets[sentences]
    lengths = text.ids.offsets[sentences + 1] - starts
    positions = torch.arange(int(lengths.max()), device=text.device)[:, None]
    words = text.ids.values[starts + positions.minimum(lengths - 1)]
    return words.masked_fill_(positions >= lengths, len(text.vocabulary)), lengths


def _grid(source: Text, target: Text, sentences: Tensor, cells: Tensor) -> Grid:
    words, lengths = zip(_padded(source, sentences), _padded(target, sentences), strict=True)
    return Grid(sentences, words, lengths, cells)


def _cells(
    source: Text, target: Text, partners: Ragged, plan: list[Tensor], shapes: list[Shape]
) -> Tensor:
    """The pairs of these batches, one batch after the other."""
    heights, widths, counts = torch.tensor(shapes, device=source.device).T
    # Pairs are numbered in [B, I, J] order, where the cells of a source token lie together.
    starts = offsets_of((heights * widths).repeat_interleave(counts))
    sentences = torch.cat(plan)
    sides = source.select(sentences), target.select(sentences)
    cells = number_cells(*sides, partners, starts, widths.repeat_interleave(counts))

    def put_batch_last(batch: Tensor) -> None:
        by_sentence = batch.view(batch.shape[2], -1).clone()
        batch.view(-1, batch.shape[2]).copy_(by_sentence.T)

    map_threads(put_batch_last, _split(cells, shapes))
    return cells


def _split(cells: Tensor, shapes: list[Shape]) -> list[Tensor]:
    batches = cells.split([*map(math.prod, shapes)])
    return [batch.view(shape) for batch, shape in zip(batches, shapes, strict=True)]
