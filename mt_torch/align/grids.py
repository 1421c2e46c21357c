"""A parallel corpus laid out for EM: each sentence pair is a grid of word pairs.

Shapes: B sentence pairs in a batch, padded to I source and J target words; P distinct word pairs.
The batch axis comes last, so that both directions read contiguous rows of the same grid.
"""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import torch
from torch import Tensor

from mt_torch.align.batches import plan_batches
from mt_torch.core.counting import group_keys
from mt_torch.core.devices import CPU
from mt_torch.core.errors import InputError
from mt_torch.core.kernels import Array, kernel
from mt_torch.core.ragged import Ragged, offsets_of
from mt_torch.core.text import Text
from mt_torch.core.threads import map_threads
from mt_torch.core.vocabulary import Vocabulary

logger = logging.getLogger(__name__)

Result = TypeVar("Result")

# Cells in a batch, and lanes that number word pairs: for a CPU's cache, or to fill a GPU.
_BATCH_CELLS = {"cpu": 1 << 20, "cuda": 1 << 25}
_NUMBERING_LANES = {"cpu": 64, "cuda": 1024}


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

    @staticmethod
    def build(source: Text, target: Text, max_length: int) -> "Grids":
        """Lay out the pairs whose sides both have from 1 to `max_length` words."""
        if len(source) != len(target):
            raise InputError(
                f"the source has {len(source)} sentences and the target {len(target)}; "
                "each needs its translation on the same line"
            )
        lengths = torch.stack([source.ids.lengths, target.ids.lengths], 1)
        usable = _usable_pairs(lengths, max_length)
        plan = plan_batches(lengths[usable], _BATCH_CELLS[source.device.type])
        batches, pair_words = _lay_out(source, target, [usable[batch] for batch in plan])
        return Grids((source.vocabulary, target.vocabulary), pair_words, batches, len(source))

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

    def map(self, function: Callable[[Grid], Result]) -> list[Result]:
        """Apply `function` to each batch, side by side on a CPU."""
        if self.device != CPU:
            return [function(batch) for batch in self.batches]
        return map_threads(function, self.batches)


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


def _lay_out(source: Text, target: Text, plan: list[Tensor]) -> tuple[list[Grid], Tensor]:
    if not plan:
        return [], source.ids.values.new_empty((2, 0))
    sources = [_padded(source, sentences) for sentences in plan]
    targets = [_padded(target, sentences) for sentences in plan]
    shapes = [(len(s), *t.shape) for (s, _), (t, _) in zip(sources, targets, strict=True)]
    heights, widths, counts = torch.tensor(shapes, device=source.device).T
    # Pairs are numbered in [B, I, J] order, where the cells of a source token lie together.
    starts = offsets_of((heights * widths).repeat_interleave(counts))
    sentences = torch.cat(plan)
    cells, pair_words = _number_pairs(
        source.select(sentences), target.select(sentences), starts, widths.repeat_interleave(counts)
    )
    parts = cells.split([height * width * count for height, width, count in shapes])

    def finish(batch: int) -> Grid:
        words, lengths = zip(sources[batch], targets[batch], strict=True)
        height, width, count = shapes[batch]
        by_sentence = parts[batch].view(count, height * width).clone()
        pairs = parts[batch].view(height * width, count).copy_(by_sentence.T).view(shapes[batch])
        return Grid(plan[batch], words, lengths, pairs)

    return map_threads(finish, range(len(plan))), pair_words


class _Occurrences(NamedTuple):
    """The source tokens, by word."""

    offsets: Array  # [W + 1] int64, for the W words that occur
    sentences: Array  # [N] int64
    first_cells: Array  # [N] int64


def _number_pairs(
    source: Text, target: Text, starts: Tensor, widths: Tensor
) -> tuple[Tensor, Tensor]:
    """The pair in each cell, and the words of each pair. A sentence's grid has these `widths`."""
    words = group_keys(source.ids.values.long())
    sentences = source.ids.row_ids()[words.order]
    positions = words.order - source.ids.offsets[sentences]
    tokens = _Occurrences(
        words.offsets, sentences, starts[sentences] + positions * widths[sentences]
    )
    lanes = _NUMBERING_LANES[source.device.type]
    seen = source.ids.values.new_full((lanes, len(target.vocabulary)), -1)
    partners = torch.empty_like(words.keys)
    _count_partners(lanes, tokens, target.ids, seen, partners)
    first_pairs = offsets_of(partners)
    pair_count = int(first_pairs[-1])
    if pair_count >= torch.iinfo(torch.int32).max:
        raise InputError(f"{pair_count:,} word pairs are too many; align the corpus in parts")
    cells = seen.new_full((int(starts[-1]),), pair_count)
    pair_words = seen.new_empty((2, pair_count))
    pair_words[0] = words.keys.int().repeat_interleave(partners)
    _name_partners(lanes, tokens, target.ids, seen.fill_(-1), first_pairs, pair_words[1], cells)
    return cells, pair_words


@kernel(grain=1)
def _count_partners(
    lane: int, tokens: _Occurrences, target: Ragged, seen: Array, partners: Array
) -> None:
    """Count the distinct target words that each of this lane's source words meets."""
    for word in range(lane, len(partners), len(seen)):
        count = 0
        for token in range(tokens.offsets[word], tokens.offsets[word + 1]):
            sentence = tokens.sentences[token]
            for position in range(target.offsets[sentence], target.offsets[sentence + 1]):
                partner = target.values[position]
                count += seen[lane, partner] != word
                seen[lane, partner] = word
        partners[word] = count


@kernel(grain=1)
def _name_partners(
    lane: int,
    tokens: _Occurrences,
    target: Ragged,
    latest_pairs: Array,
    first_pairs: Array,
    pair_targets: Array,
    cells: Array,
) -> None:
    """Number each source word's pairs as they are met, and write the numbers into the grids."""
    for word in range(lane, len(first_pairs) - 1, len(latest_pairs)):
        first_pair = next_pair = first_pairs[word]
        for token in range(tokens.offsets[word], tokens.offsets[word + 1]):
            sentence = tokens.sentences[token]
            shift = tokens.first_cells[token] - target.offsets[sentence]
            for position in range(target.offsets[sentence], target.offsets[sentence + 1]):
                partner = target.values[position]
                if latest_pairs[lane, partner] < first_pair:
                    latest_pairs[lane, partner] = next_pair
                    pair_targets[next_pair] = partner
                    next_pair += 1
                cells[position + shift] = latest_pairs[lane, partner]
