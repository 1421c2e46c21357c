"""What features see: the options for a batch of inputs, and phrases that are chosen from them."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import torch
from torch import Tensor

from mt_torch.kernels.launch import Array
from mt_torch.lattice.batch import Lattices
from mt_torch.phrases.lookup import SourcePhrases
from mt_torch.phrases.pairs import PhrasePairs
from mt_torch.tensors.ragged import Ragged
from mt_torch.tensors.text import Text

NO_WORD = -1


class Matches(NamedTuple):
    """M source phrases found in the lattices, by start node and then by end node."""

    offsets: Array  # [nodes + 1] int64: the first match that starts at each node
    starts: Array  # [M] int64
    ends: Array  # [M] int64
    input_scores: Array  # [M] float64, unweighted
    options: Array  # [M, 2] int64: the first option and the one after the last


class Supply(NamedTuple):
    """A table that options come from. Unknown words are a table of their own."""

    name: str  # the feature that holds the table's scores
    pairs: PhrasePairs
    sources: SourcePhrases


@dataclass(frozen=True)
class Options:
    """O translations, of which each match has a run, the most promising first."""

    lattices: Lattices
    matches: Matches
    supplies: list[Supply]
    origins: Tensor  # [O] int64: each option's supply
    pairs: Tensor  # [O] int64: its pair there
    text: Text  # O rows of target words
    output: Text  # the same, but with the words of tags, which no feature sees
    scores: Tensor  # [O] float64, weighted: all that does not depend on other phrases
    reordering: Tensor  # [O, 6] float64, weighted

    def select(self, rows: Tensor, matches: Matches) -> "Options":
        """The options `rows` [K], for matches that number them so."""
        columns = {
            name: getattr(self, name).index_select(0, rows)
            for name in ("origins", "pairs", "scores", "reordering")
        }
        text = self.text.select(rows)
        output = text if self.output is self.text else self.output.select(rows)
        return replace(self, matches=matches, text=text, output=output, **columns)

    def by_supply(self, rows: Tensor) -> Iterator[tuple[Supply, Tensor, Tensor]]:
        """Each supply, where its options stand among `rows` [K], and their pairs."""
        origins = self.origins[rows]
        for number, supply in enumerate(self.supplies):
            places = (origins == number).nonzero().squeeze(1)
            yield supply, places, self.pairs[rows[places]]

    def sources(self, rows: Tensor) -> Text:
        """The source words of the options `rows` [K]."""
        used, numbers = rows.unique(return_inverse=True)
        supplies, places, pairs = zip(*self.by_supply(used), strict=True)
        parts = [supply.sources.of_pairs(own) for supply, own in zip(supplies, pairs, strict=True)]
        return Text.concatenate(parts).select(torch.cat(places).argsort()[numbers])


@dataclass(frozen=True)
class Phrases:
    """K phrase pairs, each on a span of one input of a batch. Fields are gathered when first read.

    Word ids hold for one batch only. Spell them with the vocabulary of their `Text`.
    """

    options: Options
    matches: Tensor  # [K] int64
    rows: Tensor  # [K] int64, among the options
    is_last: Tensor | None = None  # [K] bool, in `advance`: whether it completes a translation
    prepared: Any = None  # what the feature's `prepare` returned for this batch

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def inputs(self) -> Lattices:
        """The batch. For text, `inputs.arc_words()` gives its sentences."""
        return self.options.lattices

    @cached_property
    def sentences(self) -> Tensor:
        """Each phrase's input: int64 [K]."""
        starts = self.options.matches.starts[self.matches]
        return torch.searchsorted(self.inputs.node_offsets, starts, right=True) - 1

    @cached_property
    def starts(self) -> Tensor:
        """The position in its input of each phrase's first source word: int64 [K]."""
        return self.options.matches.starts[self.matches] - self.inputs.node_offsets[self.sentences]

    @cached_property
    def ends(self) -> Tensor:
        """The position after its last one: int64 [K]."""
        return self.options.matches.ends[self.matches] - self.inputs.node_offsets[self.sentences]

    @cached_property
    def source(self) -> Text:
        """K rows of source words."""
        return self.options.sources(self.rows)

    @cached_property
    def target(self) -> Text:
        """K rows of target words. The row of a dropped word or of a tag is empty."""
        return self.options.text.select(self.rows)

    @cached_property
    def first_words(self) -> Tensor:
        """Each target's first word, or NO_WORD: int64 [K]."""
        return self._words_at(self.options.text.ids.offsets[self.rows])

    @cached_property
    def last_words(self) -> Tensor:
        """Each target's last word, or NO_WORD: int64 [K]."""
        return self._words_at(self.options.text.ids.offsets[self.rows + 1] - 1)

    @cached_property
    def target_lengths(self) -> Tensor:
        offsets = self.options.text.ids.offsets
        return offsets[self.rows + 1] - offsets[self.rows]

    @cached_property
    def links(self) -> Ragged:
        """K rows of uint8 [n, 2]: the source and target position, within its pair, of each link."""
        supplies, places, pairs = zip(*self.options.by_supply(self.rows), strict=True)
        parts = [s.pairs.links.select(own) for s, own in zip(supplies, pairs, strict=True)]
        return Ragged.concatenate(parts).select(torch.cat(places).argsort())

    def _words_at(self, places: Tensor) -> Tensor:
        words = self.options.text.ids.values
        if len(words) == 0:
            return torch.full_like(places, NO_WORD)
        return words[places.clamp(0, len(words) - 1)].long().where(self.target_lengths > 0, NO_WORD)


@dataclass(frozen=True)
class Derivations:
    """H finished translations, made of N phrases in all."""

    phrases: Phrases  # by translation, in target order
    offsets: Tensor  # [H + 1] int64: each translation's first phrase
    recorded: Mapping[str, Ragged]  # by feature, H rows of what the search noted at each step

    def total(self, values: Tensor) -> Tensor:
        """Sum values [N, ...] over each translation's phrases: float64 [H, ...]."""
        return Ragged(values.double(), self.offsets).sum()

    def join(self, rows: Ragged) -> Ragged:
        """Join one row per phrase into one row per translation."""
        return Ragged(rows.values, rows.offsets[self.offsets])

    @cached_property
    def text(self) -> Text:
        """H rows of target words."""
        return Text(self.phrases.target.vocabulary, self.join(self.phrases.target.ids))

    @cached_property
    def output(self) -> Text:
        """The same with their tags."""
        options = self.phrases.options
        if options.output is options.text:
            return self.text
        return Text(
            options.output.vocabulary, self.join(options.output.ids.select(self.phrases.rows))
        )
