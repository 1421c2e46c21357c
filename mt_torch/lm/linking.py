"""Links n-grams that are listed in any sequence to their contexts and suffixes.

It adds those that pruning has removed, which changes no probability. A block is linked as soon as
it is read, so that no order is ever held spelled out.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, TypeVar

import torch
from torch import Tensor

from mt_torch.jobs.paging import trim_heap
from mt_torch.kernels.launch import Array, kernel
from mt_torch.kernels.threads import stream_threads
from mt_torch.lm.ngrams import NGrams, NGramTable
from mt_torch.tensors.hashing import ABSENT, HashIndex, mix
from mt_torch.tensors.sorting import group_keys, sort_keys
from mt_torch.tensors.vocabulary import Vocabulary

Block = TypeVar("Block")

_EMPTY_HASH = -1
_INDEX_SPREAD = 1.4  # The index of an order is the largest thing held beside the n-grams.


class ListedNGrams(NamedTuple):
    """N-grams of one order, spelled out."""

    words: Tensor  # [N, n] int32
    scores: Tensor  # [N] float32; NaN stands for the score that backing off gives
    backoffs: Tensor  # [N] float32


class RepeatedNGramError(ValueError):
    """Row `row` of the list of order `order` repeats an earlier one."""

    def __init__(self, order: int, row: int) -> None:
        super().__init__(f"{order}-gram {row} is listed twice")
        self.order, self.row = order, row


class Linker:
    """Until `finish`, each of its `orders` is in the sequence of its list."""

    def __init__(self, unigrams: ListedNGrams) -> None:
        """`unigrams` has every word once, in order."""
        words, root = unigrams.words[:, 0], torch.zeros_like(unigrams.words[:, 0])
        self.orders = [NGrams(root, words, root, unigrams.scores, unigrams.backoffs)]

    def add_order(self, read: Callable[[Block], ListedNGrams], blocks: Iterable[Block]) -> None:
        """The blocks, at least one, are read side by side."""
        self.orders.append(self._link(len(self.orders), read, blocks))

    def finish(self, vocabulary: Vocabulary) -> NGramTable:
        """Hands its n-grams over."""
        orders: list[NGrams] = []
        new_rows = self.orders[0].contexts[:1]
        while self.orders:
            columns = list(self.orders.pop(0))
            columns[0], columns[2] = (new_rows.index_select(0, columns[n]) for n in (0, 2))
            keys, order = sort_keys(columns[0].long().mul_(len(vocabulary)).add_(columns[1]))
            if len(repeats := order[1:][keys[1:] == keys[:-1]]):
                raise RepeatedNGramError(len(orders) + 1, int(repeats.min()))
            del keys
            ngrams = NGrams(*(columns.pop(0).index_select(0, order) for _ in NGrams._fields))
            if orders:
                _fill_by_backing_off(ngrams, orders[-1])
            orders.append(ngrams)
            if self.orders:
                rows = torch.arange(len(order), dtype=torch.int32, device=order.device)
                new_rows = torch.empty_like(rows).scatter_(0, order, rows)
        return NGramTable(vocabulary, orders)

    def _link(
        self, length: int, read: Callable[[Block], ListedNGrams], blocks: Iterable[Block]
    ) -> NGrams:
        """Link n-grams whose contexts have this length."""
        index = HashIndex.build(self._hashes(length), _INDEX_SPREAD)

        def link(block: Block) -> tuple[NGrams, Tensor]:
            words, scores, backoffs = read(block)
            rows = index.find(_hash_windows(words, length)).view(2, len(words))
            loose = words[(rows[0] == ABSENT) | (rows[1] == ABSENT)]
            return NGrams(rows[0], words[:, -1].contiguous(), rows[1], scores, backoffs), loose

        parts, loose_parts = zip(*stream_threads(link, blocks), strict=True)
        loose = torch.cat(loose_parts)
        keys = _hash_windows(loose, length)
        rows, index = index.find(keys), index._replace(slots=None)
        ngrams = _concatenate(parts)
        if len(loose):
            windows = loose.unfold(1, length, 1).transpose(0, 1).flatten(0, 1)
            is_missing = rows == ABSENT
            rows[is_missing] = self._add_missing(windows[is_missing], keys[is_missing])
            is_loose = (ngrams.contexts == ABSENT) | (ngrams.suffixes == ABSENT)
            ngrams.contexts[is_loose], ngrams.suffixes[is_loose] = rows.view(2, -1)
        if len(parts) > 1:
            del parts
            trim_heap()
        return ngrams

    def _add_missing(self, words: Tensor, keys: Tensor) -> Tensor:
        """Add n-grams [K, n], which may repeat, and return their int32 rows."""
        groups, length = group_keys(keys), words.shape[1]
        listed = self.orders[length - 1]
        zeros = listed.scores.new_zeros(len(groups.keys))
        missing = ListedNGrams(words[groups.first], zeros + torch.nan, zeros)
        added = self._link(length - 1, lambda block: block, [missing])
        self.orders[length - 1] = _concatenate([listed, added])
        return groups.inverse().int() + len(listed.words)

    def _hashes(self, length: int) -> Tensor:
        hashes = self.orders[0].words.new_full((1,), _EMPTY_HASH, dtype=torch.int64)
        for ngrams in self.orders[:length]:
            hashes = hashes.index_select(0, ngrams.contexts)
            _extend_hashes(len(hashes), ngrams.words.contiguous(), hashes)
        return hashes


def _concatenate(parts: Sequence[NGrams]) -> NGrams:
    return NGrams(*map(torch.cat, zip(*parts, strict=True)))


def _fill_by_backing_off(ngrams: NGrams, shorter: NGrams) -> None:
    rows = ngrams.scores.isnan().nonzero().squeeze(1)
    backoffs = shorter.backoffs[ngrams.contexts[rows]]
    ngrams.scores[rows] = backoffs + shorter.scores[ngrams.suffixes[rows]]


def _hash_windows(words: Tensor, length: int) -> Tensor:
    """The hashes of all rows less their last word, and then of all less their first: [2 N]."""
    hashes = torch.empty((2, len(words)), dtype=torch.int64, device=words.device)
    _hash_ngrams(len(words), words, length, hashes)
    return hashes.view(-1)


@kernel(grain=16384)
def _hash_ngrams(row: int, words: Array, length: int, hashes: Array) -> None:
    for first in range(2):
        digest = _EMPTY_HASH
        for position in range(first, first + length):
            digest = mix(digest, words[row, position])
        hashes[first, row] = digest


@kernel(grain=65536)
def _extend_hashes(row: int, words: Array, hashes: Array) -> None:
    hashes[row] = mix(hashes[row], words[row])
