"""Counts a corpus' n-grams, and smooths them by interpolated modified Kneser-Ney.

The method is Chen and Goodman's (1998), with KenLM's results. Counting refines the corpus'
positions one word at a time. N-grams are sorted by their first word, so each range of first words
is counted on its own.
"""

import logging
from collections.abc import Iterable, Sequence
from functools import partial
from itertools import accumulate, pairwise
from typing import NamedTuple

import torch
from torch import Tensor

from mt_torch.corpus.tokenized import read_text
from mt_torch.errors import InputError, StrPath
from mt_torch.jobs.parts import ONE_PROCESS, Job, Task, Tensors
from mt_torch.kernels.launch import Array, kernel
from mt_torch.kernels.threads import map_threads
from mt_torch.lm.ngrams import END, LOG_ZERO, START, UNKNOWN, NGrams, NGramTable, count_references
from mt_torch.lm.settings import NGramSettings
from mt_torch.tensors.ragged import Ragged, enclose, offsets_of
from mt_torch.tensors.sorting import group_keys, sort_keys
from mt_torch.tensors.text import Text
from mt_torch.tensors.vocabulary import Vocabulary

logger = logging.getLogger(__name__)

MAX_TOKENS = 2**31 - 1
FALLBACK_DISCOUNTS = (0.5, 1.0, 1.5)
_UNKNOWN_ID, _START_ID, _END_ID = range(3)
_NGRAM_BYTES = 32  # at the peak, for each token and order
_HISTOGRAM_RUN = 1 << 20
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


def estimate_table(
    text: Text,
    settings: NGramSettings,
    vocabulary: Vocabulary | None = None,
    path: StrPath | None = None,
    job: Job = ONE_PROCESS,
) -> NGramTable:
    """The n-grams of a model, on the text's device. `vocabulary` stands for the settings' file."""
    order, prune = settings.order, settings.prune or (0,)
    thresholds = [min(count, MAX_TOKENS) for count in prune + prune[-1:] * (order - len(prune))]
    if settings.vocabulary is not None:
        vocabulary = read_text(settings.vocabulary).vocabulary
        if len(vocabulary) == 0:
            raise InputError("lists no words for the vocabulary", settings.vocabulary)
    if vocabulary is not None and thresholds[0]:
        raise InputError("a fixed vocabulary keeps all its words; start the pruning counts with 0")
    markers = Vocabulary.from_words([UNKNOWN, START, END])
    words = _used_words(text) if vocabulary is None else vocabulary
    vocabulary = Vocabulary.union([markers, words])[0]
    if not settings.strip_markers:
        refuse_markers(text, path)
    stream = _word_stream(text.ids_in(vocabulary, _UNKNOWN_ID), path)
    task = job.task("n-grams", [stream, len(vocabulary), order], len(stream) * order * _NGRAM_BYTES)
    counted = _count_ngrams(stream, len(vocabulary), order, _END_ID, task)
    task.dismiss_others()
    del stream
    kept = [
        task.rowwise(partial(torch.gt, other=limit), ngrams.counts)
        for ngrams, limit in zip(counted, thresholds, strict=True)
    ]
    kept[0][: len(markers) if thresholds[0] else None] = True
    _adjust_counts(counted, task)
    table = NGramTable(vocabulary, _interpolate(counted, kept, task), task)
    return table.filter(kept) if any(thresholds) else table


def refuse_markers(text: Text, path: StrPath | None) -> None:
    """Raise at the first line with a literal `<s>` or `</s>`."""
    markers = text.vocabulary.find([START, END]).to(text.device)
    if (markers >= 0).any() and len(places := torch.isin(text.ids.values, markers).nonzero()):
        cause = f"has {START} or {END}, which training adds by itself"
        line = int((text.ids.offsets <= places[0]).sum())
        raise InputError(
            f"{cause}; remove them, or set strip_markers (--strip-markers)", path, line
        )


def estimate_discounts(counts: Iterable[Tensor]) -> tuple[float, ...] | None:
    """The discounts for counts of 1, 2 and more (equation 26), if all these counts allow them."""
    histograms = [torch.bincount(run.clamp(max=5), minlength=6) for run in counts]
    times = torch.stack(histograms).sum(0).tolist()
    if not all(times[1:4]):
        return None
    ratio = times[1] / (times[1] + 2 * times[2])
    discounts = tuple(k - (k + 1) * ratio * times[k + 1] / times[k] for k in (1, 2, 3))
    return discounts if min(discounts) > 0 else None


def _used_words(text: Text) -> Vocabulary:
    """A selection of sentences still carries the vocabulary of the whole."""
    counts = torch.bincount(text.ids.values, minlength=len(text.vocabulary))
    return text.vocabulary.select(counts.nonzero().squeeze(1))


def _word_stream(ids: Ragged, path: StrPath | None) -> Tensor:
    """All sentences in a row, each between `<s>` and `</s>`."""
    is_marker = (ids.values == _START_ID) | (ids.values == _END_ID)
    if is_marker.any():
        ids = ids.filter(~is_marker)
    lengths = ids.lengths[ids.lengths > 0]
    if len(lengths) == 0:
        raise InputError("there are no words to train a language model on", path)
    if len(lengths) < ids.row_count:
        logger.info("Skipped %d empty line(s).", ids.row_count - len(lengths))
    if len(ids.values) + 2 * len(lengths) > MAX_TOKENS:
        raise InputError(f"has more than {MAX_TOKENS:,} tokens; train on a part of it", path)
    return enclose(Ragged(ids.values, offsets_of(lengths)), _START_ID, _END_ID).values


def _adjust_counts(counted: list[CountedNGrams], task: Task) -> None:
    """Below the highest order, count the distinct words before an n-gram, if there can be any."""
    for n, (ngrams, longer) in enumerate(pairwise(counted)):
        left_words = count_references(longer.suffixes, len(ngrams.words), task)[1:]
        counts = task.rowwise(
            lambda left, own: left.where(left > 0, own), left_words, ngrams.counts
        )
        counted[n] = ngrams._replace(counts=counts)
    counted[0].counts[_START_ID] = 0  # It is never predicted.


def _interpolate(
    counted: Sequence[CountedNGrams], kept: Sequence[Tensor], task: Task
) -> list[NGrams]:
    device = kept[0].device
    uniform = torch.full((1,), 1 / (int(kept[0].sum()) - 1), dtype=torch.float32, device=device)
    probabilities, weights, fallen_back = [uniform], [], []
    for n, (ngrams, keep) in enumerate(zip(counted, kept, strict=True), 1):
        discounts = estimate_discounts(ngrams.counts.split(_HISTOGRAM_RUN))
        if discounts is None and len(keep):
            fallen_back.append(str(n))
        by_count = torch.tensor((0, *(discounts or FALLBACK_DISCOUNTS)), device=device)
        lower = probabilities[-1]
        offsets = count_references(ngrams.contexts, len(lower), task).cumsum_(0)
        weights.append(task.empty(lower, len(lower)))
        probabilities.append(task.empty(lower, len(keep)))
        inputs = (offsets, ngrams.counts, ngrams.suffixes, keep, by_count, lower)
        _distribute(len(lower), *inputs, weights[-1], probabilities[-1])
    if fallen_back:
        message = "Too few kinds of counts to estimate discounts for order %s; using %g, %g and %g."
        logger.info(message, ", ".join(fallen_back), *FALLBACK_DISCOUNTS)
    scores = [values.log10_().clamp_(LOG_ZERO, 0) for values in probabilities[1:]]
    scores[0][_START_ID] = 0  # as KenLM writes it
    backoffs = [
        *(values.log10_() for values in weights[1:]),
        task.rowwise(torch.zeros_like, scores[-1]),
    ]
    return [
        NGrams(ngrams.contexts, ngrams.words, ngrams.suffixes, *values)
        for ngrams, *values in zip(counted, scores, backoffs, strict=True)
    ]


@kernel(grain=8192)
def _distribute(
    context: int,
    offsets: Array,
    counts: Array,
    suffixes: Array,
    kept: Array,
    discounts: Array,
    lower: Array,
    weights: Array,
    probabilities: Array,
) -> None:
    """Share out one context's counts. What is discounted or pruned goes to the lower order."""
    total, freed = 0.0, 0.0
    for row in range(offsets[context], offsets[context + 1]):
        count = counts[row]
        total += count
        freed += discounts[min(count, 3)] if kept[row] else count
    weights[context] = freed / total if total else 1.0
    for row in range(offsets[context], offsets[context + 1]):
        count = counts[row]
        own = count - discounts[min(count, 3)]
        probabilities[row] = (own + freed * lower[suffixes[row]]) / total


def _count_ngrams(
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
