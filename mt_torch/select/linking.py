"""Links short phrases to the places where their translations occur, and chains the links.

A phrase is known by a hash of its words, so the texts need not share the table's vocabulary. A
chain runs forward on both sides, within one sentence of each. It gains its links' evidence and pays
for the words between them, so it starts and stops where the translation does.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from mt_torch.errors import InputError
from mt_torch.kernels.launch import Array, device_function, kernel
from mt_torch.phrases.table import PhraseTable
from mt_torch.phrases.trie import WORD_BITS, trie_levels, trie_phrases
from mt_torch.select.settings import FragmentSettings
from mt_torch.tensors.hashing import ABSENT, HashIndex
from mt_torch.tensors.ragged import Ragged, Spans, expand_ranges, list_spans, offsets_of
from mt_torch.tensors.sorting import best_first, best_of_each, group_keys
from mt_torch.tensors.text import Text

MAX_WORDS = 3  # on either side of a link
_TRANSLATIONS = 12  # of one source phrase
_MAX_OCCURRENCES = 24  # of a phrase in one target text. Beyond that it says nothing.
LINK_COST = 2.0  # There are about e² places nearby where a translation could be by chance.
_COPY_EVIDENCE = 5.0  # of an unknown word, such as a name, that stands on both sides
_PROBABILITIES = 4
_NONE = -1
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
        self.device = table.device
        levels = trie_levels(table.trie_keys)[:MAX_WORDS]
        node_count = levels[-1][1] if levels else 1
        offsets = table.pair_offsets[: node_count + 1]
        nodes, pairs = expand_ranges(offsets[:-1], offsets.diff())
        lengths = table.pairs.targets.sizes[pairs]
        is_short = (lengths > 0) & (lengths <= MAX_WORDS)
        nodes, pairs = nodes[is_short], pairs[is_short]
        sources = trie_phrases(table.trie_keys, torch.arange(node_count, device=self.device))
        targets = table.pairs.targets.select(pairs)

        source_words = table.trie_keys & ((1 << WORD_BITS) - 1)
        surprise = _surprise(sources, source_words.bincount())[nodes]
        words, uses = table.pairs.targets.values, table.pairs.targets.count_uses()
        counts = uses.new_zeros(len(table.target_vocabulary)).index_add_(0, words, uses)
        surprise += _surprise(targets, counts)
        scores = table.pairs.scores_of(pairs)[:, :_PROBABILITIES]
        evidence = scores.double().mean(1) + surprise / 2 - LINK_COST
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


def _surprise(phrases: Ragged, counts: Tensor) -> Tensor:
    """-log of each phrase's chance, if words are as frequent as their `counts` [V] say."""
    word_surprise = (counts.sum() / counts.double()).log_()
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


class _Chains(NamedTuple):
    """The best chain that ends with each of N links."""

    evidence: Array  # [N] float64
    previous: Array  # [N] int64: the link before, or _NONE


def find_fragments(
    linker: Linker,
    source: Text,
    target: Text,
    settings: FragmentSettings,
    document_sizes: tuple[Tensor, Tensor] | None = None,
) -> Links:
    """The reliable fragments, in source order. No word is in two of them.

    Sentence n of the source is paired with sentence n of the target; or else `document_sizes` gives
    the int64 sentence counts [D] of the paired documents, on each side.
    """
    source, target = source.to(linker.device), target.to(linker.device)
    ones = torch.ones_like(source.ids.lengths)
    sizes = [side.to(linker.device) for side in document_sizes or (ones, ones)]
    documents = torch.repeat_interleave(sizes[0]), torch.repeat_interleave(sizes[1])
    links = linker.link(source, target, documents)
    owners = documents[0][links.source.sentences]
    offsets = offsets_of(torch.bincount(owners, minlength=len(sizes[0])))
    chains = _Chains(torch.empty_like(links.evidence), torch.empty_like(owners))
    _extend_chains(
        len(sizes[0]), offsets, links, settings.max_gap, float(settings.gap_cost), chains
    )

    # The best chance chain grows with the log of the number of places where one can start.
    words = [
        text.ids.offsets[offsets_of(counts)].diff()
        for text, counts in zip((source, target), sizes, strict=True)
    ]
    thresholds = (words[0] * words[1]).double().log_() + settings.min_evidence
    ends = (chains.evidence >= thresholds[owners]).nonzero().squeeze(1)
    ends = ends[best_first(owners[ends], chains.evidence[ends])]
    candidates = Ragged(ends, offsets_of(torch.bincount(owners[ends], minlength=len(sizes[0]))))
    taken = tuple(torch.zeros_like(text.ids.values, dtype=torch.bool) for text in (source, target))
    firsts = torch.full_like(owners, _NONE)
    limits = thresholds, settings.min_words
    _pick_chains(len(sizes[0]), candidates, links, chains, *limits, taken, firsts)

    last = (firsts != _NONE).nonzero().squeeze(1)
    head, tail = links.select(firsts[last]), links.select(last)
    return Links(
        tail.source._replace(starts=head.source.starts),
        tail.target._replace(starts=head.target.starts),
        chains.evidence[last] - chains.evidence[firsts[last]] + head.evidence,
    )


@kernel(grain=16)
def _extend_chains(
    document: int, offsets: Array, links: Links, max_gap: int, gap_cost: float, chains: _Chains
) -> None:
    source, target = links.source, links.target
    for link in range(offsets[document], offsets[document + 1]):
        best, previous = 0.0, _NONE
        for other in range(link - 1, offsets[document] - 1, -1):
            if (
                source.starts[other] < source.starts[link] - max_gap - MAX_WORDS
                or source.sentences[other] != source.sentences[link]
            ):
                break
            source_gap = source.starts[link] - source.ends[other]
            target_gap = target.starts[link] - target.ends[other]
            if (
                min(source_gap, target_gap) >= 0
                and max(source_gap, target_gap) <= max_gap
                and target.sentences[other] == target.sentences[link]
            ):
                evidence = chains.evidence[other] - gap_cost * (source_gap + target_gap)
                if evidence > best:
                    best, previous = evidence, other
        chains.evidence[link], chains.previous[link] = best + links.evidence[link], previous


@device_function
def _is_free(taken: Array, start: int, end: int) -> bool:
    while start < end and not taken[start]:
        start += 1
    return start == end


@kernel(grain=64)
def _pick_chains(
    document: int,
    candidates: Ragged,
    links: Links,
    chains: _Chains,
    thresholds: Array,
    min_words: int,
    taken: tuple[Array, Array],
    firsts: Array,
) -> None:
    """Best first, follow each chain back as far as its words are free, and keep it if it holds."""
    source, target = links.source, links.target
    for place in range(candidates.offsets[document], candidates.offsets[document + 1]):
        last = link = candidates.values[place]
        first, source_start, target_start = _NONE, source.ends[last], target.ends[last]
        while (
            link != _NONE
            and _is_free(taken[0], source.starts[link], source_start)
            and _is_free(taken[1], target.starts[link], target_start)
        ):
            first, source_start, target_start = link, source.starts[link], target.starts[link]
            link = chains.previous[link]
        if min(source.ends[last] - source_start, target.ends[last] - target_start) < min_words:
            continue
        evidence = chains.evidence[last] - chains.evidence[first] + links.evidence[first]
        if evidence >= thresholds[document]:
            firsts[last] = first
            for word in range(source_start, source.ends[last]):
                taken[0][word] = True
            for word in range(target_start, target.ends[last]):
                taken[1][word] = True
