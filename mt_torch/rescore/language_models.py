"""N-gram models over the target's words and over their classes."""

import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import torch
from torch import Tensor

from mt_torch.align.ibm3 import NULL
from mt_torch.align.table import pair_keys
from mt_torch.lm.classes import estimate_class_lm, estimate_over, word_classes
from mt_torch.lm.model import NGramModel
from mt_torch.rescore.batch import ListBatch, Vocabularies, linked_positions
from mt_torch.rescore.model import Model, PairModel
from mt_torch.rescore.word_translation import IBM3
from mt_torch.tensors.ragged import Ragged
from mt_torch.tensors.sorting import group_keys
from mt_torch.tensors.text import Text


class WordLMs(Model):
    """The corpus's own model, if there is one, and then the ready ones."""

    name = "word-lm"

    def forward(self, batch: ListBatch) -> Tensor:
        """[H, models]"""
        words = batch.nbest.hypotheses
        columns = [
            log_probability(model, words.ids_in(model.vocabulary, model.unknown_word))
            for model in self.language_models
        ]
        return torch.stack(columns, 1)


class ClassLMs(Model):
    name = "class-lm"
    classes: Tensor  # [models, V + 1] int32: each word's class, as an id of the model

    @staticmethod
    def as_read(text: Text) -> Text:
        return text

    @classmethod
    def fit(cls, vocabularies: Vocabularies, text: Text, sizes: Sequence[int], order: int) -> Self:
        text = cls.as_read(text)
        models, rows = zip(*(estimate_class_lm(text, size, order) for size in sizes), strict=True)
        return cls(vocabularies, {"classes": torch.stack(rows)}, models)

    def forward(self, batch: ListBatch) -> Tensor:
        """[H, models]"""
        words = self.as_read(batch.nbest.hypotheses)
        ids = words.vocabulary.ids_in(batch.vocabularies[1]).to(words.device)
        columns = []
        for model, classes in zip(self.language_models, self.classes[:, ids], strict=True):
            tokens = classes.index_select(0, words.ids.values)
            columns.append(log_probability(model, words.ids.with_values(tokens)))
        return torch.stack(columns, 1)


class BackwardLMs(ClassLMs):
    """They read from right to left, and so judge a word by those that follow it."""

    name = "backward-lm"

    @staticmethod
    def as_read(text: Text) -> Text:
        ids = text.ids
        mirrored = ids.offsets[ids.row_ids() + 1] - 1 - ids.positions()
        return Text(text.vocabulary, ids.with_values(ids.values[mirrored]))


def log_probability(model: NGramModel, ids: Ragged) -> Tensor:
    """In nats, with the sentence's end: [H]."""
    return model.score_words(ids).sum() * math.log(10)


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
    def fit(
        source: Text, target: Text, of_sources: Ragged, of_targets: Ragged, rare: int = 0
    ) -> "BilingualLMs":
        """`of_sources` and `of_targets` give each word's position on the other side, or NULL.

        N-grams of four units or more that occur at most `rare` times are left out.
        """
        classes = word_classes(source, CLASSES), word_classes(target, CLASSES)
        models, units, ids = [], [], []
        for rows, pairs in _units(
            _Side(source.ids, classes[0], of_sources), _Side(target.ids, classes[1], of_targets)
        ):
            distinct = group_keys(pair_keys(*pairs))
            symbols = rows.with_values(distinct.inverse().int())
            model, own_ids = estimate_over(symbols, len(distinct.keys), ORDER, (0, 0, 0, rare))
            models.append(model)
            units.append(pairs[:, distinct.first])
            ids.append(own_ids)
        tensors = {
            "pair_words": torch.cat(units, 1),
            "unit_ids": torch.cat([*ids, own_ids.new_full((1,), model.unknown_word)]),
            "source_classes": classes[0],
            "target_classes": classes[1],
        }
        return BilingualLMs((source.vocabulary, target.vocabulary), tensors, models)

    def forward(self, aligner: IBM3 | None, batch: ListBatch) -> Tensor:
        """[H, kinds]. Without an aligner, it goes by the lists' own links."""
        if aligner is None:
            source, links = batch.linked_source(), batch.nbest.alignment
            assert links is not None
            of_sources, of_targets = linked_positions(source, batch.target_ids, links)
        else:
            source = batch.word_pairs.source.words
            of_sources, of_targets = aligner.align(batch, True), aligner.align(batch, False)
        units = _units(
            _Side(source, self.source_classes, of_sources),
            _Side(batch.target_ids, self.target_classes, of_targets),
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
