"""Counts the edits that turn hypotheses into references, for WER and for TER (Snover et al. 2006).

TER also shifts phrases, at one edit each. Its search is Tercom's greedy one, with sacrebleu's
limits and ties, and so with its counts.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from mt_torch.kernels.launch import Array, device_function, kernel
from mt_torch.tensors.batching import map_runs
from mt_torch.tensors.ragged import Ragged, offsets_of

_MAX_PHRASE = 10  # words in a shift
_MAX_DISTANCE = 50  # between a phrase and its match in the reference
_MAX_TRIALS = 1000  # of shifts, for one pair
_BAND = 25  # cells on each side of the diagonal
_FAR = 1 << 29  # the distance in a cell outside the band
_CPU_BATCH_BYTES = 1 << 18


class _Pair(NamedTuple):
    """A hypothesis of N words, a reference of M, and room to work; or many, end to end. Int32."""

    words: Array  # [N] with the shifts so far
    shifted: Array  # [N] the words under the shift that is being tried
    is_wrong: Array  # [N]
    reference: Array  # [M]
    is_missed: Array  # [M]
    aligned: Array  # [M + 1] how many words align with each prefix of the reference
    distances: Array  # [(N + 1) * (M + 1)] between the prefixes of both


def count_edits(hypotheses: Ragged, references: Ragged, owners: Tensor) -> Tensor:
    """Levenshtein's distance from each hypothesis to the reference in `owners` [H]: int32 [H]."""
    edits = torch.empty_like(owners, dtype=torch.int32)
    _levenshtein(
        len(edits), hypotheses, references, owners, torch.empty_like(hypotheses.values), edits
    )
    return edits


def count_shifts_and_edits(hypotheses: Ragged, references: Ragged) -> Tensor:
    """TER's count for each pair of rows: int64 [H]."""

    def count(first: int, stop: int) -> Tensor:
        return _edits(hypotheses.slice(first, stop), references.slice(first, stop))

    return torch.cat(map_runs(count, 4 * _cells(hypotheses, references), _CPU_BATCH_BYTES))


@kernel(grain=64)
def _levenshtein(
    lane: int,
    hypotheses: Ragged,
    references: Ragged,
    owners: Array,
    distances: Array,  # from each prefix of a hypothesis to the reference's prefix so far
    edits: Array,
) -> None:
    first, stop = hypotheses.offsets[lane], hypotheses.offsets[lane + 1]
    for place in range(first, stop):
        distances[place] = place - first + 1
    start, left = references.offsets[owners[lane]], stop - first
    for done in range(references.offsets[owners[lane] + 1] - start):
        diagonal, left = done, done + 1
        for place in range(first, stop):
            differs = hypotheses.values[place] != references.values[start + done]
            left = min(diagonal + differs, min(left, distances[place]) + 1)
            diagonal, distances[place] = distances[place], left
    edits[lane] = left


def _cells(hypotheses: Ragged, references: Ragged) -> Tensor:
    return (hypotheses.lengths + 1) * (references.lengths + 1)


def _edits(hypotheses: Ragged, references: Ragged) -> Tensor:
    words, reference = hypotheses.values, references.values
    cells = offsets_of(_cells(hypotheses, references))
    pairs = _Pair(
        words=words.clone(),
        shifted=torch.empty_like(words),
        is_wrong=torch.empty_like(words),
        reference=reference,
        is_missed=torch.empty_like(reference),
        aligned=words.new_zeros(len(reference) + references.row_count),
        distances=words.new_full((int(cells[-1]),), _FAR),
    )
    edits = torch.empty_like(cells[1:])
    _count_edits(len(edits), pairs, hypotheses.offsets, references.offsets, cells, edits)
    return edits


@device_function
def _shift(pair: _Pair, start: int, length: int, target: int) -> None:
    """Write the words to `shifted`, with a phrase moved to stand before the word at `target`."""
    count = len(pair.words)
    new_start = target - length if target > start + length else min(target, count - length)
    for place in range(count):
        source = place if place < new_start else place - length
        source = source if source < start else source + length
        if new_start <= place < new_start + length:
            source = start + place - new_start
        pair.shifted[place] = pair.words[source]


@device_function
def _edit_distance(words: Array, reference: Array, distances: Array) -> int:
    """Levenshtein's, within a band."""
    width = len(reference) + 1
    slope = len(reference) / max(len(words), 1)
    half_step = (len(reference) - 1) // (2 * max(len(words), 1)) + 1  # slope / 2, rounded up
    band = _BAND + (half_step if half_step > _BAND else 0)
    for column in range(width):
        distances[column] = column
    for row in range(1, len(words) + 1):
        diagonal, left = int(row * slope), _FAR
        stop = width if row == len(words) else min(width, diagonal + band)
        for column in range(max(0, diagonal - band), stop):
            above = (row - 1) * width + column
            best = distances[above] + 1
            if column > 0:
                best = min(best, distances[above - 1] + (words[row - 1] != reference[column - 1]))
            left = min(best, left + 1)
            distances[above + width] = left
    return distances[len(words) * width + width - 1]


@device_function
def _align(pair: _Pair) -> None:
    """Trace the distances back: substitutions first, then extra words, then missing ones."""
    row, column = len(pair.words), len(pair.reference)
    width, distances = column + 1, pair.distances
    while row > 0 or column > 0:
        cell = row * width + column
        if row > 0 and column > 0:
            differs = pair.words[row - 1] != pair.reference[column - 1]
            if distances[cell] == distances[cell - width - 1] + differs:
                pair.aligned[column] = row
                row, column = row - 1, column - 1
                pair.is_wrong[row] = pair.is_missed[column] = differs
                continue
        if row > 0 and distances[cell] == distances[cell - width] + 1:
            row -= 1
            pair.is_wrong[row] = 1
        else:
            pair.aligned[column] = row
            column -= 1
            pair.is_missed[column] = 1


@device_function
def _best_shift(pair: _Pair, distance: int, trials: int) -> tuple[tuple[int, ...], int]:
    """The greatest (gain, length, -start, -target), and the trials so far."""
    words, reference, aligned = pair.words, pair.reference, pair.aligned
    best = (0, 0, 0, 0)
    for start in range(len(words)):
        for match in range(max(0, start - _MAX_DISTANCE), start + _MAX_DISTANCE + 1):
            wrong = missed = 0
            longest = min(_MAX_PHRASE, len(words) - start, len(reference) - match)
            for length in range(1, longest + 1):
                if words[start + length - 1] != reference[match + length - 1]:
                    break
                wrong += pair.is_wrong[start + length - 1]
                missed += pair.is_missed[match + length - 1]
                if not wrong or not missed or start < aligned[match + 1] <= start + length:
                    continue
                for prefix in range(match, match + length + 1):
                    if prefix == match or aligned[prefix] != aligned[prefix - 1]:
                        _shift(pair, start, length, aligned[prefix])
                        gain = distance - _edit_distance(pair.shifted, reference, pair.distances)
                        rank = (gain, length, -start, -aligned[prefix])
                        best, trials = rank if rank > best else best, trials + 1
                if trials >= _MAX_TRIALS:
                    return (0, 0, 0, 0), trials
    return best, trials


@kernel(grain=1)
def _count_edits(
    lane: int, pairs: _Pair, words: Array, references: Array, cells: Array, edits: Array
) -> None:
    """`words`, `references` and `cells` are offsets into the pairs' arrays."""
    first, stop = words[lane], words[lane + 1]
    reference_first, reference_stop = references[lane], references[lane + 1]
    pair = _Pair(
        pairs.words[first:stop],
        pairs.shifted[first:stop],
        pairs.is_wrong[first:stop],
        pairs.reference[reference_first:reference_stop],
        pairs.is_missed[reference_first:reference_stop],
        pairs.aligned[reference_first + lane : reference_stop + lane + 1],
        pairs.distances[cells[lane] : cells[lane + 1]],
    )
    shifts = trials = 0
    while True:
        distance = _edit_distance(pair.words, pair.reference, pair.distances)
        _align(pair)
        (gain, length, start, target), trials = _best_shift(pair, distance, trials)
        if gain <= 0:
            break
        _shift(pair, -start, length, -target)
        for place in range(len(pair.words)):
            pair.words[place] = pair.shifted[place]
        shifts += 1
    edits[lane] = shifts + distance
