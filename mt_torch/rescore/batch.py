"""Lists in the models' tokens, with what several features need of them, each made on first use."""

from collections.abc import Callable
from copy import copy
from typing import TypeVar

from torch import Tensor

from mt_torch.align.ibm3 import Model3
from mt_torch.align.word_pairs import WordPairs
from mt_torch.kernels.devices import BatchSize
from mt_torch.nbest.lists import NBest
from mt_torch.rescore.consensus import SCALES, Consensus, list_posteriors
from mt_torch.tensors.batching import map_runs
from mt_torch.tensors.ragged import Ragged
from mt_torch.tensors.text import Text
from mt_torch.tensors.vocabulary import Vocabulary

Result = TypeVar("Result")
Vocabularies = tuple[Vocabulary, Vocabulary]  # source, target

WORD_PAIRS = BatchSize(1 << 24, 1 << 28, item_bytes=64)


class Batch:
    """S sources and their H hypotheses. Ids are the models', or ABSENT."""

    def __init__(self, source: Text, nbest: NBest, vocabularies: Vocabularies, is_as_given: Tensor):
        """`is_as_given` [H] says which hypotheses kept their tokens, and so their links."""
        self.source, self.nbest, self.is_as_given = source, nbest, is_as_given
        self.vocabularies = vocabularies
        self.source_ids = source.ids_in(vocabularies[0])
        self.target_ids = nbest.hypotheses.ids_in(vocabularies[1])
        self.sentences = nbest.sentence_ids()
        # Before Python 3.12, `cached_property` would make the threads wait for each other.
        self._word_pairs: WordPairs | None = None
        self._posteriors: Tensor | None = None
        self._consensus: Consensus | None = None
        self._climbs: dict[Model3, tuple[Ragged, Tensor]] = {}

    def map(self, function: Callable[["Batch"], Result]) -> list[Result]:
        """Apply `function` to parts, cut where long sentences would make too many word pairs."""
        pairs = self.source_ids.lengths * tokens_per_list(self.nbest)
        budget = WORD_PAIRS.on(pairs.device)
        return map_runs(lambda *run: function(self._part(*run)), pairs, budget) or [function(self)]

    def _part(self, first: int, stop: int) -> "Batch":
        nbest = self.nbest
        if stop - first == len(nbest):
            whole = copy(self)  # What is made for it must not outlive a lack of memory.
            whole._climbs = {}
            return whole
        is_as_given = self.is_as_given[nbest.offsets[first] : nbest.offsets[stop]]
        source = self.source.slice(first, stop)
        return Batch(source, nbest.slice(first, stop), self.vocabularies, is_as_given)

    @property
    def word_pairs(self) -> WordPairs:
        if self._word_pairs is None:
            self._word_pairs = WordPairs.build(self.source_ids, self.target_ids, self.sentences)
        return self._word_pairs

    @property
    def posteriors(self) -> Tensor:
        """[H, 1 + scales]. The first column is uniform."""
        if self._posteriors is None:
            self._posteriors = list_posteriors(self.nbest, (0, *SCALES))
        return self._posteriors

    @property
    def consensus(self) -> Consensus:
        if self._consensus is None:
            self._consensus = Consensus.build(self.nbest, self.posteriors)
        return self._consensus

    def climb(self, model: Model3, inverse: bool) -> tuple[Ragged, Tensor]:
        """The model's alignments and their scores."""
        if model not in self._climbs:
            self._climbs[model] = model(*self.word_pairs.sides(inverse))
        return self._climbs[model]


def tokens_per_list(nbest: NBest) -> Tensor:
    return nbest.hypotheses.ids.offsets[nbest.offsets].diff()
