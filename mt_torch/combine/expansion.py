"""N-gram expansion (Chen et al. 2007): new sentences from the n-grams of all systems' lists."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from mt_torch.combine.ngram_graph import ORDER, NGramGraph, PrefixScorer, WordModels
from mt_torch.combine.settings import CombinationSettings
from mt_torch.kernels.devices import batch_bytes
from mt_torch.nbest.features import Layout, Weights, weight_vector
from mt_torch.nbest.lists import NBest
from mt_torch.nbest.pooling import POSTERIOR_SCALE, list_posteriors, merge_lists
from mt_torch.tensors.batching import map_runs
from mt_torch.tensors.ragged import Ragged, enclose, offsets_of
from mt_torch.tensors.sorting import best_of_each
from mt_torch.tensors.text import Text

MAX_WORDS = 250  # The search's time grows with the square of a sentence's length.
_CPU_BATCH_BYTES = 32 << 20
_BYTES_PER_TOKEN = 64
_TYPICAL_SUCCESSORS = 4


def starting_weights(has_models: bool) -> Weights:
    """Expected n-gram matches, less a price per word: BLEU to first order. In column order."""
    weights = {"NGramPosterior": [1.0] * ORDER, "NGramFrequency": [0.0] * ORDER, "Words": [-1.5]}
    return weights | ({"LM": [0.0], "IBM1": [0.0], "InverseIBM1": [0.0]} if has_models else {})


@dataclass(frozen=True)
class Expansion:
    """The merged lists of S sentences, ready to be searched under any weights."""

    lists: NBest  # Its two columns are each hypothesis' posterior and relative frequency.
    models: WordModels | None
    sources: Text | None
    settings: CombinationSettings

    @staticmethod
    def build(
        systems: Sequence[NBest],
        settings: CombinationSettings,
        models: WordModels | None = None,
        sources: Text | None = None,
    ) -> "Expansion":
        """Every system has the same share. A sentence beyond `MAX_WORDS` gets an empty list."""
        merged = merge_lists(systems)
        shares = [list_posteriors(system, (POSTERIOR_SCALE, 0)) for system in systems]
        masses = merged.add_up(shares).mean(1).float()
        fits = _longest(merged.nbest, sources) <= MAX_WORDS
        rows = fits[merged.nbest.sentence_ids()].nonzero().squeeze(1)
        offsets = offsets_of(merged.nbest.sizes * fits)
        lists = merged.nbest.select_rows(rows, offsets)
        if sources is not None:
            sources = Text(sources.vocabulary, sources.ids.filter(fits[sources.ids.row_ids()]))
        return Expansion(lists.with_feature("Mass", masses[rows]), models, sources, settings)

    @property
    def layout(self) -> Layout:
        return {name: len(row) for name, row in starting_weights(self.models is not None).items()}

    def candidates(self, weights: Weights) -> NBest:
        """The given hypotheses and the search's best ones, with their features, in no order."""
        vector = weight_vector(weights, self.layout, self.lists.device)
        longest, order = _longest(self.lists, self.sources).sort(stable=True)
        rows = self.lists.sizes[order] + _TYPICAL_SUCCESSORS * self.settings.beam
        costs = rows * (longest + 1) * _BYTES_PER_TOKEN
        budget = batch_bytes(costs.device, _CPU_BATCH_BYTES)
        parts = map_runs(lambda first, stop: self._expand(order[first:stop], vector), costs, budget)
        return NBest.concatenate(parts).to(order.device).select_sentences(order.argsort())

    def _expand(self, sentences: Tensor, weights: Tensor) -> NBest:
        lists = self.lists.select_sentences(sentences)
        sources = None if self.sources is None else self.sources.select(sentences)
        vocabulary, settings = lists.hypotheses.vocabulary, self.settings
        if len(lists.scores) == 0:
            features = lists.features.new_empty((0, len(weights)))
            return replace(lists, features=features, layout=self.layout)
        graph = NGramGraph.build(lists, lists.features)
        scorer = PrefixScorer.build(graph, vocabulary, self.models, sources)
        if settings.expand:
            new, offsets = search_sentences(scorer, lists, weights, settings.beam, settings.overlap)
            lists = merge_lists([lists, NBest.from_text(Text(vocabulary, new), offsets)]).nbest
        return replace(lists, features=score_sentences(scorer, lists), layout=self.layout)


def _longest(nbest: NBest, sources: Text | None) -> Tensor:
    """The most words in any hypothesis of each sentence, or in its source: [S]."""
    start = torch.zeros_like(nbest.sizes) if sources is None else sources.ids.lengths
    return start.scatter_reduce(0, nbest.sentence_ids(), nbest.hypotheses.ids.lengths, "amax")


_EXTRA_WORDS = 2  # by which a new sentence may outgrow the longest of its lists


def search_sentences(
    scorer: PrefixScorer, nbest: NBest, weights: Tensor, beam: int, overlap: int
) -> tuple[Ragged, Tensor]:
    """Up to `beam` strings per sentence, best first under `weights` [F], and their offsets.

    A word may follow only if some hypothesis has it after the same `overlap` tokens.
    """
    graph = scorer.graph
    limits = torch.zeros_like(nbest.sizes).scatter_reduce_(
        0, nbest.sentence_ids(), nbest.hypotheses.ids.lengths + _EXTRA_WORDS, "amax"
    )
    prefixes = scorer.start(nbest.sizes.nonzero().squeeze(1))
    finished = []
    for length in range(int(limits.max()) + 1):
        parents, words = graph.successors(prefixes.ngrams[:, min(length, overlap - 1), -1])
        prefixes = scorer.extend(prefixes.select(parents), words)
        scores = (prefixes.features * weights.float()).sum(1)
        ends = words == graph.end_word
        spelled = graph.keys[prefixes.ngrams[ends, 0, 1:-1]] % graph.size
        rows = Ragged(spelled.flatten().int(), offsets_of(words.new_full((len(spelled),), length)))
        finished.append((rows, prefixes.sentences[ends], scores[ends]))
        going = (~ends & (limits[prefixes.sentences] > length)).nonzero().squeeze(1)
        kept = best_of_each(prefixes.sentences[going], scores[going], beam)
        prefixes = prefixes.select(going[kept])
    strings, owners, totals = zip(*finished, strict=True)
    sentences = torch.cat(owners)
    best = best_of_each(sentences, torch.cat(totals), beam)
    offsets = offsets_of(sentences[best].bincount(minlength=len(nbest)))
    return Ragged.concatenate(strings).select(best), offsets


def score_sentences(scorer: PrefixScorer, nbest: NBest) -> Tensor:
    """The features [H, F] that the search would give hypotheses made of the graph's words."""
    words = enclose(nbest.hypotheses.ids, scorer.graph.start_word, scorer.graph.end_word)
    prefixes = scorer.start(nbest.sentence_ids())
    features = torch.empty_like(prefixes.features)
    rows, cursors = torch.arange(len(features), device=nbest.device), words.offsets[:-1]
    while len(rows):
        cursors = cursors + 1
        following = words.values[cursors].long()
        prefixes = scorer.extend(prefixes, following)
        features[rows] = prefixes.features
        going = (following != scorer.graph.end_word).nonzero().squeeze(1)
        prefixes, rows, cursors = prefixes.select(going), rows[going], cursors[going]
    return features
