"""Whether a hypothesis has the length that its source suggests, and asks if the source does."""

import torch
from torch import Tensor

from mt_torch.rescore.batch import ListBatch
from mt_torch.rescore.model import Model
from mt_torch.tensors.hashing import ABSENT
from mt_torch.tensors.ragged import Ragged
from mt_torch.tensors.text import Text

QUESTION_MARKS = ["?", "？", "؟", "¿"]
_SMALLEST_VARIANCE = 0.01
_PRIOR = 2.0  # So many made-up sentences that start with each word ask as often as any do.


class SentenceForm(Model):
    name = "sentence-form"
    lengths: Tensor  # [2] target words per source word, and the variance per source word
    openings: Tensor  # [2, V + 1] log p(source asks or not | first target word) / p(the same)

    @staticmethod
    def fit(sources: Text, targets: Text) -> "SentenceForm":
        source, target = sources.ids.lengths.double(), targets.ids.lengths.double()
        ratio = target.sum() / source.sum()
        variance = ((target - ratio * source) ** 2 / source).mean().clamp(min=_SMALLEST_VARIANCE)
        size = len(targets.vocabulary) + 1
        cells = _is_question(sources) * size + _first_words(targets.ids)
        counts = cells.bincount(minlength=2 * size).view(2, size)
        overall = (counts.sum(1, keepdim=True) + 1) / (len(cells) + 2)
        by_word = (counts + _PRIOR * overall) / (counts.sum(0) + _PRIOR)
        tensors = {
            "lengths": torch.stack([ratio, variance]).float(),
            "openings": (by_word / overall).log(),
        }
        return SentenceForm((sources.vocabulary, targets.vocabulary), tensors)

    def length_ratio(self, batch: ListBatch) -> Tensor:
        """The ratio itself, and its log likelihood under Gale and Church's model: [H, 2]."""
        source = batch.source_ids.lengths[batch.sentences].clamp_(min=1)
        target, (ratio, variance) = batch.target_ids.lengths, self.lengths
        fit = -((target - ratio * source) ** 2) / (2 * variance * source)
        return torch.stack([target / source, fit], 1)

    def question(self, batch: ListBatch) -> Tensor:
        """Whether both sides ask or neither does, and how well the first word suits: [H, 2]."""
        asks = _is_question(batch.source)[batch.sentences]
        agrees = asks == _is_question(batch.nbest.hypotheses)
        opening = self.openings[asks.long(), _first_words(batch.target_ids)]
        return torch.stack([agrees.float(), opening], 1)


def _is_question(text: Text) -> Tensor:
    """Whether each sentence has a question mark."""
    is_mark = torch.isin(text.ids.values, text.vocabulary.find(QUESTION_MARKS).to(text.device))
    return text.ids.with_values(is_mark.float()).sum() > 0


def _first_words(ids: Ragged) -> Tensor:
    padded = torch.nn.functional.pad(ids.values, (0, 1), value=ABSENT)
    return padded[ids.offsets[:-1]].where(ids.lengths > 0, ABSENT)
