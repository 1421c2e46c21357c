"""Word translation probabilities, as relative frequencies of links."""

from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor

from mt_torch.phrases.linked_corpus import BOUNDARY, LinkedCorpus, Side
from mt_torch.tensors.hashing import ABSENT, HashIndex
from mt_torch.tensors.sorting import group_keys

NULL = -2  # The word that unaligned words translate.
_DECIMALS = 7  # Moses keeps no more, and its lexical weights show it.


@dataclass(frozen=True)
class WordTranslations:
    """w(f|e) and w(e|f) for the W word pairs that were seen linked."""

    index: HashIndex
    probabilities: Tensor  # [1 + W, 2] float32: w(f|e), w(e|f), after zeros for unseen pairs
    target_size: int  # one more than the largest target word

    @staticmethod
    def count(corpus: LinkedCorpus) -> "WordTranslations":
        """Each link counts once, and so does each unaligned word, with NULL."""
        source, target = corpus
        target_size = int(target.words.max()) + 1

        def distinct(sources: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
            groups = group_keys(_pair_keys(sources, targets, target_size))
            return groups.keys, groups.counts

        def from_source(run: Side) -> tuple[Tensor, Tensor]:
            linked, lone = run.words[run.links.row_ids()], run.words[run.links.lengths == 0]
            is_word = linked != BOUNDARY
            targets = [target.words[run.links.values[is_word]], torch.full_like(lone, NULL)]
            return distinct(torch.cat([linked[is_word], lone]), torch.cat(targets))

        def from_target(run: Side) -> tuple[Tensor, Tensor]:
            lone = run.words[run.links.lengths == 0]
            return distinct(torch.full_like(lone, NULL), lone)

        runs = source.map_runs(from_source) + target.map_runs(from_target)
        keys, run_counts = map(torch.cat, zip(*runs, strict=True))
        groups = group_keys(keys)
        counts = torch.bincount(groups.inverse(), run_counts.double())
        width = target_size - NULL
        columns = [
            counts / torch.bincount(given, counts)[given]
            for given in (groups.keys % width, groups.keys // width)
        ]
        rounded = torch.stack(columns, 1).round_(decimals=_DECIMALS).clamp_(min=10**-_DECIMALS)
        padded = torch.cat([rounded.new_zeros((1, 2)), rounded]).float()
        return WordTranslations(HashIndex.build(groups.keys), padded, target_size)

    def look_up(self, source_words: Tensor, target_words: Tensor) -> Tensor:
        """w(f|e) and w(e|f) [K, 2] of words [K] or NULL, and zeros for a pair never linked."""
        rows = self.index.find(_pair_keys(source_words, target_words, self.target_size))
        is_seen = (rows != ABSENT) & (target_words < self.target_size)
        return self.probabilities.index_select(0, (rows + 1) * is_seen)

    def token_weights(self, corpus: LinkedCorpus) -> tuple[Tensor, Tensor]:
        """Each source and each target token's term in the log lexical weight: float32 [N].

        A phrase pair holds all the links of its words, so the term is the same in every pair.
        """
        source, target = corpus
        source_terms = torch.cat(source.map_runs(partial(self._mean_probability, target, True)))
        target_terms = torch.cat(target.map_runs(partial(self._mean_probability, source, False)))
        return source_terms.log_(), target_terms.log_()

    def _mean_probability(self, other: Side, is_source: bool, side: Side) -> Tensor:
        def probability(words: Tensor, given: Tensor) -> Tensor:
            if is_source:
                return self.look_up(words, given)[:, 0]
            return self.look_up(given, words)[:, 1]

        linked = probability(side.words[side.links.row_ids()], other.words[side.links.values])
        lengths = side.links.lengths
        means = side.links.with_values(linked.contiguous()).sum() / lengths
        lone = (lengths == 0).nonzero().squeeze(1)
        means[lone] = probability(side.words[lone], torch.full_like(lone, NULL))
        return means


def _pair_keys(source_words: Tensor, target_words: Tensor, target_size: int) -> Tensor:
    return (source_words.long() - NULL) * (target_size - NULL) + (target_words - NULL)
