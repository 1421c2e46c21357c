"""N-gram expansion (Chen et al. 2007): new sentences from the n-grams of all systems' lists."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from mt_torch.combine.merging import merge_lists
from mt_torch.combine.ngram_graph import ORDER, NGramGraph
from mt_torch.combine.prefixes import PrefixScorer, WordModels
from mt_torch.combine.search import score_sentences, search_sentences
from mt_torch.combine.settings import CombinationSettings
from mt_torch.kernels.devices import batch_bytes
from mt_torch.nbest.features import Layout, Weights, weight_vector
from mt_torch.nbest.lists import NBest
from mt_torch.rescore.consensus import list_posteriors
from mt_torch.tensors.batching import map_runs
from mt_torch.tensors.ragged import offsets_of
from mt_torch.tensors.text import Text

MAX_WORDS = 250  # The search's time grows with the square of a sentence's length.
_POSTERIOR_SCALE = 2.0  # per standard deviation of a list's totals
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
        shares = [list_posteriors(system, (_POSTERIOR_SCALE, 0)) for system in systems]
        masses = merged.add_up(shares).mean(1).float()
        fits = _longest(merged.nbest, sources) <= MAX_WORDS
        rows = fits[merged.nbest.sentence_ids()].nonzero().squeeze(1)
        offsets = offsets_of(merged.nbest.sizes * fits)
        lists = NBest.from_text(merged.nbest.hypotheses.select(rows), offsets)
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
        strings, offsets = search_sentences(scorer, lists, weights, settings.beam, settings.overlap)
        both = merge_lists([lists, NBest.from_text(Text(vocabulary, strings), offsets)]).nbest
        return replace(both, features=score_sentences(scorer, both), layout=self.layout)


def _longest(nbest: NBest, sources: Text | None) -> Tensor:
    """The most words in any hypothesis of each sentence, or in its source: [S]."""
    start = torch.zeros_like(nbest.sizes) if sources is None else sources.ids.lengths
    return start.scatter_reduce(0, nbest.sentence_ids(), nbest.hypotheses.ids.lengths, "amax")
