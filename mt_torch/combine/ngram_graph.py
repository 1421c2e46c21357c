"""The n-grams of merged lists: which word may follow which, and how well each is supported."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from mt_torch.align.table import TranslationTable
from mt_torch.kernels.launch import Array, kernel
from mt_torch.lm.automaton import Automaton, walk
from mt_torch.lm.model import NGramModel
from mt_torch.metrics.matching import collect_ngrams, number_items
from mt_torch.nbest.lists import NBest
from mt_torch.tensors.hashing import ABSENT, HashIndex
from mt_torch.tensors.ragged import Ragged, enclose, expand_ranges, offsets_of
from mt_torch.tensors.sorting import sort_keys
from mt_torch.tensors.text import Text
from mt_torch.tensors.vocabulary import Vocabulary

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


_FLOOR = 1e-7  # of a word's IBM 1 probability


class WordModels(NamedTuple):
    lm: NGramModel
    direct: TranslationTable  # t(target | source)
    inverse: TranslationTable  # t(source | target)


class Prefixes(NamedTuple):
    """P strings of T tokens each, the start marker included."""

    sentences: Tensor  # [P] int64, ascending
    ngrams: Tensor  # [P, ORDER, T] int32: the n-grams that end at each token, or ABSENT
    lm_states: Tensor  # [P] int32
    coverage: Tensor  # [P, J] float32: each source word's IBM 1 probabilities, summed so far
    features: Tensor  # [P, F] float32

    def select(self, rows: Tensor) -> "Prefixes":
        return Prefixes._make(part.index_select(0, rows) for part in self)


class _Tables(NamedTuple):
    """What the models say of the U unigrams of a batch, for sources padded to J words."""

    lm: Automaton
    lm_words: Tensor  # [U] int32
    direct: Tensor  # [U] float32 log probabilities; 0 for the end marker
    inverse: Tensor  # [U, J] float32 probabilities; 0 for the end marker and in the padding
    null: Tensor  # [S, J] float32 probabilities; 1 in the padding
    source_lengths: Tensor  # [S] int64


@dataclass(frozen=True)
class PrefixScorer:
    """The columns are support [M, ORDER], words, and with models the LM and both IBM 1 scores."""

    graph: NGramGraph
    tables: _Tables | None

    @staticmethod
    def build(
        graph: NGramGraph, vocabulary: Vocabulary, models: WordModels | None, sources: Text | None
    ) -> "PrefixScorer":
        if models is None or sources is None:
            return PrefixScorer(graph, None)
        return PrefixScorer(graph, _look_up(graph, vocabulary, models, sources))

    @property
    def width(self) -> int:
        return self.graph.support.shape[1] * ORDER + (1 if self.tables is None else 4)

    def start(self, sentences: Tensor) -> Prefixes:
        """The start marker alone, for each of `sentences` [P]."""
        graph, tables = self.graph, self.tables
        nothing = sentences.new_full((len(sentences), ORDER), ABSENT)
        ngrams = graph.advance(sentences, nothing, torch.full_like(sentences, graph.start_word))
        features = graph.support.new_zeros((len(sentences), self.width))
        states = ngrams.new_full((len(sentences),), tables.lm.start_state if tables else 0)
        coverage = tables.null[sentences] if tables else features[:, :0]
        return Prefixes(sentences, ngrams[:, :, None], states, coverage, features)

    def extend(self, prefixes: Prefixes, words: Tensor) -> Prefixes:
        """Append one word [P] of its sentence's lists to each prefix."""
        sentences, history, states, coverage, features = prefixes
        graph, tables = self.graph, self.tables
        ngrams = graph.advance(sentences, history[:, :, -1], words)[:, :, None]
        support = graph.support_of(ngrams[:, :, 0], (history == ngrams).sum(2))
        is_word = words != graph.end_word
        gains = [support.transpose(1, 2).flatten(1), is_word[:, None]]
        if tables:
            unigrams, states = ngrams[:, 0, 0], states.clone()
            lm_scores = features.new_empty(len(words))
            _walk_words(len(words), tables.lm, tables.lm_words[unigrams], states, lm_scores)
            coverage = coverage + tables.inverse.index_select(0, unigrams)
            choices = (is_word + float(history.shape[2])).log()  # the words and the null word
            inverse = _sum_in_order(coverage.log()) - tables.source_lengths[sentences] * choices
            gains.append(torch.stack([lm_scores, tables.direct[unigrams], inverse], 1))
        features = features + torch.cat(gains, 1)
        if tables:
            features[:, -1] = inverse  # It is no sum over words.
        return Prefixes(sentences, torch.cat([history, ngrams], 2), states, coverage, features)


def _look_up(
    graph: NGramGraph, vocabulary: Vocabulary, models: WordModels, sources: Text
) -> _Tables:
    lm, direct, inverse = models
    sentences, words = graph.unigrams()

    def targets_in(other: Vocabulary, missing: int = ABSENT, end: int = ABSENT) -> Tensor:
        ids = vocabulary.ids_in(other, missing)
        return torch.cat([ids, ids.new_tensor([missing, end])]).to(words.device)[words]

    lengths = sources.ids.lengths
    places = expand_ranges(torch.zeros_like(lengths), lengths)

    def sources_in(other: Vocabulary) -> Tensor:
        padded = lengths.new_full((len(lengths), int(lengths.max()) + 1), ABSENT)
        return padded.index_put_(places, sources.ids_in(other).values.long())

    given = sources_in(direct.given)
    given[:, -1] = direct.null_word
    sums = _sum_in_order(direct(given[sentences], targets_in(direct.predicted)[:, None]))
    log_means = (sums.clamp(min=_FLOOR) / (lengths[sentences] + 1)).log()
    predicted = sources_in(inverse.predicted)
    null = inverse(predicted.new_tensor(inverse.null_word), predicted)
    return _Tables(
        lm.automaton,
        targets_in(lm.vocabulary, lm.unknown_word, lm.end_word),
        log_means.masked_fill_(words == graph.end_word, 0),
        inverse(targets_in(inverse.given)[:, None], predicted[sentences]),
        torch.ones_like(null).index_put_(places, null[places].clamp(min=_FLOOR)),
        lengths,
    )


def _sum_in_order(values: Tensor) -> Tensor:
    """The sum of each row, which unlike `sum` does not depend on how far the rows are padded."""
    # A CPU accumulates in float64 anyway. A GPU scans as a tree, whose shape follows the batch.
    return values.cumsum(1, dtype=torch.float64)[:, -1].to(values.dtype)


@kernel(grain=2048)
def _walk_words(lane: int, lm: Automaton, words: Array, states: Array, scores: Array) -> None:
    scores[lane], states[lane] = walk(lm, states[lane], words[lane])
