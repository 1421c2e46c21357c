"""IBM model 3 (Brown et al. 1993): translation, fertility, distortion and null insertion.

Two departures: distortion depends only on a word's distance from the diagonal, and training
counts the hill-climbed alignment alone, with the HMM aligner's expected counts as a prior.
"""

from collections.abc import Mapping
from functools import partial

import torch
from torch import Tensor, nn

from mt_torch.align.aligner import Aligner
from mt_torch.align.expectation import ONE_COUNT, sum_by
from mt_torch.align.hill_climbing import MAX_FERTILITY, NULL, Scores, climb
from mt_torch.align.table import TranslationTable, pair_keys
from mt_torch.align.word_pairs import Side, WordPairs
from mt_torch.kernels.devices import BatchSize
from mt_torch.tensors.batching import map_runs
from mt_torch.tensors.ragged import Ragged
from mt_torch.tensors.sorting import group_keys
from mt_torch.tensors.text import Text
from mt_torch.tensors.vocabulary import Vocabulary

REACH = 50  # Longer distances from the diagonal count as this one.
_WORD_PRIOR = 2.0  # So many made-up links of each word follow the unigram distribution,
_FERTILITY_PRIOR = 4.0  # and so many made-up occurrences have the fertility of any word.
_NULL_PRIOR = 100.0
_BATCH_CELLS = BatchSize(1 << 19, 1 << 26, item_bytes=64)


class Model3(nn.Module):
    """P(predicted, alignment | given). Tables by word have a last row for unknown words."""

    reserves: Tensor  # [given + 1]: t(f | e) is table(e, f) + reserves[e] * unigrams[f]
    unigrams: Tensor  # [predicted + 1]
    nulls: Tensor  # [predicted + 1] t(f | null)
    fertilities: Tensor  # [given + 1, MAX_FERTILITY + 1] n(φ | e)
    distortions: Tensor  # [2 REACH + 1]
    null_rates: Tensor  # [2] p0 and p1

    def __init__(
        self, given: Vocabulary, predicted: Vocabulary, tensors: Mapping[str, Tensor]
    ) -> None:
        super().__init__()
        self.table = TranslationTable(
            given, predicted, tensors["table.pair_words"], tensors["table.probabilities"]
        )
        for name in ("reserves", "unigrams", "nulls", "fertilities", "distortions", "null_rates"):
            self.register_buffer(name, tensors[name])

    def forward(self, given: Side, predicted: Side) -> tuple[Ragged, Tensor]:
        """Each predicted token's given position or NULL, and each pair's log probability."""
        unseen = self.reserves[given.cell_words] * self.unigrams[predicted.cell_words]
        words = given.words.values
        factorials = torch.arange(1, MAX_FERTILITY + 2, device=words.device).float().lgamma()
        scores = Scores(
            self.table(given.cell_words, predicted.cell_words).add_(unseen).log_(),
            self.nulls[predicted.words.values].log_(),
            words.where(words >= 0, len(self.fertilities) - 1),
            self.fertilities.log().add_(factorials),
            self.distortions.log(),
            self.null_rates.log(),
        )
        return climb(given, predicted, scores)

    def align(self, given: Ragged, predicted: Ragged) -> Ragged:
        """The alignments of a whole corpus, in the model's ids."""

        def align_batch(first: int, stop: int) -> Ragged:
            sides = given.slice(first, stop), predicted.slice(first, stop)
            pairs = WordPairs.build(*sides, torch.arange(sides[0].row_count, device=given.device))
            return self(pairs.source, pairs.target)[0]

        cells = given.lengths * predicted.lengths
        return Ragged.concatenate(map_runs(align_batch, cells, _BATCH_CELLS.on(given.device)))


def train_ibm3(
    source: Text, target: Text, aligner: Aligner, links: Ragged, inverse: bool, iterations: int = 2
) -> Model3:
    """Model the target given the source, or the inverse. No sentence may be empty.

    Training starts from an aligner of these pairs, and from its `links` in this direction.
    """
    given, predicted = (target, source) if inverse else (source, target)
    own, other = links.values.unbind(1)[:: 1 if inverse else -1]
    positions = torch.full_like(predicted.ids.values, NULL)
    positions[predicted.ids.offsets[links.row_ids()] + own] = other
    prior_pairs = aligner.pair_words.flip(0) if inverse else aligner.pair_words
    estimate = partial(_estimate, given, predicted, prior_pairs, aligner.pair_counts[-inverse])
    model = estimate(positions)
    for _ in range(iterations):
        model = estimate(model.align(given.ids, predicted.ids).values)
    return model


def _estimate(
    given: Text, predicted: Text, prior_pairs: Tensor, prior_counts: Tensor, positions: Tensor
) -> Model3:
    """The model in which each predicted token comes from the given position, or from NULL."""
    is_linked = positions != NULL
    pairs = predicted.ids.row_ids()[is_linked]
    tokens = given.ids.offsets[pairs] + positions[is_linked]
    words = predicted.ids.values
    pair_words = torch.stack([given.ids.values[tokens], words[is_linked]])
    size = len(predicted.vocabulary) + 1
    unigrams = _normalized(words.bincount(minlength=size) + 0.5)
    nulls = words[~is_linked].bincount(minlength=size)

    lengths, given_lengths = predicted.ids.lengths[pairs], given.ids.lengths[pairs]
    diagonal = (2 * positions[is_linked] + 1) * lengths // (2 * given_lengths)
    distances = (predicted.ids.positions()[is_linked] - diagonal).clamp_(-REACH, REACH)
    insertion = ((nulls.sum() + 1) / (len(tokens) + 2)).clamp_(max=0.5)
    tensors = {
        **_translations(pair_words, prior_pairs, prior_counts, len(given.vocabulary)),
        "unigrams": unigrams,
        "nulls": _normalized(nulls + _NULL_PRIOR * unigrams),
        "fertilities": _fertilities(given, tokens),
        "distortions": _normalized((distances + REACH).bincount(minlength=2 * REACH + 1) + 0.5),
        "null_rates": torch.stack([1 - insertion, insertion]),
    }
    return Model3(given.vocabulary, predicted.vocabulary, tensors)


def _translations(
    linked: Tensor, prior_pairs: Tensor, prior_counts: Tensor, word_count: int
) -> dict[str, Tensor]:
    """The links [2, L] and the prior each count half."""
    pair_words = torch.cat([linked, prior_pairs], 1)
    counts = torch.cat([prior_counts.new_full(linked.shape[1:], ONE_COUNT), prior_counts]) // 2
    distinct = group_keys(pair_keys(*pair_words))
    totals = sum_by(pair_words[0], counts, word_count + 1) / ONE_COUNT + _WORD_PRIOR
    counts = sum_by(distinct.inverse().int(), counts, len(distinct.keys)) / ONE_COUNT
    pair_words = pair_words[:, distinct.first]
    return {
        "table.pair_words": pair_words,
        "table.probabilities": counts / totals[pair_words[0]],
        "reserves": _WORD_PRIOR / totals,
    }


def _fertilities(given: Text, linked_tokens: Tensor) -> Tensor:
    width, words = MAX_FERTILITY + 1, given.ids.values
    fertility = linked_tokens.bincount(minlength=len(words)).clamp_(max=MAX_FERTILITY)
    cells = (len(given.vocabulary) + 1) * width
    counts = (words.long() * width + fertility).bincount(minlength=cells).view(-1, width)
    made_up = 0.25 ** torch.arange(width, device=words.device)
    return _normalized(counts + _FERTILITY_PRIOR * _normalized(counts.sum(0) + made_up))


def _normalized(counts: Tensor) -> Tensor:
    return (counts.double() / counts.double().sum(-1, keepdim=True)).float()
