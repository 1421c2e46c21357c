"""Counts the n-grams of a corpus, by refining its positions one word at a time.

N-grams are sorted by their first word, so each range of first words is counted on its own.
"""

from functools import partial
from itertools import accumulate, pairwise
from typing import NamedTuple

import torch
from torch import Tensor

from mt_torch.jobs.parts import Task, Tensors
from mt_torch.kernels.threads import map_threads
from mt_torch.tensors.sorting import group_keys, sort_keys

_CPU_SHARD_POSITIONS = 1 << 16  # A shard's keys stay in the cache, and short enough to sort fast.
_POSITION_BYTES = 80  # while its part is counted
_HELD_STREAMS = 3  # the text, the stream, and the n-gram at each position


class CountedNGrams(NamedTuple):
    """Distinct n-grams of one order, laid out as `ngrams.NGrams`. All fields are int32 [N]."""

    contexts: Tensor
    words: Tensor
    suffixes: Tensor
    counts: Tensor


class _Occurrences(NamedTuple):
    """The M occurrences of a range of n-grams, sorted by n-gram."""

    ends: Tensor  # int32: the position of the last word
    ngrams: Tensor  # int32: the n-gram's row, counted from `first_row`
    first_row: int

    def shards(self, device: torch.device) -> list["_Occurrences"]:
        """Cut between n-grams. There is always at least one shard."""
        ends, ngrams = self.ends.to(device), self.ngrams.to(device)
        size = _CPU_SHARD_POSITIONS if device.type == "cpu" else len(ends) + 1
        cuts = torch.searchsorted(ngrams, ngrams[size::size].unique()).tolist()
        return [
            _Occurrences(ends[start:stop], ngrams[start:stop], self.first_row)
            for start, stop in pairwise([0, *cuts, len(ends)])
        ]


def count_ngrams(
    stream: Tensor, word_count: int, order: int, end_word: int, task: Task
) -> list[CountedNGrams]:
    """Count up to `order` in an int32 stream of sentences, none of which reaches past `end_word`.

    Every word is a unigram, even if it does not occur.
    """
    counts = torch.bincount(stream, minlength=word_count)
    words = torch.arange(word_count, dtype=torch.int32, device=stream.device)
    orders = [CountedNGrams(torch.zeros_like(words), words, torch.zeros_like(words), counts.int())]
    ranges = task.split(counts * _POSITION_BYTES, _HELD_STREAMS * stream.nbytes)
    found = list(task.map("1-grams", partial(_find_words, stream), ranges))
    parts = [_Occurrences(part["ends"], part["ngrams"], 0) for part in found]
    row_ending_at = stream.clone()
    for n in range(2, order + 1):
        extend = partial(_extend_part, stream, row_ending_at, word_count, end_word, n < order)
        found = list(task.map(f"{n}-grams", extend, parts))
        fields = (
            task.concatenate([part[name] for part in found]) for name in CountedNGrams._fields
        )
        orders.append(CountedNGrams(*(field.to(stream.device) for field in fields)))
        if n < order:
            first_rows = accumulate((len(part["words"]) for part in found), initial=0)
            parts = [_Occurrences(part["ends"], part["ngrams"], next(first_rows)) for part in found]
            for part in parts:
                map_threads(partial(_record_rows, row_ending_at), part.shards(stream.device))
    return orders


def _find_words(stream: Tensor, words: tuple[int, int]) -> Tensors:
    positions = ((stream >= words[0]) & (stream < words[1])).nonzero().squeeze(1).int()
    ordered, order = sort_keys(stream.index_select(0, positions).long())
    return {"ends": positions.index_select(0, order), "ngrams": ordered.int()}


def _extend_part(
    stream: Tensor,
    row_ending_at: Tensor,
    word_count: int,
    end_word: int,
    is_continued: bool,
    part: _Occurrences,
) -> Tensors:
    """The fields of the n-grams that are one word longer, and of their occurrences if needed."""
    extend = partial(_extend, stream, row_ending_at, word_count, end_word)
    shards = map_threads(extend, part.shards(stream.device))
    first_row = 0
    for shard in shards:
        shard["ngrams"] += first_row
        first_row += len(shard["words"])
    names = list(shards[0]) if is_continued else CountedNGrams._fields
    return {name: torch.cat([shard.pop(name) for shard in shards]) for name in names}


def _extend(
    stream: Tensor, row_ending_at: Tensor, word_count: int, end_word: int, shard: _Occurrences
) -> Tensors:
    goes_on = (stream.index_select(0, shard.ends) != end_word).nonzero().squeeze(1)
    ends = shard.ends.index_select(0, goes_on).add_(1)
    contexts, words = shard.ngrams.index_select(0, goes_on), stream.index_select(0, ends)
    groups = group_keys((contexts - contexts[:1]).long().mul_(word_count).add_(words))
    first = groups.first
    return {
        "contexts": contexts.index_select(0, first).add_(shard.first_row),
        "words": words.index_select(0, first),
        "suffixes": row_ending_at.index_select(0, ends.index_select(0, first)),
        "counts": groups.counts.int(),
        "ends": ends.index_select(0, groups.order),
        "ngrams": groups.sorted_inverse().int(),
    }


def _record_rows(row_ending_at: Tensor, shard: _Occurrences) -> None:
    row_ending_at.scatter_(0, shard.ends.long(), shard.ngrams + shard.first_row)
