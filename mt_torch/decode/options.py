"""Translation options: what each span of a batch of lattices can be translated as.

A source phrase that occurs many times in the batch is ranked once, and its matches share options.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import torch
from torch import Tensor

from mt_torch.decode.ranking import Ranking, rank_translations
from mt_torch.decode.settings import SearchSettings
from mt_torch.features.model import LogLinearModel
from mt_torch.features.phrases import Matches, Options, Phrases, Supply
from mt_torch.features.standard import FORWARD, MONOTONE, InputFeature, UnknownWordPenalty
from mt_torch.lattice.batch import Lattices
from mt_torch.lattice.epsilons import fold_epsilons
from mt_torch.lattice.graphs import EPSILON
from mt_torch.lattice.paths import PathBeam
from mt_torch.phrases.lookup import Paths, SourcePhrases, find_phrases
from mt_torch.phrases.pairs import LOG_FLOOR, PhrasePairs
from mt_torch.phrases.table import PhraseTable
from mt_torch.tensors.ragged import Ragged, expand_ranges, offsets_of
from mt_torch.tensors.sorting import best_first, group_keys, sort_keys
from mt_torch.tensors.text import Text

_LEAST_PATHS = 32  # that are followed from a lattice node, however narrow the beam


class _Offer(NamedTuple):
    """The options that one supply has for a batch."""

    supply: Supply
    ranking: Ranking
    paths: Paths  # `phrases` numbers the rows of the ranking


def build_options(model: LogLinearModel, lattices: Lattices, settings: SearchSettings) -> Options:
    folded, beam = lattices, None
    if not lattices.is_text:
        width = max(settings.beam // 2, _LEAST_PATHS)
        beam = PathBeam.over(lattices, width, model.weight(InputFeature.name))
        folded = fold_epsilons(lattices, beam)
    offers = []
    for name, table in model.tables.items():
        paths = find_phrases(table, folded, settings.max_phrase_length, beam)
        offers.append(_offer_pairs(model, name, table, model.table_lm_words(name), paths))
    offers.append(_offer_unknown_words(model, folded, settings.drop_unknown))
    return _merge_offers(lattices, offers)


def score_placements(
    model: LogLinearModel, options: Options, prepared: dict[str, Any]
) -> tuple[Options, dict[str, Tensor]]:
    """Add the features that score each option where it stands, and return their values [O, width].

    Matches then have options of their own. As in Moses, the table limit has been applied before.
    """
    features = [f for f in model.features if f.scores_options and not f.is_fused]
    if not features:
        return options, {}
    ranges = options.matches.options
    counts = ranges[:, 1] - ranges[:, 0]
    matches, rows = expand_ranges(ranges[:, 0], counts)
    scores, values = options.scores[rows], {}
    for feature in features:
        phrases = Phrases(options, matches, rows, prepared=prepared[feature.name])
        values[feature.name] = feature.checked(feature.score_options(phrases), phrases)
        scores += (values[feature.name] * model.weight_tensor(feature.name, feature.width)).sum(1)
    monotone = options.reordering[rows, MONOTONE] + options.reordering[rows, FORWARD + MONOTONE]
    order, offsets = best_first(matches, scores + monotone), offsets_of(counts)
    own = options.matches._replace(options=torch.stack([offsets[:-1], offsets[1:]], 1))
    options = replace(options.select(rows[order], own), scores=scores[order])
    return options, {name: columns[order] for name, columns in values.items()}


def _offer_pairs(
    model: LogLinearModel, name: str, table: PhraseTable, lm_words: Tensor, paths: Paths
) -> _Offer:
    phrases = group_keys(paths.phrases)
    ranges = table.pair_offsets[torch.stack([phrases.keys, phrases.keys + 1])]
    ranking = rank_translations(model, name, table.pairs, lm_words, ranges)
    sources = SourcePhrases(table.source_vocabulary, table.trie_keys, table.pair_offsets)
    supply = Supply(name, table.pairs, sources, table.target_vocabulary)
    return _Offer(supply, ranking, paths._replace(phrases=phrases.inverse()))


def _offer_unknown_words(model: LogLinearModel, lattices: Lattices, drop: bool) -> _Offer:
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
    name, ranges = UnknownWordPenalty.name, torch.stack([numbers[:-1], numbers[1:]])
    ranking = rank_translations(model, name, pairs, model.lm_words(vocabulary), ranges)
    scores = lattices.scores[arcs].double()
    paths = Paths(lattices.starts()[arcs], lattices.ends[arcs], distinct.inverse()[1:], scores)
    return _Offer(Supply(name, pairs, sources, vocabulary), ranking, paths)


def _merge_offers(lattices: Lattices, offers: list[_Offer]) -> Options:
    ranges, first_option = [], 0
    for _, ranking, paths in offers:
        bounds = torch.stack([paths.phrases, paths.phrases + 1], 1)
        ranges.append(ranking.pairs.offsets[bounds] + first_option)
        first_option += len(ranking.scores)
    paths = Paths.concatenate([offer.paths for offer in offers])
    _, order = sort_keys(paths.starts * lattices.node_count + paths.ends)
    paths = paths.select(order)
    offsets = offsets_of(torch.bincount(paths.starts, minlength=lattices.node_count))
    pairs = [offer.ranking.pairs.values for offer in offers]
    return Options(
        lattices,
        Matches(offsets, paths.starts, paths.ends, paths.scores, torch.cat(ranges)[order]),
        [offer.supply for offer in offers],
        torch.cat([torch.full_like(own, number) for number, own in enumerate(pairs)]),
        torch.cat(pairs),
        Text.concatenate([_target_text(offer) for offer in offers]),
        torch.cat([offer.ranking.scores for offer in offers]),
        torch.cat([offer.ranking.reordering for offer in offers]),
    )


def _target_text(offer: _Offer) -> Text:
    """The words of an offer's options, under a vocabulary of just those words."""
    supply = offer.supply
    rows = supply.pairs.targets.select(offer.ranking.pairs.values)
    used = torch.zeros(len(supply.vocabulary), dtype=torch.bool, device=rows.device)
    used[rows.values] = True
    new_ids = used.cumsum(0, dtype=torch.int32) - 1
    vocabulary = supply.vocabulary.select(used.nonzero().squeeze(1))
    return Text(vocabulary, rows.with_values(new_ids.index_select(0, rows.values)))
