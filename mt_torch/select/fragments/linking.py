"""Partial phrase alignment: all places where a short phrase and its translation both occur.

A phrase is known by a hash of its words, so the texts need not share the table's vocabulary.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from mt_torch.errors import InputError
from mt_torch.kernels.launch import Array
from mt_torch.phrases.table import PhraseTable
from mt_torch.phrases.trie import WORD_BITS, trie_levels, trie_phrases
from mt_torch.tensors.hashing import ABSENT, HashIndex
from mt_torch.tensors.ragged import Ragged, Spans, expand_ranges, list_spans, offsets_of
from mt_torch.tensors.sorting import best_of_each, group_keys
from mt_torch.tensors.text import Text

MAX_WORDS = 3  # on either side of a link
_TRANSLATIONS = 12  # of one source phrase
_MAX_OCCURRENCES = 24  # of a phrase in one target text. Beyond that it says nothing.
LINK_COST = 2.0  # There are about e² places nearby where a translation could be by chance.
_COPY_EVIDENCE = 5.0  # of an unknown word, such as a name, that stands on both sides
_PROBABILITIES = 4
_MULTIPLIER = 0x2545F4914F6CDD1D


class Links(NamedTuple):
    """N pairs of spans. Evidence is the natural log of the odds that one is no accident."""

    source: Spans
    target: Spans
    evidence: Array  # [N] float64

    def select(self, rows: Tensor) -> "Links":
        return Links(self.source.select(rows), self.target.select(rows), self.evidence[rows])


class Linker:
    """The short and telling pairs of a phrase table, on its device."""

    def __init__(self, table: PhraseTable) -> None:
        self.device = table.scores.device
        levels = trie_levels(table.trie_keys)[:MAX_WORDS]
        node_count = levels[-1][1] if levels else 1
        offsets = table.pair_offsets[: node_count + 1]
        nodes, pairs = expand_ranges(offsets[:-1], offsets.diff())
        lengths = table.target_offsets[pairs + 1] - table.target_offsets[pairs]
        is_short = (lengths > 0) & (lengths <= MAX_WORDS)
        nodes, pairs = nodes[is_short], pairs[is_short]
        sources = trie_phrases(table.trie_keys, torch.arange(node_count, device=self.device))
        targets = table.pairs.targets.select(pairs)

        source_words = table.trie_keys & ((1 << WORD_BITS) - 1)
        surprise = _surprise(sources, source_words)[nodes] + _surprise(targets, table.target_words)
        evidence = table.scores[pairs, :_PROBABILITIES].double().mean(1) + surprise / 2 - LINK_COST
        telling = (evidence > 0).nonzero().squeeze(1)
        kept = telling[best_of_each(nodes[telling], evidence[telling], _TRANSLATIONS)]
        if len(kept) == 0:
            raise InputError("the phrase table is too small to tell translations from chance")
        self.sources = HashIndex.build(_row_keys(Text(table.source_vocabulary, sources)))
        self.offsets = offsets_of(torch.bincount(nodes[kept], minlength=node_count))
        self.target_keys = _row_keys(Text(table.target_vocabulary, targets.select(kept)))
        self.evidence = evidence[kept]

    def link(self, source: Text, target: Text, texts: tuple[Tensor, Tensor]) -> Links:
        """Links in the order of their source starts. `texts` numbers each sentence's document."""
        (sources, source_keys), (targets, target_keys) = _short_spans(source), _short_spans(target)
        places = group_keys(target_keys * _MULTIPLIER + texts[1][targets.sentences])
        spans, keys, evidence = self._translations(sources, source_keys)
        keys = keys * _MULTIPLIER + texts[0][sources.sentences].index_select(0, spans)
        groups = HashIndex.build(places.keys).find(keys)
        found = (groups != ABSENT).nonzero().squeeze(1)
        counts = places.counts[groups[found]]
        counts *= counts <= _MAX_OCCURRENCES
        owners, members = expand_ranges(places.offsets[groups[found]], counts)
        found = found[owners]
        return Links(
            sources.select(spans[found]), targets.select(places.order[members]), evidence[found]
        )

    def _translations(self, spans: Spans, keys: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """What to look for: a span's number, the key of its translation, and the evidence."""
        nodes = self.sources.find(keys)
        is_copied = (nodes == ABSENT) & (spans.ends - spans.starts == 1)
        nodes.clamp_(min=0)  # The root has no translations.
        counts = self.offsets[nodes + 1] - self.offsets[nodes] + is_copied
        owners, rows = expand_ranges(self.offsets[nodes], counts)
        targets = self.target_keys.index_select(0, rows)
        evidence = self.evidence.index_select(0, rows)
        copies = offsets_of(counts)[:-1][is_copied]
        targets[copies], evidence[copies] = keys[is_copied], _COPY_EVIDENCE
        return owners, targets, evidence


def _surprise(phrases: Ragged, words: Tensor) -> Tensor:
    """-log of each phrase's chance, if its words are as frequent as they are among `words`."""
    word_surprise = (len(words) / torch.bincount(words).double()).log_()
    return phrases.with_values(word_surprise[phrases.values]).sum()


def _short_spans(text: Text) -> tuple[Spans, Tensor]:
    """All spans of up to MAX_WORDS within a sentence, by start, and their keys."""
    spans = list_spans(text.ids, 1, MAX_WORDS)
    return spans, _keys(text, spans.starts, spans.ends)


def _row_keys(text: Text) -> Tensor:
    return _keys(text, text.ids.offsets[:-1], text.ids.offsets[1:])


def _keys(text: Text, starts: Tensor, ends: Tensor) -> Tensor:
    hashes = text.vocabulary.tokens.hashes.to(text.device).index_select(0, text.ids.values)
    hashes = torch.cat([hashes, hashes.new_zeros(MAX_WORDS)])
    keys = torch.zeros_like(starts)
    for step in range(MAX_WORDS):
        longer = keys * _MULTIPLIER + hashes.index_select(0, starts + step)
        keys = torch.where(starts + step < ends, longer, keys)
    return keys
