"""The n-grams of merged lists: which word may follow which, and how well each is supported."""

from dataclasses import dataclass

import torch
from torch import Tensor

from mt_torch.metrics.matching import collect_ngrams, number_items
from mt_torch.nbest.lists import NBest
from mt_torch.tensors.hashing import ABSENT, HashIndex
from mt_torch.tensors.ragged import Ragged, enclose, expand_ranges, offsets_of
from mt_torch.tensors.sorting import sort_keys

ORDER = 4


@dataclass(frozen=True)
class NGramGraph:
    """G n-grams of S sentences, with sentence markers. Unigrams come first."""

    keys: Tensor  # [G] int64, ascending: parent * size + last word, as in `collect_ngrams`
    index: HashIndex
    size: int  # of the vocabulary, whose last two words are the markers
    item_offsets: Tensor  # [G + 1] int64
    support: Tensor  # [items + 1, M] float32: the mass of the hypotheses with an item; then zeros

    @staticmethod
    def build(nbest: NBest, masses: Tensor) -> "NGramGraph":
        """`masses` [H, M] are float32 distributions over each list."""
        size = len(nbest.hypotheses.vocabulary) + 2
        words = enclose(nbest.hypotheses.ids, size - 2, size - 1)
        ngrams = collect_ngrams(words, nbest.sentence_ids(), size, ORDER)
        items = number_items(ngrams)
        holders = items.rows[sort_keys(items.ids)[1]]
        counts = items.ids.bincount(minlength=int(items.offsets[-1]) + 1)
        support = Ragged(masses.index_select(0, holders), offsets_of(counts)).sum()
        return NGramGraph(ngrams.keys, HashIndex.build(ngrams.keys), size, items.offsets, support)

    @property
    def start_word(self) -> int:
        return self.size - 2

    @property
    def end_word(self) -> int:
        return self.size - 1

    def unigrams(self) -> tuple[Tensor, Tensor]:
        """The sentence and the word of each unigram."""
        keys = self.keys[self.keys < 0]
        return -1 - keys // self.size, keys % self.size

    def successors(self, contexts: Tensor) -> tuple[Tensor, Tensor]:
        """Each word that follows one of the n-grams [P] somewhere: which of them, and the word."""
        first = torch.searchsorted(self.keys, contexts.long() * self.size)
        stop = torch.searchsorted(self.keys, (contexts.long() + 1) * self.size)
        owners, ngrams = expand_ranges(first, stop - first)
        return owners, self.keys[ngrams] % self.size

    def advance(self, sentences: Tensor, suffixes: Tensor, words: Tensor) -> Tensor:
        """From the n-grams that end P strings [P, ORDER] to those that end with one more word.

        They are int32 ids by order, or ABSENT.
        """
        parents = torch.cat([-1 - sentences[:, None], suffixes[:, :-1]], 1)
        found = self.index.find((parents * self.size + words[:, None]).view(-1)).view(-1, ORDER)
        found[:, 1:].masked_fill_(suffixes[:, :-1] == ABSENT, ABSENT)
        return found

    def support_of(self, ngrams: Tensor, repeats: Tensor) -> Tensor:
        """The mass of hypotheses that hold n-grams [...] more than `repeats` times: [..., M]."""
        items = self.item_offsets[ngrams] + repeats
        is_held = (ngrams != ABSENT) & (items < self.item_offsets[ngrams + 1])
        return self.support[items.where(is_held, len(self.support) - 1)]
