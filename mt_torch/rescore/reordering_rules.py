"""Lexicalized reordering rules: what becomes of a source word, given itself and the word after it.

A word's translation is its first linked target word. A rule's outcome says where the translation
of the next linked source word lies from there. After the last one comes the end of the target.
"""

from enum import IntEnum

import torch
from torch import Tensor

from mt_torch.align.ibm3 import NULL
from mt_torch.rescore.batch import ListBatch, first_links
from mt_torch.rescore.model import PairModel, TrainingPairs
from mt_torch.rescore.word_translation import IBM3
from mt_torch.tensors.ragged import Ragged
from mt_torch.tensors.sorting import group_keys

_PRIOR = 4.0  # So many made-up cases follow the more general rule.


class Outcome(IntEnum):
    ADJACENT = 0  # the same position, or the next
    AHEAD = 1
    INVERTED = 2
    UNLINKED = 3


class ReorderingRules(PairModel):
    """Tables by word have two more rows: for the end of the sentence, and for unknown words."""

    name = "reordering-rules"
    pair_counts: Tensor  # [P + 1, outcomes] float32
    by_word: Tensor  # [V + 2, outcomes] probabilities
    by_follower: Tensor

    @staticmethod
    def fit(corpus: TrainingPairs) -> "ReorderingRules":
        source, size = corpus.source.ids, len(corpus.source.vocabulary) + 2
        positions = first_links(source, corpus.posteriors.links())
        outcomes = outcomes_of(positions, corpus.target.ids.lengths)
        pair_words = torch.stack([source.values, _followers(source, size - 2)])
        pairs = group_keys(pair_words[0].long() * size + pair_words[1])

        def count(rows: Tensor, row_count: int) -> Tensor:
            cells = rows.long() * len(Outcome) + outcomes
            return cells.bincount(minlength=row_count * len(Outcome)).view(row_count, -1).float()

        overall = (outcomes.bincount(minlength=len(Outcome)) + 1) / (len(outcomes) + len(Outcome))
        tensors = {
            "pair_words": pair_words[:, pairs.first],
            "pair_counts": count(pairs.inverse(), len(pairs.keys) + 1),
            "by_word": _smoothed(count(pair_words[0], size), overall),
            "by_follower": _smoothed(count(pair_words[1], size), overall),
        }
        return ReorderingRules(corpus.aligner.vocabularies, tensors)

    def forward(self, aligner: IBM3, batch: ListBatch) -> Tensor:
        """The log probabilities of the outcomes, summed apart for inversions: [H, 2]."""
        source = batch.source_ids
        followers = _followers(source, len(self.by_word) - 2)
        general = (self.by_word[source.values] + self.by_follower[followers]) / 2
        rules = _smoothed(self.pair_counts[self.rows_of(source.values, followers)], general).log_()
        by_token = source.with_values(rules).select(batch.sentences)
        outcomes = outcomes_of(
            _target_positions(batch, by_token, aligner), batch.target_ids.lengths
        )
        scores = by_token.values.gather(1, outcomes[:, None]).squeeze(1)
        is_inverted = outcomes == Outcome.INVERTED
        sums = [by_token.with_values(scores * kind).sum() for kind in (~is_inverted, is_inverted)]
        return torch.stack(sums, 1)


def outcomes_of(positions: Ragged, target_lengths: Tensor) -> Tensor:
    """The outcome of each source token, from its target position: int64 [N]."""
    is_linked = positions.values != NULL
    linked = positions.filter(is_linked)
    steps = _followers(linked, target_lengths) - linked.values
    found = torch.where(steps < 0, Outcome.INVERTED, (steps > 1).long())
    return found.new_full(is_linked.shape, Outcome.UNLINKED).masked_scatter_(is_linked, found)


def _target_positions(batch: ListBatch, source: Ragged, aligner: IBM3) -> Ragged:
    """A list's own links serve if it has some and all fit the models' tokens."""
    links = batch.nbest.alignment
    if links is None:
        return aligner.align(batch, inverse=True)
    is_usable = batch.can_use(links)
    if is_usable.all():
        return first_links(source, links)
    given = first_links(source, links.filter(is_usable[links.row_ids()])).values
    own = aligner.align(batch, inverse=True).values
    return source.with_values(given.where(is_usable[source.row_ids()], own))


def _followers(rows: Ragged, ends: Tensor | int) -> Tensor:
    """The value after each one. After the last of a row comes its entry in `ends` [R]."""
    followers, is_filled = rows.values.roll(-1), rows.lengths > 0
    last = ends if isinstance(ends, int) else ends[is_filled].to(followers)
    followers[rows.offsets[1:][is_filled] - 1] = last
    return followers


def _smoothed(counts: Tensor, general: Tensor) -> Tensor:
    return (counts + _PRIOR * general) / (counts.sum(1, keepdim=True) + _PRIOR)
