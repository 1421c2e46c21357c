"""From the phrases that a search chose to words, feature values and alignments."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from mt_torch.decode.model import INPUT, LN_10, PHRASE_PENALTY, WORD_PENALTY, LogLinearModel
from mt_torch.decode.options import Options
from mt_torch.lattice.batch import Lattices
from mt_torch.nbest.lists import NBest
from mt_torch.tensors.ragged import Ragged, expand_ranges, offsets_of
from mt_torch.tensors.text import Text


class Translations(NamedTuple):
    """H translations of B sentences, each sentence's best first, with N phrases in all."""

    offsets: Tensor  # [B + 1] int64
    steps: Ragged  # H rows of int32 [n, 2]: each phrase's match and option, in target order
    scores: Tensor  # [H] float64
    details: tuple[Ragged, ...] = ()  # what else the search recorded, in H rows each

    @staticmethod
    def concatenate(parts: Sequence["Translations"]) -> "Translations":
        return Translations(
            offsets_of(torch.cat([part.offsets.diff() for part in parts])),
            Ragged.concatenate([part.steps for part in parts]),
            torch.cat([part.scores for part in parts]),
            tuple(map(Ragged.concatenate, zip(*(part.details for part in parts), strict=True))),
        )

    def select(self, sentences: Tensor) -> "Translations":
        counts = self.offsets.diff()[sentences]
        _, rows = expand_ranges(self.offsets[sentences], counts)
        details = tuple(detail.select(rows) for detail in self.details)
        return Translations(offsets_of(counts), self.steps.select(rows), self.scores[rows], details)

    @property
    def matches(self) -> Tensor:
        return self.steps.values[:, 0]

    @property
    def options(self) -> Tensor:
        return self.steps.values[:, 1]

    def sentences(self) -> Tensor:
        """The sentence of each phrase: [N]."""
        return Ragged(self.scores, self.offsets).row_ids()[self.steps.row_ids()]

    def total(self, values: Tensor) -> Tensor:
        """Sum values [N, ...] over each translation's phrases: float64 [H, ...]."""
        return self.steps.with_values(values.double()).sum()

    def join(self, rows: Ragged) -> Ragged:
        """Join one row per phrase into one row per translation."""
        return Ragged(rows.values, rows.offsets[self.steps.offsets])


def spell_out(options: Options, translations: Translations) -> Text:
    words = translations.join(options.text.ids.select(translations.options))
    return Text(options.text.vocabulary, words)


def to_nbest(
    model: LogLinearModel,
    options: Options,
    translations: Translations,
    order_features: Mapping[str, Tensor],
) -> NBest:
    """`order_features` holds the values [H, columns] that only the search can work out."""
    text = spell_out(options, translations)
    has_source = translations.steps.lengths > 0
    values = {
        WORD_PENALTY: -text.ids.lengths,
        PHRASE_PENALTY: translations.steps.lengths,
        INPUT: translations.total(options.matches.input_scores[translations.matches]),
        **order_features,
    }
    for name, lm in model.language_models.items():
        words = lm.score_words(text.ids_in(lm.vocabulary, lm.unknown_word))
        values[name] = (words.with_values(words.values.double()).sum() * LN_10).where(has_source, 0)
    for supply, (places, pairs) in zip(
        options.supplies, options.pairs_of(translations.options), strict=True
    ):
        scores = supply.pairs.scores.new_zeros(
            len(translations.options), supply.pairs.scores.shape[1]
        )
        scores[places] = supply.pairs.scores[pairs]
        values[supply.name] = translations.total(scores)
    columns = [values[name].float().view(-1, width) for name, width in model.layout.items()]
    features = torch.cat(columns, 1)
    return NBest(text, translations.offsets, features, dict(model.layout), translations.scores)


def segment(lattices: Lattices, options: Options, translations: Translations) -> Ragged:
    """Each phrase's source start and stop and target start and stop: H rows of int32 [n, 4]."""
    first_nodes = lattices.node_offsets[translations.sentences()]
    words = offsets_of(options.text.ids.lengths[translations.options])
    first_words = words[translations.steps.offsets[translations.steps.row_ids()]]
    columns = [
        options.matches.starts[translations.matches] - first_nodes,
        options.matches.ends[translations.matches] - first_nodes,
        words[:-1] - first_words,
        words[1:] - first_words,
    ]
    return translations.steps.with_values(torch.stack(columns, 1).int())


def align_words(options: Options, translations: Translations, corners: Tensor) -> Ragged:
    """The phrases' own links, moved to their first source and target words [N, 2].

    The result is H rows of int32 [n, 2].
    """
    places, pairs = zip(*options.pairs_of(translations.options), strict=True)
    parts = [s.pairs.links.select(p) for s, p in zip(options.supplies, pairs, strict=True)]
    links = Ragged.concatenate(parts).select(torch.cat(places).argsort())
    return translations.join(links.with_values(links.values + corners[links.row_ids()]))
