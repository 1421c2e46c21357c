"""Sentence BLEU and chrF of each hypothesis against all others of its list, exactly.

A hypothesis is one bit set per n-gram order, over the items of its list, so the clipped matches
of a pair are a few `and`s and bit counts.
"""

import math
from typing import Literal, NamedTuple

import numpy as np
import torch
from torch import Tensor

from mt_torch.errors import InputError
from mt_torch.kernels.devices import batch_bytes
from mt_torch.kernels.launch import Array, device_function, kernel
from mt_torch.metrics.matching import collect_ngrams, number_items
from mt_torch.settings import require_choice
from mt_torch.tensors.batching import map_runs
from mt_torch.tensors.ragged import Ragged, offsets_of
from mt_torch.tensors.text import Text

Metric = Literal["bleu", "chrf"]

MAX_LIST_SIZE = 10_000  # Time grows with its square.
_BLEU_ORDER, _CHRF_ORDER = 4, 6
_CHRF_BETA = 2
_BYTES_PER_SYMBOL = 400
_CPU_BATCH_BYTES = 16 << 20
_PAIRS, _NIBBLES, _BYTES, _EACH_BYTE = (np.uint64(2**64 // part) for part in (3, 5, 17, 255))


class _BitSets(NamedTuple):
    bits: Ragged  # H rows of int64: one hypothesis' sets, order after order
    bounds: Array  # [S, order + 1] int64: where each order's set starts in a row
    lengths: Array  # [H] int64, in symbols


def expected_utility(hypotheses: Text, offsets: Tensor, weights: Tensor, metric: Metric) -> Tensor:
    """Each hypothesis' score from 0 to 100, summed over its list as references: float64 [H].

    `offsets` [S + 1] groups the hypotheses, and float64 `weights` [H] weigh the references. The
    scores are sacrebleu's default sentence scores; for BLEU the text must be in its tokens.
    """
    require_choice("metric", metric, Metric)
    if len(hypotheses) == 0:
        return weights.clone()
    if (size := int(offsets.diff().max())) > MAX_LIST_SIZE:
        raise InputError(f"a list has {size:,} hypotheses; keep the best {MAX_LIST_SIZE:,} at most")
    is_chrf, words = metric == "chrf", hypotheses.ids
    spellings, order = _spell_words(hypotheses, is_chrf), _CHRF_ORDER if is_chrf else _BLEU_ORDER
    alphabet = int(spellings.values.max()) + 1 if len(spellings.values) else 1

    def score(first: int, stop: int) -> Tensor:
        lists = Ragged(weights, offsets).slice(first, stop)
        rows = words.slice(int(offsets[first]), int(offsets[stop]))
        symbols, owners = spellings.select(rows.values), lists.row_ids()
        rows = Ragged(symbols.values, symbols.offsets[rows.offsets])
        sets = _bit_sets(rows, owners, stop - first, alphabet, order)
        utilities = torch.empty_like(lists.values)
        _sum_pairs(len(utilities), sets, owners, lists, is_chrf, utilities)
        return utilities

    symbols = offsets_of(spellings.lengths[words.values])[words.offsets[offsets]].diff()
    budget = batch_bytes(symbols.device, _CPU_BATCH_BYTES)
    return torch.cat(map_runs(score, symbols * _BYTES_PER_SYMBOL, budget))


def _spell_words(text: Text, in_characters: bool) -> Ragged:
    """The symbols of each word of the vocabulary: itself, or its characters less white space."""
    if not in_characters:
        offsets = torch.arange(len(text.vocabulary) + 1, device=text.device)
        return Ragged(offsets[:-1].int(), offsets)
    words = ["".join(word.split()) for word in text.vocabulary.words]
    codes = np.frombuffer("".join(words).encode("utf-32-le"), dtype=np.uint32)
    characters = np.unique(codes, return_inverse=True)[1]
    lengths = torch.tensor(list(map(len, words)), dtype=torch.int64, device=text.device)
    values = torch.as_tensor(characters, dtype=torch.int32, device=text.device)
    return Ragged(values, offsets_of(lengths))


def _bit_sets(rows: Ragged, owners: Tensor, sentences: int, alphabet: int, order: int) -> _BitSets:
    """Items that only one hypothesis holds match nothing, and get no bit."""
    # Roots that count down number the items by order and then by sentence: in one run per group.
    ngrams = collect_ngrams(rows, sentences - 1 - owners, alphabet, order)
    items = number_items(ngrams)
    groups = _groups(ngrams.keys // alphabet, sentences, order)
    groups = groups.repeat_interleave(items.offsets.diff())
    is_shared = items.ids.bincount(minlength=len(groups)) > 1
    sizes = groups[is_shared].bincount(minlength=order * sentences)
    places = (offsets_of(is_shared)[:-1] - offsets_of(sizes)[groups]) * is_shared

    widths = (sizes // 64 + 1).view(order, sentences).T
    bounds = torch.cat([widths.new_zeros((sentences, 1)), widths.cumsum(1)], 1)
    cells = bounds[groups % sentences, groups // sentences] + places // 64
    offsets = offsets_of(bounds[owners, -1])
    bits = offsets.new_zeros(int(offsets[-1])).index_add_(
        0,
        offsets.index_select(0, items.rows).add_(cells.index_select(0, items.ids)),
        (is_shared.long() << places % 64).index_select(0, items.ids),
    )
    return _BitSets(Ragged(bits, offsets), bounds, rows.lengths)


def _groups(parents: Tensor, sentences: int, order: int) -> Tensor:
    """Each n-gram's `(n - 1) * sentences + sentence`, from its parent in the trie: [G]."""
    groups = unigram_groups = parents + sentences
    for _ in range(order - 1):
        groups = torch.where(parents < 0, unigram_groups, groups[parents.clamp(min=0)] + sentences)
    return groups


@device_function
def _count_ones(word: int) -> int:
    """Compilers know this sum of ever wider fields, and make one instruction of it."""
    bits = np.uint64(word)
    bits -= (bits >> np.uint64(1)) & _PAIRS
    bits = (bits & _NIBBLES) + ((bits >> np.uint64(2)) & _NIBBLES)
    bits = (bits + (bits >> np.uint64(4))) & _BYTES
    return np.int64((bits * _EACH_BYTE) >> np.uint64(56))  # type: ignore[return-value]


@device_function
def _matches(sets: _BitSets, sentence: int, order: int, hypothesis: int, reference: int) -> int:
    """Clipped matches among the n-grams of `order + 1` symbols."""
    if hypothesis == reference:
        return max(sets.lengths[hypothesis] - order, 0)
    ours, theirs, count = sets.bits.offsets[hypothesis], sets.bits.offsets[reference], 0
    for cell in range(sets.bounds[sentence, order], sets.bounds[sentence, order + 1]):
        count += _count_ones(sets.bits.values[ours + cell] & sets.bits.values[theirs + cell])
    return count


@device_function
def _chrf(sets: _BitSets, sentence: int, hypothesis: int, reference: int) -> float:
    length, reference_length = sets.lengths[hypothesis], sets.lengths[reference]
    orders = min(length, reference_length, _CHRF_ORDER)
    precision = recall = 0.0
    for order in range(orders):
        matches = _matches(sets, sentence, order, hypothesis, reference)
        precision += matches / (length - order)
        recall += matches / (reference_length - order)
    if precision == 0:
        return 0.0
    factor = _CHRF_BETA**2
    return 100 * (1 + factor) * precision * recall / ((factor * precision + recall) * orders)


@device_function
def _bleu(sets: _BitSets, sentence: int, hypothesis: int, reference: int) -> float:
    length, reference_length = sets.lengths[hypothesis], sets.lengths[reference]
    matches, totals = float(_matches(sets, sentence, 0, hypothesis, reference)), float(length)
    if matches == 0:
        return 0.0
    orders, smoothing = min(length, _BLEU_ORDER), 1.0
    for order in range(1, orders):
        found = _matches(sets, sentence, order, hypothesis, reference)
        smoothing *= 1 if found else 2  # The k-th order without a match counts 1 / 2^k of one.
        matches *= float(found) if found else 1 / smoothing
        totals *= length - order
    score = 100 * math.pow(matches / totals, 1 / orders)
    return score * math.exp(1 - reference_length / length) if length < reference_length else score


@kernel(grain=32)
def _sum_pairs(
    hypothesis: int, sets: _BitSets, owners: Array, weights: Ragged, is_chrf: bool, utilities: Array
) -> None:
    sentence, total = owners[hypothesis], 0.0
    for reference in range(weights.offsets[sentence], weights.offsets[sentence + 1]):
        if weights.values[reference] == 0:
            continue
        if is_chrf:
            total += weights.values[reference] * _chrf(sets, sentence, hypothesis, reference)
        else:
            total += weights.values[reference] * _bleu(sets, sentence, hypothesis, reference)
    utilities[hypothesis] = total
