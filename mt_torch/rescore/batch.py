"""Lists in the models' tokens, with what several features need of them, each made on first use."""

from collections.abc import Iterator

from torch import Tensor

from mt_torch.align.ibm3 import Model3
from mt_torch.align.word_pairs import WordPairs
from mt_torch.core.ragged import Ragged
from mt_torch.core.runs import split_runs
from mt_torch.core.text import Text
from mt_torch.core.vocabulary import Vocabulary
from mt_torch.nbest.lists import NBest
from mt_torch.rescore.consensus import SCALES, Consensus, list_posteriors

Vocabularies = tuple[Vocabulary, Vocabulary]  # source, target

WORD_PAIRS = {"cpu": 1 << 24, "cuda": 1 << 27}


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

    def parts(self) -> Iterator["Batch"]:
        """Cut where long sentences would make too many word pairs."""
        nbest = self.nbest
        pairs = self.source_ids.lengths * tokens_per_list(nbest)
        runs = split_runs(pairs, WORD_PAIRS[nbest.device.type])
        if len(runs) <= 1:
            yield self
            return
        for first, stop in runs:
            source = self.source.slice(first, stop)
            is_as_given = self.is_as_given[nbest.offsets[first] : nbest.offsets[stop]]
            yield Batch(source, nbest.slice(first, stop), self.vocabularies, is_as_given)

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
