"""Translation options: what each span of a batch of lattices can be translated as.

A source phrase that occurs many times in the batch is ranked once, and its matches share options.
"""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from mt_torch.decode.model import INPUT, LogLinearModel
from mt_torch.decode.ranking import Ranking, rank_translations
from mt_torch.decode.settings import SearchSettings
from mt_torch.decode.targets import Targets, walk_targets
from mt_torch.kernels.launch import Array
from mt_torch.lattice.batch import Lattices
from mt_torch.lattice.epsilons import fold_epsilons
from mt_torch.lattice.graphs import EPSILON
from mt_torch.lattice.paths import PathBeam
from mt_torch.nbest.features import UNKNOWN_WORD_PENALTY
from mt_torch.phrases.lookup import Paths, SourcePhrases, find_phrases
from mt_torch.phrases.pairs import LOG_FLOOR, PhrasePairs
from mt_torch.tensors.ragged import Ragged, offsets_of
from mt_torch.tensors.sorting import group_keys, sort_keys
from mt_torch.tensors.text import Text
from mt_torch.tensors.vocabulary import Vocabulary

_LEAST_PATHS = 32  # that are followed from a lattice node, however narrow the beam


class Matches(NamedTuple):
    """M source phrases found in the lattices, by start node and then by end node."""

    offsets: Array  # [nodes + 1] int64: the first match that starts at each node
    starts: Array  # [M] int64
    ends: Array  # [M] int64
    input_scores: Array  # [M] float64, unweighted
    options: Array  # [M, 2] int64: the first option and the one after the last


class Supply(NamedTuple):
    """The options that come from one table. Unknown words are a table of their own."""

    name: str  # the feature that holds the table's scores
    pairs: PhrasePairs
    sources: SourcePhrases
    vocabulary: Vocabulary
    ranking: Ranking
    paths: Paths  # `phrases` numbers the rows of the ranking


@dataclass(frozen=True)
class Options:
    """O options, numbered through the supplies in order. Scores are weighted."""

    matches: Matches
    supplies: list[Supply]
    text: Text  # O rows of target words
    targets: Targets
    scores: Tensor  # [O] float64: tables, penalties, and the LMs without context
    reordering: Tensor  # [O, 6] float64

    def pairs_of(self, chosen: Tensor) -> list[tuple[Tensor, Tensor]]:
        """For each supply: where its options stand among `chosen` [N], and their pair numbers."""
        found, first = [], 0
        for supply in self.supplies:
            pairs = supply.ranking.pairs.values
            places = ((chosen >= first) & (chosen < first + len(pairs))).nonzero().squeeze(1)
            found.append((places, pairs[chosen[places] - first]))
            first += len(pairs)
        return found


def build_options(model: LogLinearModel, lattices: Lattices, settings: SearchSettings) -> Options:
    supplies, beam = [], None
    if not lattices.is_text:
        beam = PathBeam.over(lattices, max(settings.beam // 2, _LEAST_PATHS), model.weight(INPUT))
        lattices = fold_epsilons(lattices, beam)
    for name, table in model.tables.items():
        paths = find_phrases(table, lattices, settings.max_phrase_length, beam)
        phrases = group_keys(paths.phrases)
        ranges = table.pair_offsets[torch.stack([phrases.keys, phrases.keys + 1])]
        ranking = rank_translations(model, name, table.pairs, model.table_lm_words(name), ranges)
        paths = paths._replace(phrases=phrases.inverse())
        sources = SourcePhrases(table.source_vocabulary, table.trie_keys, table.pair_offsets)
        supplies.append(Supply(name, table.pairs, sources, table.target_vocabulary, ranking, paths))
    supplies.append(_supply_unknown_words(model, lattices, settings.drop_unknown))
    text = Text.concatenate([_target_text(supply) for supply in supplies])
    return Options(
        _merge_matches(supplies, lattices.node_count),
        supplies,
        text,
        walk_targets(model, text),
        torch.cat([supply.ranking.scores for supply in supplies]),
        torch.cat([supply.ranking.reordering for supply in supplies]),
    )


def _supply_unknown_words(model: LogLinearModel, lattices: Lattices, drop: bool) -> Supply:
    """An option for each arc whose word, on its own, has no translation in any table.

    Pair 0 has no words and no penalty. It translates a path that is all epsilons.
    """
    device, vocabulary = lattices.device, lattices.vocabulary
    unknown = torch.ones(len(vocabulary), dtype=torch.bool, device=device)
    for table in model.tables.values():
        words = vocabulary.ids_in(table.source_vocabulary).to(device)
        unknown &= table.translation_counts(words) == 0
    arcs = torch.cat([unknown, unknown.new_ones(1)])[lattices.words].nonzero().squeeze(1)
    distinct = group_keys(torch.cat([arcs.new_zeros(1), lattices.words[arcs] - EPSILON]))
    vocabulary = vocabulary.select(distinct.keys[1:] + EPSILON)

    numbers = torch.arange(len(vocabulary) + 2, device=device)
    sources = SourcePhrases(vocabulary, numbers[:-2], numbers)
    targets = Ragged(numbers[:-2].int(), (numbers - 1).clamp_(min=0))
    if drop:
        has_digit = [not set(word).isdisjoint("0123456789") for word in vocabulary.words]
        targets = targets.filter(torch.tensor(has_digit, dtype=torch.bool, device=device))
    pairs = PhrasePairs(
        targets,
        LOG_FLOOR * (numbers[:-1, None] > 0).float(),
        torch.empty((targets.row_count, 0), dtype=torch.float32, device=device),
        targets.with_values(targets.values.new_zeros((len(targets.values), 2), dtype=torch.uint8)),
    )
    ranges = torch.stack([numbers[:-1], numbers[1:]])
    ranking = rank_translations(
        model, UNKNOWN_WORD_PENALTY, pairs, model.lm_words(vocabulary), ranges
    )
    scores = lattices.scores[arcs].double()
    paths = Paths(lattices.starts()[arcs], lattices.ends[arcs], distinct.inverse()[1:], scores)
    return Supply(UNKNOWN_WORD_PENALTY, pairs, sources, vocabulary, ranking, paths)


def _target_text(supply: Supply) -> Text:
    """The words of a supply's options, under a vocabulary of just those words."""
    rows = supply.pairs.targets.select(supply.ranking.pairs.values)
    used = torch.zeros(len(supply.vocabulary), dtype=torch.bool, device=rows.device)
    used[rows.values] = True
    new_ids = used.cumsum(0, dtype=torch.int32) - 1
    vocabulary = supply.vocabulary.select(used.nonzero().squeeze(1))
    return Text(vocabulary, rows.with_values(new_ids.index_select(0, rows.values)))


def _merge_matches(supplies: list[Supply], node_count: int) -> Matches:
    ranges, first_option = [], 0
    for supply in supplies:
        bounds = torch.stack([supply.paths.phrases, supply.paths.phrases + 1], 1)
        ranges.append(supply.ranking.pairs.offsets[bounds] + first_option)
        first_option += len(supply.ranking.scores)
    paths = Paths.concatenate([supply.paths for supply in supplies])
    _, order = sort_keys(paths.starts * node_count + paths.ends)
    paths = paths.select(order)
    offsets = offsets_of(torch.bincount(paths.starts, minlength=node_count))
    return Matches(offsets, paths.starts, paths.ends, paths.scores, torch.cat(ranges)[order])
