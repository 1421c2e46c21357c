"""Walks a network along trees of target prefixes: to score lists, and to search on its own.

Each distinct prefix is computed once. Shapes: S sentences, H hypotheses, N prefixes of one length.
"""

from collections.abc import Callable
from contextlib import nullcontext
from typing import NamedTuple, TypeVar

import torch
from torch import Tensor

from mt_torch.kernels.devices import BatchSize
from mt_torch.neural.network import END, FIRST_WORD, Network, State, pad
from mt_torch.tensors.batching import map_runs
from mt_torch.tensors.ragged import Ragged, expand_ranges, offsets_of
from mt_torch.tensors.sorting import best_first
from mt_torch.tensors.text import Text

Result = TypeVar("Result")

_SOURCE_WORDS = BatchSize(1 << 10, 1 << 15, item_bytes=1 << 16)
_MARGIN = 5.0  # in nats: the search ignores words that much less likely than the best
_MOST_GROWTH, _MOST_ADDED = 2, 10  # a translation's length, from its source's


class Found(NamedTuple):
    """H translations of S sentences."""

    text: Text
    offsets: Tensor  # [S + 1] int64
    links: Ragged  # H rows of int32 [n, 2]: the source word that each target word attended to most


class _Prefixes:
    """N prefixes of equal length, in the order of their sentences."""

    def __init__(self, network: Network, source: Ragged, pieces: Ragged) -> None:
        self.network, self.memory = network, network.encode(source, pieces)
        self.sentences = torch.arange(source.row_count, device=source.device)
        self.words = torch.full_like(self.sentences, END)
        self.states: list[State] | None = None

    def __len__(self) -> int:
        return len(self.words)

    def read(self) -> tuple[Tensor, Tensor]:
        """What predicts the next word [N, D], and the logits of its link [N, I + 1]."""
        ranks = _ranks(self.sentences)
        depth = int(ranks.max()) + 1
        hidden, alignment, self.states = self.network.decode(
            self.memory, self.words[:, None], self.states, self.sentences * depth + ranks, depth
        )
        return hidden[:, 0], alignment[:, 0]

    def extend(self, parents: Tensor, words: Tensor) -> None:
        assert self.states is not None
        self.states = [(first[:, parents], second[:, parents]) for first, second in self.states]
        self.sentences, self.words = self.sentences[parents], words


def score_lists(network: Network, source: Text, hypotheses: Ragged, offsets: Tensor) -> Tensor:
    """The log probability [H] of rows of the network's ids, which `offsets` [S + 1] group."""
    scores, size = torch.zeros_like(hypotheses.lengths, dtype=torch.float64), network.bounds[-1]

    def score(prefixes: _Prefixes, sentences: Tensor) -> None:
        nodes, rows = expand_ranges(offsets[sentences], offsets.diff()[sentences])
        if len(rows) == 0:
            return
        totals, open_rows = scores.new_zeros(len(rows)), torch.arange(len(rows), device=rows.device)
        for column in pad(hypotheses.select(rows)).clamp_(min=END).T:
            edges, taken = (nodes * size + column[open_rows]).unique(return_inverse=True)
            parents, words = edges // size, edges % size
            totals[open_rows] += network.score(prefixes.read()[0][parents], words)[taken]
            goes_on = words != END
            prefixes.extend(parents[goes_on], words[goes_on])
            nodes = (goes_on.cumsum(0) - 1)[taken[goes_on[taken]]]
            open_rows = open_rows[goes_on[taken]]
        scores[rows] = totals

    _in_batches(network, source, score)
    return scores


def search(network: Network, source: Text, beam: int) -> Found:
    """Up to `beam` translations each, of known words. One that ends leaves the beam."""

    def run(prefixes: _Prefixes, sentences: Tensor) -> list[tuple[Tensor, Tensor]]:
        lengths, ended = source.ids.lengths[sentences], []
        room = torch.full_like(sentences, beam).where(lengths > 0, 0)
        totals, paths = (
            room.new_zeros(len(room), dtype=torch.float32),
            room.new_empty(len(room), 0, 2),
        )
        while len(prefixes):
            hidden, alignment = prefixes.read()
            parents, words, scores = _likely_words(network, hidden, beam)
            scores += totals[parents]
            best = best_first(prefixes.sentences[parents], scores)
            owners = prefixes.sentences[parents[best]]
            fits = paths.shape[1] <= _MOST_GROWTH * lengths[owners] + _MOST_ADDED
            best = best[(_ranks(owners) < room[owners]) & fits]
            parents, words, totals = parents[best], words[best], scores[best]
            owners, ends = prefixes.sentences[parents], words == END
            ended.append((sentences[owners[ends]], paths[parents[ends]]))
            room -= owners[ends].bincount(minlength=len(room))
            parents, words, totals = parents[~ends], words[~ends], totals[~ends]
            steps = torch.stack([alignment.argmax(1)[parents], words], 1)
            paths = torch.cat([paths[parents], steps[:, None]], 1)
            prefixes.extend(parents, words)
        return ended

    nothing = source.ids.offsets[:0]
    ended = [(nothing, nothing.view(0, 0, 2))]
    ended += [each for part in _in_batches(network, source, run) for each in part]
    owners, order = torch.cat([sentences for sentences, _ in ended]).sort(stable=True)
    lengths = torch.cat([torch.full_like(rows, paths.shape[1]) for rows, paths in ended])
    steps = Ragged(torch.cat([paths.flatten(0, 1) for _, paths in ended]), offsets_of(lengths))
    steps = steps.select(order)
    positions, words = steps.values.unbind(1)
    links = steps.with_values(torch.stack([positions, steps.positions()], 1).int())
    return Found(
        Text(network.words, steps.with_values((words - FIRST_WORD).int())),
        offsets_of(owners.bincount(minlength=len(source))),
        links.filter(positions < source.ids.lengths[owners[steps.row_ids()]]),
    )


def _likely_words(network: Network, hidden: Tensor, most: int) -> tuple[Tensor, Tensor, Tensor]:
    """Up to `most` from each band for each prefix: the prefixes, words and log probabilities."""
    shift, top = len(network.bounds) - 1, network.band_logits(hidden, 0).log_softmax(1)
    top[:, shift + END + 1 : shift + FIRST_WORD] = -torch.inf
    floors, found = top[:, shift:].amax(1, keepdim=True) - _MARGIN, []
    for band, first in enumerate([0, *network.bounds[:-1]]):
        if band == 0:
            rows, scores = torch.arange(len(top), device=top.device), top[:, shift:]
        else:
            rows = (top[:, band - 1] > floors[:, 0]).nonzero().squeeze(1)
            scores = network.band_logits(hidden[rows], band).log_softmax(1)
            scores += top[rows, band - 1, None]
        scores, words = scores.topk(min(most, scores.shape[1]))
        places = (scores > floors[rows]).nonzero(as_tuple=True)
        found.append((rows[places[0]], first + words[places], scores[places]))
    parents, words, scores = map(torch.cat, zip(*found, strict=True))
    return parents, words, scores


def _in_batches(
    network: Network, source: Text, function: Callable[[_Prefixes, Tensor], Result]
) -> list[Result]:
    """Call `function` with the empty prefixes of sentences of similar length, and their numbers."""
    used, ids = source.ids.values.unique(return_inverse=True)
    pieces = network.pieces_of(source.vocabulary.select(used))
    lengths, order = source.ids.lengths.sort(stable=True)

    def run(first: int, stop: int) -> Result:
        sentences = order[first:stop]
        words = source.ids.with_values(ids).select(sentences)
        with torch.no_grad():
            return function(_Prefixes(network, words, pieces), sentences)

    # A GPU's LSTMs would otherwise keep only three digits.
    exact = torch.backends.cudnn.flags(enabled=True, allow_tf32=False)
    with exact if source.device.type == "cuda" else nullcontext():
        return map_runs(run, lengths + 1, _SOURCE_WORDS.on(source.device))


def _ranks(groups: Tensor) -> Tensor:
    """Each item's position within its group, given ascending groups [N]."""
    return torch.arange(len(groups), device=groups.device) - torch.searchsorted(groups, groups)
