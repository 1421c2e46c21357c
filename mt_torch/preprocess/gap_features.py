"""What the punctuation model sees of the gap after a word: nearby words, and their classes."""

from collections.abc import Iterator, Sequence
from functools import partial

import torch
from torch import Tensor, nn

from mt_torch.lm.classes import cluster_words
from mt_torch.tensors.text import Text
from mt_torch.tensors.vocabulary import Vocabulary

_FIELD_BITS = 19  # A key holds its template's number and up to three fields.
_EDGE = 0  # what lies beyond a line, in every view
_CLASS_COUNTS = 128, 32
_CLUSTERING_ITERATIONS = 5
_FAR = 8  # words from an end of the line; all further distances count alike


class GapFeatures(nn.Module):
    views: Tensor  # [1 + V, 3] int64, from 1: each word's own id, its fine and its coarse class

    def __init__(self, words: Vocabulary, views: Tensor) -> None:
        """The first row of `views` stands for all other words."""
        super().__init__()
        self.words = words
        self.register_buffer("views", views)

    @staticmethod
    def fit(spoken: Text) -> "GapFeatures":
        """Words that occur once count as one, which then stands for the unknown ones."""
        counts, order = spoken.ids.values.bincount().sort(descending=True, stable=True)
        words = spoken.vocabulary.select(order[counts > 1][: (1 << _FIELD_BITS) - 2])
        ids = spoken.ids_in(words)
        numbers = Vocabulary.from_words([str(number) for number in range(1 + len(words))])
        text = Text(numbers, ids.with_values(ids.values + 1))
        classes = [cluster_words(text, count, _CLUSTERING_ITERATIONS) for count in _CLASS_COUNTS]
        own = torch.arange(len(numbers), device=spoken.device)
        return GapFeatures(words, torch.stack([own, *classes], 1) + 1)

    def forward(self, spoken: Text) -> Iterator[Tensor]:
        """One int64 key per template and word [W]. Stored keys depend on the templates' order."""
        for number, fields in enumerate(self._templates(spoken)):
            keys = torch.full_like(fields[0], number << 3 * _FIELD_BITS)
            for place, field in enumerate(fields):
                keys |= field << place * _FIELD_BITS
            yield keys

    def _templates(self, spoken: Text) -> Iterator[Sequence[Tensor]]:
        """Distance 0 is the word before the gap, and 1 the word after it."""
        ids = spoken.ids_in(self.words)
        before = ids.positions()
        after = ids.lengths[ids.row_ids()] - before - 1
        places = torch.arange(len(before), device=before.device)

        def look(view: Tensor, distance: int | Tensor) -> Tensor:
            is_inside = (-before <= distance) & (after >= distance)
            return view[(places + distance) * is_inside].where(is_inside, _EDGE)

        word, fine, coarse = (partial(look, view) for view in self.views[ids.values + 1].unbind(1))
        for view, width, starts in (
            (word, 1, range(-1, 4)),
            (word, 2, range(-1, 2)),
            (word, 3, range(-1, 2)),
            (fine, 1, range(2)),
            (fine, 2, range(-1, 3)),
            (coarse, 2, range(1)),
            (coarse, 3, range(-2, 3)),
        ):
            yield from ([view(start + step) for step in range(width)] for start in starts)
        yield from ((word(0), coarse(1)), (coarse(0), word(1)), (word(1), coarse(2), coarse(3)))
        # How a line starts tells a question, and foretells the comma after a first clause.
        is_last = (after == 0).long()
        yield from ((word(-before), is_last), (word(-before), coarse(1)))
        yield from ((view(-before), view(1 - before), is_last) for view in (word, fine))
        yield from ((before.clamp(max=_FAR), other) for other in (after.clamp(max=_FAR), coarse(1)))
