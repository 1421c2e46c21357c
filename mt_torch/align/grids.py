"""A parallel corpus laid out for EM: each sentence pair is a grid of word pairs.

Pairs of like lengths share a batch. Word pairs are numbered once, without hashing or sorting, so
that each round of EM only reads weights into the grids and adds their posteriors up again.

Shapes: B sentence pairs in a batch, padded to I source and J target words; P distinct word pairs.
The batch axis comes last, so that both directions read contiguous rows of the same grid.
"""

import logging
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor

from mt_torch.errors import InputError
from mt_torch.jobs.parts import ONE_PROCESS, Job, Task, Tensors
from mt_torch.kernels.devices import CPU, BatchSize
from mt_torch.kernels.intrinsics import atomic_add, prefetch
from mt_torch.kernels.launch import Array, kernel
from mt_torch.kernels.threads import map_threads
from mt_torch.tensors.ragged import Ragged, offsets_of
from mt_torch.tensors.sorting import sort_keys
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
_BATCH_OVERHEAD = 0.1  # The fixed cost of one more batch, as a share of a full one.
_LANES = {"cpu": 64, "cuda": 1024}
ONE_COUNT = 1 << 30  # Expected counts are int64 multiples of 1 / ONE_COUNT.
_NEGLIGIBLE = 1e-5
_AHEAD = 32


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


def plan_batches(lengths: Tensor, max_cells: int) -> list[Tensor]:
    """Split pairs with positive (source, target) lengths [S, 2] into batches of their indices.

    A batch of B pairs padded to I and J words has B * I * J cells: about `max_cells` at most.
    """
    sizes = lengths.cpu().numpy()
    pending = [np.arange(len(sizes))] if len(sizes) else []
    batches = []
    while pending:
        pairs = pending.pop()
        cells = len(pairs) * int(sizes[pairs].max(0).prod())
        cells_if_cut, *halves = min(
            (_best_cut(pairs, sizes, side) for side in (0, 1)), key=lambda cut: cut[0]
        )
        if cells - cells_if_cut > _BATCH_OVERHEAD * max_cells:
            pending += halves
        else:
            batches += np.array_split(pairs, min(len(pairs), -(-cells // max_cells)))
    if len(batches) == 1 and len(sizes) > 1:
        # A lone batch would run outside the pool, where sums depend on the number of threads.
        batches = np.array_split(batches[0], 2)
    return [torch.as_tensor(batch, device=lengths.device) for batch in batches]


def _best_cut(
    pairs: np.ndarray, sizes: np.ndarray, side: int
) -> tuple[int, np.ndarray, np.ndarray]:
    """The cut by one side's length that leaves the fewest cells: those cells, and both parts."""
    pairs = pairs[np.argsort(sizes[pairs, side], kind="stable")]
    cells = _cells_of_prefixes(sizes[pairs]) + _cells_of_prefixes(sizes[pairs[::-1]])[::-1]
    cut = int(cells.argmin())
    return int(cells[cut]), pairs[:cut], pairs[cut:]


def _cells_of_prefixes(sizes: np.ndarray) -> np.ndarray:
    longest = np.maximum.accumulate(sizes)
    return np.append(0, np.arange(1, len(sizes) + 1) * longest[:, 0] * longest[:, 1])


def list_pairs(source: Text, target: Text) -> tuple[Tensor, Tensor]:
    """Each source word's first pair [V + 1], and the pairs' source and target words [2, P]."""
    sentences = _by_word(source, source.ids.row_ids().int())[0]
    seen = _lane_tables(target)
    counts = sentences.offsets.new_empty(sentences.row_count)
    unlisted = Ragged(seen.new_empty(0), sentences.offsets)
    _find_partners(len(seen), sentences, target.ids, seen.fill_(-1), counts, unlisted)
    first_pairs = offsets_of(counts)
    pair_count = int(first_pairs[-1])
    if pair_count >= torch.iinfo(torch.int32).max:
        raise InputError(f"{pair_count:,} word pairs are too many; align the corpus in parts")
    pair_words = seen.new_empty((2, pair_count))
    pair_words[0] = torch.repeat_interleave(counts.int(), output_size=pair_count)
    partners = Ragged(pair_words[1], first_pairs)
    _find_partners(len(seen), sentences, target.ids, seen.fill_(-1), counts, partners)
    return first_pairs, pair_words


def number_cells(
    source: Text, target: Text, partners: Ragged, starts: Tensor, widths: Tensor
) -> Tensor:
    """The pair in each cell of grids that have these `starts` [S + 1] and `widths` [S], or else P.

    `partners` lists the target words of each source word's pairs.
    """
    rows = source.ids.row_ids()
    sentences, order = _by_word(source, rows.int())
    first_cells = starts[rows].addcmul_(source.ids.positions(), widths[rows])[order]
    del rows, order
    cells = partners.values.new_full((int(starts[-1]),), len(partners.values))
    pair_of = _lane_tables(target)
    _fill_cells(len(pair_of), sentences, first_cells, target.ids, partners, pair_of, cells)
    return cells


def _by_word(source: Text, values: Tensor) -> tuple[Ragged, Tensor]:
    """The tokens' values [N] in one row per word, and the token that each came from."""
    order = sort_keys(source.ids.values.long())[1]
    counts = torch.bincount(source.ids.values, minlength=len(source.vocabulary))
    return Ragged(values.index_select(0, order), offsets_of(counts)), order


def _lane_tables(target: Text) -> Tensor:
    """One int32 for each lane and target word."""
    return target.ids.values.new_empty((_LANES[target.device.type], len(target.vocabulary)))


@kernel(grain=1)
def _find_partners(
    lane: int, sentences: Ragged, target: Ragged, seen: Array, counts: Array, partners: Ragged
) -> None:
    """Count the target words that this lane's source words meet, and list them if there is room."""
    for word in range(lane, len(counts), len(seen)):
        count = 0
        for token in range(sentences.offsets[word], sentences.offsets[word + 1]):
            sentence = sentences.values[token]
            for position in range(target.offsets[sentence], target.offsets[sentence + 1]):
                partner = target.values[position]
                if len(partners.values) and count < counts[word]:  # Only a new word's entry stays.
                    partners.values[partners.offsets[word] + count] = partner
                count += seen[lane, partner] != word
                seen[lane, partner] = word
        counts[word] = count


@kernel(grain=1)
def _fill_cells(
    lane: int,
    sentences: Ragged,
    first_cells: Array,
    target: Ragged,
    partners: Ragged,
    pair_of: Array,
    cells: Array,
) -> None:
    for word in range(lane, len(partners.offsets) - 1, len(pair_of)):
        if sentences.offsets[word] == sentences.offsets[word + 1]:
            continue
        for pair in range(partners.offsets[word], partners.offsets[word + 1]):
            pair_of[lane, partners.values[pair]] = pair
        for token in range(sentences.offsets[word], sentences.offsets[word + 1]):
            sentence = sentences.values[token]
            shift = first_cells[token] - target.offsets[sentence]
            for position in range(target.offsets[sentence], target.offsets[sentence + 1]):
                cells[position + shift] = pair_of[lane, target.values[position]]


class Counts:
    """Expected counts in fixed point, so that the order in which batches finish changes nothing."""

    def __init__(self, size: int, device: torch.device) -> None:
        self._with_padding = torch.zeros(size + 1, dtype=torch.int64, device=device)

    @property
    def values(self) -> Tensor:
        return self._with_padding[:-1]

    def add(self, ids: Tensor, posteriors: Tensor) -> None:
        """Add posteriors to the counts of ids of the same shape. The id `size` is padding."""
        _add_posteriors(
            ids.numel(), ids.view(-1), posteriors.contiguous().view(-1), self._with_padding
        )


def sum_by(ids: Tensor, counts: Tensor, size: int) -> Tensor:
    """The total [size] of the int64 counts [N] of each id [N]."""
    totals = counts.new_zeros(size)
    _add_counts(len(ids), ids, counts, totals)
    return totals


def emissions_of(grid: Grid, weights: Tensor) -> tuple[Tensor, Tensor]:
    """Spread both directions' weights [P + 1, 2] over a batch: [J, I, B] and [I, J, B]."""
    forward, reverse = weights.new_empty((2, *grid.pairs.shape))
    _read_weights(forward.numel(), grid.pairs.view(-1), weights, forward.view(-1), reverse.view(-1))
    return forward.transpose(0, 1), reverse


@kernel(grain=65536)
def _read_weights(cell: int, pairs: Array, weights: Array, forward: Array, reverse: Array) -> None:
    prefetch(weights, pairs[min(cell + _AHEAD, len(pairs) - 1)])
    pair = pairs[cell]
    forward[cell] = weights[pair, 0]
    reverse[cell] = weights[pair, 1]


@kernel(grain=65536)
def _add_posteriors(cell: int, ids: Array, posteriors: Array, counts: Array) -> None:
    ahead = min(cell + _AHEAD, len(ids) - 1)
    prefetch(counts, ids[ahead] * (posteriors[ahead] > _NEGLIGIBLE))
    if posteriors[cell] > _NEGLIGIBLE:
        atomic_add(counts, ids[cell], np.int64(posteriors[cell] * ONE_COUNT))


@kernel(grain=65536)
def _add_counts(lane: int, ids: Array, counts: Array, totals: Array) -> None:
    if counts[lane]:
        atomic_add(totals, ids[lane], counts[lane])
