"""Interpolated modified Kneser-Ney estimation (Chen and Goodman 1998), with KenLM's results."""

import logging
from collections.abc import Iterable, Sequence
from functools import partial
from itertools import pairwise

import torch
from torch import Tensor

from mt_torch.errors import InputError, StrPath
from mt_torch.jobs.parts import ONE_PROCESS, Job, Task
from mt_torch.kernels.launch import Array, kernel
from mt_torch.lm.corpus_counts import CountedNGrams, count_ngrams
from mt_torch.lm.model import NGramModel
from mt_torch.lm.ngrams import END, LOG_ZERO, START, UNKNOWN, NGrams, NGramTable, count_references
from mt_torch.lm.settings import MAX_ORDER
from mt_torch.tensors.ragged import Ragged, enclose, offsets_of
from mt_torch.tensors.text import Text
from mt_torch.tensors.vocabulary import Vocabulary

logger = logging.getLogger(__name__)

MAX_TOKENS = 2**31 - 1
FALLBACK_DISCOUNTS = (0.5, 1.0, 1.5)
_UNKNOWN_ID, _START_ID, _END_ID = range(3)
_NGRAM_BYTES = 32  # at the peak, for each token and order
_HISTOGRAM_RUN = 1 << 20


def estimate_kneser_ney(
    text: Text,
    order: int,
    prune: Sequence[int] = (),
    vocabulary: Vocabulary | None = None,
    strip_markers: bool = False,
    path: StrPath | None = None,
    job: Job = ONE_PROCESS,
) -> NGramModel:
    """Estimate a model on the text's device. Empty sentences are skipped.

    Args:
        prune: n-grams that occur at most `prune[n - 1]` times are dropped. The last threshold
            also holds for higher orders.
        vocabulary: the model gets exactly these words and the three markers. Other words of the
            text count as `<unk>`.
        strip_markers: drop `<s>` and `</s>` from the text instead of refusing it.
        path: where the text came from, for messages.
        job: a model that is too large for its memory is counted in parts, and lies in files.
    """
    table = estimate_table(text, order, prune, vocabulary, strip_markers, path, job)
    return NGramModel.from_table(table)


def estimate_table(
    text: Text,
    order: int,
    prune: Sequence[int] = (),
    vocabulary: Vocabulary | None = None,
    strip_markers: bool = False,
    path: StrPath | None = None,
    job: Job = ONE_PROCESS,
) -> NGramTable:
    """`estimate_kneser_ney` for callers that need the n-grams themselves."""
    thresholds = pruning_thresholds(order, prune)
    if vocabulary is not None and thresholds[0]:
        raise InputError("a fixed vocabulary keeps all its words; start the pruning counts with 0")
    markers = Vocabulary.from_words([UNKNOWN, START, END])
    words = _used_words(text) if vocabulary is None else vocabulary
    vocabulary = Vocabulary.union([markers, words])[0]
    if not strip_markers:
        refuse_markers(text, path)
    stream = _word_stream(text.ids_in(vocabulary, _UNKNOWN_ID), path)
    task = job.task("n-grams", [stream, len(vocabulary), order], len(stream) * order * _NGRAM_BYTES)
    counted = count_ngrams(stream, len(vocabulary), order, _END_ID, task)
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
        raise InputError(f"{cause}; remove them, or use --strip-markers", path, line)


def pruning_thresholds(order: int, prune: Sequence[int]) -> list[int]:
    """Check the settings, and give one threshold per order."""
    if not 1 <= order <= MAX_ORDER:
        raise InputError(f"the order must be between 1 and {MAX_ORDER}, not {order}")
    if len(prune) > order:
        raise InputError(f"there are {len(prune)} pruning counts for a model of order {order}")
    thresholds = [0, *prune]
    if thresholds != sorted(thresholds):
        raise InputError("pruning counts cannot be negative, or fall as the order rises")
    thresholds += thresholds[-1:] * (order - len(prune))
    return [min(threshold, MAX_TOKENS) for threshold in thresholds[1:]]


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
