"""Chains neighbouring links into fragments, as local sequence alignment chains its seeds.

A chain runs forward on both sides, within one sentence of each. It gains its links' evidence and
pays for the words between them, so it starts and stops where the translation does.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from mt_torch.kernels.launch import Array, device_function, kernel
from mt_torch.select.fragments.linking import MAX_WORDS, Linker, Links
from mt_torch.select.fragments.settings import FragmentSettings
from mt_torch.tensors.ragged import Ragged, offsets_of
from mt_torch.tensors.sorting import best_first
from mt_torch.tensors.text import Text

_NONE = -1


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
