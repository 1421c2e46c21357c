"""From n-gram tables to the rows of the automaton, and back."""

from functools import partial

import torch
from torch import Tensor

from mt_torch.errors import InputError
from mt_torch.kernels.launch import Array, kernel
from mt_torch.lm.automaton import EMPTY, ROOT, SIZE_BITS, filter_bit, word_hash
from mt_torch.lm.ngrams import NGrams, NGramTable, count_references
from mt_torch.tensors.hashing import HashIndex
from mt_torch.tensors.ragged import expand_ranges
from mt_torch.tensors.sorting import sort_keys
from mt_torch.tensors.vocabulary import Vocabulary

MAX_ROWS = 2**31 - 1
_FEW_ARCS = (
    8  # With more, the filter stops few words, so the table is sparse to end searches early.
)


def compile_automaton(table: NGramTable) -> Tensor:
    """The int32 rows [rows, 3] that `lm.automaton` describes. Shorter states come first.

    A table that the caller does not keep is freed as the rows fill.
    """
    orders, task, word_count = list(table.orders), table.task, len(table.vocabulary)
    del table
    device = orders[0].words.device
    size_bits = _size_bits(word_count, device)
    rows_for_arcs = 1 + (1 << size_bits)
    rows_for_arcs[0] = 1

    def state_sizes(first_arcs: Tensor, stops: Tensor, backoffs: Tensor) -> Tensor:
        """An n-gram is a state if it can be extended or has a back-off. Others take no rows."""
        arc_counts = stops - first_arcs
        return rows_for_arcs.index_select(0, arc_counts).mul_((arc_counts > 0) | (backoffs != 0))

    row_count = 1 + word_count
    states = [torch.full((1,), ROOT, dtype=torch.int32, device=device)]
    layouts = []
    for n in range(1, len(orders)):
        ngrams, longer = orders[n - 1 : n + 1]
        first_arcs = count_references(longer.contexts, len(ngrams.words), task).cumsum_(0)
        sizes = task.rowwise(state_sizes, first_arcs[:-1], first_arcs[1:], ngrams.backoffs)
        ends = torch.cumsum(sizes, 0, out=task.empty(sizes, len(sizes))).add_(row_count)
        row_count = int(ends[-1]) if len(ends) else row_count
        if row_count > MAX_ROWS:
            raise InputError("the model is too large; prune it or lower its order")
        shortened = task.rowwise(partial(states[-1].index_select, 0), ngrams.suffixes)
        states.append(task.rowwise(_own_state_or_suffix, sizes, ends, shortened))
        layouts.append((task.rowwise(Tensor.bool, sizes), first_arcs, shortened))
        del ngrams, longer, sizes, ends
    states.append(task.rowwise(partial(states[-1].index_select, 0), orders[-1].suffixes))

    columns = [(own.words, _bits(own.scores), _bits(own.backoffs)) for own in orders]
    del orders
    rows = task.empty(states[0], row_count, 3)
    rows[ROOT] = 0
    rows[1 : 1 + word_count] = torch.stack([*columns[0][:2], states[1]], 1)
    while layouts:
        (is_state, first_arcs, shortened), arcs = layouts.pop(), (*columns.pop()[:2], states.pop())
        header = states[-1], columns[-1][2], shortened
        _fill_states(len(is_state), is_state, header, first_arcs, arcs, size_bits, rows)
    return rows


def decompile_automaton(rows: Tensor, vocabulary: Vocabulary, order: int) -> NGramTable:
    """Recover the table, by visiting the states breadth first."""
    word_count = len(vocabulary)
    arcs = torch.arange(1, 1 + word_count, device=rows.device)
    contexts = torch.zeros_like(arcs)
    deeper = 1 + word_count  # The first row of the states that are as long as these arcs' n-grams.
    keys = contexts[:0]
    orders: list[NGrams] = []
    for _ in range(order):
        words, scores, states = rows.index_select(0, arcs).T.contiguous()
        suffixes = contexts.int()
        if orders:
            context_suffixes = orders[-1].suffixes.index_select(0, contexts).long()
            suffixes = HashIndex.build(keys).find(context_suffixes * word_count + words)
        is_state = states >= deeper
        headers, backoffs, _ = rows.index_select(0, states * is_state).T.contiguous()
        floats = scores.view(torch.float32), backoffs.view(torch.float32)
        orders.append(NGrams(contexts.int(), words, suffixes, *floats))

        sizes = (1 << (headers & ((1 << SIZE_BITS) - 1))).long() * (headers != 0)
        deeper += int(is_state.sum() + sizes.sum())
        keys = contexts * word_count + words
        contexts, arcs = expand_ranges(states.long() + 1, sizes)
        used = rows[arcs, 0] != EMPTY
        contexts, arcs = contexts[used], arcs[used]
        arcs = arcs[sort_keys(contexts * word_count + rows[arcs, 0])[1]]
    return NGramTable(vocabulary, orders)


def _own_state_or_suffix(sizes: Tensor, ends: Tensor, shortened: Tensor) -> Tensor:
    return torch.where(sizes > 0, (ends - sizes).int(), shortened)


def _size_bits(word_count: int, device: torch.device) -> Tensor:
    """For each number of arcs, log2 of the size of their table."""
    counts = torch.arange(word_count + 1, device=device)
    wanted = torch.where(counts > _FEW_ARCS, 2 * counts, counts + (counts - 1) // 2)
    return torch.bucketize(wanted, 1 << torch.arange(32, device=device))


def _bits(values: Tensor) -> Tensor:
    return values.view(torch.int32)


@kernel(grain=8192)
def _fill_states(
    ngram: int,
    is_state: Array,
    header: tuple,
    first_arcs: Array,
    arcs: tuple,
    size_bits: Array,
    rows: Array,
) -> None:
    if not is_state[ngram]:
        return
    states, backoffs, suffix_states = header
    words, scores, next_states = arcs
    state, first, stop = states[ngram], first_arcs[ngram], first_arcs[ngram + 1]
    summary = size_bits[stop - first]
    mask = (1 << summary) - 1
    for row in range(state + 1, state + 1 + (mask + 1) * (stop > first)):
        rows[row, 0], rows[row, 1], rows[row, 2] = EMPTY, 0, ROOT
    for arc in range(first, stop):
        probe = word_hash(words[arc])
        summary |= filter_bit(probe)
        while rows[state + 1 + (probe & mask), 0] != EMPTY:
            probe += 1
        row = state + 1 + (probe & mask)
        rows[row, 0], rows[row, 1], rows[row, 2] = words[arc], scores[arc], next_states[arc]
    rows[state, 0], rows[state, 1], rows[state, 2] = summary, backoffs[ngram], suffix_states[ngram]
