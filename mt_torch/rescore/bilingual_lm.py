"""N-gram models over aligned words, which see translation and reordering across phrase boundaries.

Each reads a sentence pair as a row of units, under IBM model 3's alignment:

    0  each target word with its source word
    1  the same by class
    2  each target word's class, with the jump to its source word
    3  each source word's class, with the jump to its target word
"""

from typing import NamedTuple

import torch
from torch import Tensor

from mt_torch.align.hill_climbing import NULL
from mt_torch.align.table import pair_keys
from mt_torch.rescore.batch import Batch
from mt_torch.rescore.ibm import IBM3
from mt_torch.rescore.language_models import estimate_over, log_probability, word_classes
from mt_torch.rescore.model import PairModel, TrainingPairs
from mt_torch.tensors.ragged import Ragged
from mt_torch.tensors.sorting import group_keys

ORDER = 5
CLASSES = 100
SHORTEST_JUMP, LONGEST_JUMP = -2, 3
_KINDS = 4
_UNLINKED = -3  # It is neither a word, known or not, nor a class, nor a jump.


class _Side(NamedTuple):
    words: Ragged
    classes: Tensor  # [V + 1]
    positions: Ragged  # each word's position on the other side, or NULL


class BilingualLMs(PairModel):
    """`pair_words` lists the units of all kinds."""

    name = "bilingual-lm"
    unit_ids: Tensor  # [P + 1] int32: each unit's id in the model of its kind
    source_classes: Tensor
    target_classes: Tensor

    @staticmethod
    def fit(corpus: TrainingPairs, aligner: IBM3) -> "BilingualLMs":
        source, target = corpus.source.ids, corpus.target.ids
        classes = word_classes(corpus.source, CLASSES), word_classes(corpus.target, CLASSES)
        models, units, ids = [], [], []
        for rows, pairs in _units(
            _Side(source, classes[0], aligner.inverse.align(target, source)),
            _Side(target, classes[1], aligner.direct.align(source, target)),
        ):
            distinct = group_keys(pair_keys(*pairs))
            symbols = rows.with_values(distinct.inverse().int())
            model, own_ids = estimate_over(symbols, len(distinct.keys), ORDER)
            models.append(model)
            units.append(pairs[:, distinct.first])
            ids.append(own_ids)
        tensors = {
            "pair_words": torch.cat(units, 1),
            "unit_ids": torch.cat([*ids, own_ids.new_full((1,), model.unknown_word)]),
            "source_classes": classes[0],
            "target_classes": classes[1],
        }
        return BilingualLMs(corpus.aligner.vocabularies, tensors, models)

    def forward(self, aligner: IBM3, batch: Batch) -> Tensor:
        """[H, kinds]"""
        units = _units(
            _Side(batch.word_pairs.source.words, self.source_classes, aligner.align(batch, True)),
            _Side(batch.target_ids, self.target_classes, aligner.align(batch, False)),
        )
        columns = [
            log_probability(model, rows.with_values(self.unit_ids[self.rows_of(*pairs)]))
            for model, (rows, pairs) in zip(self.language_models, units, strict=True)
        ]
        return torch.stack(columns, 1)


def _units(source: _Side, target: _Side) -> list[tuple[Ragged, Tensor]]:
    """For each kind, the rows that it follows and its int32 units [2, N]."""
    is_linked = target.positions.values != NULL
    links = target.positions.filter(is_linked)
    partners = source.words.values[source.words.offsets[links.row_ids()] + links.values]
    source_classes, target_classes = (side.classes[side.words.values] for side in (source, target))
    kinds = [
        (target.words, _spread(partners, is_linked), target.words.values),
        (target.words, _spread(source.classes[partners], is_linked), target_classes),
        (target.words, _jumps(target.positions), target_classes),
        (source.words, _jumps(source.positions), source_classes),
    ]
    return [
        (rows, torch.stack([(context - _UNLINKED) * _KINDS + kind, own]))
        for kind, (rows, context, own) in enumerate(kinds)
    ]


def _jumps(positions: Ragged) -> Tensor:
    """Each linked word's position less that of the linked word before it, or less -1."""
    is_linked = positions.values != NULL
    links = positions.filter(is_linked)
    previous = links.values.roll(1).index_fill_(0, links.offsets[:-1][links.lengths > 0], -1)
    return _spread((links.values - previous).clamp_(SHORTEST_JUMP, LONGEST_JUMP), is_linked)


def _spread(values: Tensor, is_linked: Tensor) -> Tensor:
    return values.new_full(is_linked.shape, _UNLINKED).masked_scatter_(is_linked, values)
