"""Counts the n-grams of a corpus, by refining its positions one word at a time."""

from functools import partial
from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor

from mt_torch.core.counting import group_keys
from mt_torch.core.ragged import offsets_of
from mt_torch.core.threads import map_threads

_CPU_SHARD_POSITIONS = 1 << 16  # A shard's keys stay in the cache, and short enough to sort fast.


class CountedNGrams(NamedTuple):
    """Distinct n-grams of one order, laid out as `ngrams.NGrams`. All fields are int32 [N]."""

    contexts: Tensor
    words: Tensor
    suffixes: Tensor
    counts: Tensor


class _Shard(NamedTuple):
    """The occurrences [M] of a range of n-grams, sorted by n-gram."""

    ends: Tensor  # int32: the position of the last word
    ngrams: Tensor  # int32: the n-gram's row, counted from `first_row`
    first_row: int


def count_ngrams(stream: Tensor, word_count: int, order: int, end_word: int) -> list[CountedNGrams]:
    """Count up to `order` in an int32 stream of sentences, none of which reaches past `end_word`.

    Every word is a unigram, even if it does not occur.
    """
    counts = torch.bincount(stream, minlength=word_count)
    words = torch.arange(word_count, dtype=torch.int32, device=stream.device)
    orders = [CountedNGrams(torch.zeros_like(words), words, torch.zeros_like(words), counts.int())]
    shards = _shard_by_word(stream, counts)
    row_ending_at = stream
    for n in range(2, order + 1):
        extend = partial(_extend, stream, row_ending_at, word_count, end_word)
        parts, shards = map(list, zip(*map_threads(extend, shards), strict=True))
        orders.append(CountedNGrams(*map(torch.cat, zip(*parts, strict=True))))
        if n < order:
            first_row = 0
            for index, part in enumerate(parts):
                shards[index] = shards[index]._replace(first_row=first_row)
                first_row += len(part.words)
            row_ending_at = torch.empty_like(stream)
            map_threads(partial(_record_rows, row_ending_at), shards)
    return orders


def _shard_by_word(stream: Tensor, counts: Tensor) -> list[_Shard]:
    positions = group_keys(stream.long()).order.int()
    words = stream.index_select(0, positions)
    size = _CPU_SHARD_POSITIONS if stream.device.type == "cpu" else len(stream)
    first_words = words[::size].unique()
    bounds = [*offsets_of(counts)[first_words].tolist(), len(stream)]
    return [
        _Shard(positions[start:stop], words[start:stop] - first, first)
        for first, (start, stop) in zip(first_words.tolist(), pairwise(bounds), strict=True)
    ]


def _extend(
    stream: Tensor, row_ending_at: Tensor, word_count: int, end_word: int, shard: _Shard
) -> tuple[CountedNGrams, _Shard]:
    """The n-grams that are one word longer than the shard's, and their own occurrences."""
    goes_on = (stream.index_select(0, shard.ends) != end_word).nonzero().squeeze(1)
    ends = shard.ends.index_select(0, goes_on).add_(1)
    contexts, words = shard.ngrams.index_select(0, goes_on), stream.index_select(0, ends)
    groups = group_keys(contexts.long().mul_(word_count).add_(words))
    first, counts = groups.first, groups.counts
    counted = CountedNGrams(
        contexts.index_select(0, first).add_(shard.first_row),
        words.index_select(0, first),
        row_ending_at.index_select(0, ends.index_select(0, first)),
        counts.int(),
    )
    return counted, _Shard(ends.index_select(0, groups.order), groups.sorted_inverse().int(), 0)


def _record_rows(row_ending_at: Tensor, shard: _Shard) -> None:
    row_ending_at.scatter_(0, shard.ends.long(), shard.ngrams + shard.first_row)
