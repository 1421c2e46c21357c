"""Translation options: what each span of a batch of lattices can be translated as.

A source phrase that occurs many times in the batch is ranked once, and its matches share options.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import torch
from torch import Tensor

from mt_torch.decode.constraints import UNCONSTRAINED, Constraint, Constraints, PairRules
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
from mt_torch.phrases.pairs import MAX_LINK_POSITION, PhrasePairs
from mt_torch.phrases.quantizing import LOG_FLOOR
from mt_torch.phrases.table import PhraseTable
from mt_torch.phrases.trie import TRIE_ROOT
from mt_torch.tensors.ragged import Ragged, expand_ranges, offsets_of
from mt_torch.tensors.sorting import best_first, group_keys, sort_keys
from mt_torch.tensors.text import Text
from mt_torch.tensors.vocabulary import Vocabulary

_LEAST_PATHS = 32  # that are followed from a lattice node, however narrow the beam


class _Offer(NamedTuple):
    """The options that one supply has for a batch."""

    supply: Supply
    ranking: Ranking
    paths: Paths  # `phrases` numbers the rows of the ranking
    text: Text  # a row for each option, under a vocabulary of just those words
    output: Text | None = None  # the same, if tags add to it


def build_options(
    model: LogLinearModel,
    lattices: Lattices,
    settings: SearchSettings,
    constraints: Constraints = UNCONSTRAINED,
) -> Options:
    folded, beam = lattices, None
    if not lattices.is_text:
        width = max(settings.beam // 2, _LEAST_PATHS)
        beam = PathBeam.over(lattices, width, model.weight(InputFeature.name))
        folded = fold_epsilons(lattices, beam)
    offers = []
    is_known = torch.zeros(len(lattices.vocabulary), dtype=torch.bool, device=lattices.device)
    for name, table in model.tables.items():
        paths = find_phrases(table, folded, settings.max_phrase_length, beam)
        offer, nodes = _offer_pairs(model, name, table, paths, constraints.rules)
        words = lattices.vocabulary.ids_in(table.source_vocabulary).to(lattices.device)
        is_known |= torch.isin(table.follow(torch.full_like(words, TRIE_ROOT).long(), words), nodes)
        offers.append(offer)
    offers.append(_offer_other_words(model, folded, is_known, settings.drop_unknown, constraints))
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
    model: LogLinearModel, name: str, table: PhraseTable, paths: Paths, rules: PairRules | None
) -> tuple[_Offer, Tensor]:
    """A table's options, and the trie nodes [G] of the source phrases that have any."""
    phrases = group_keys(paths.phrases)
    ranges = table.pair_offsets[torch.stack([phrases.keys, phrases.keys + 1])]
    ranking = rank_translations(model, name, table.pairs, model.table_lm_words(name), ranges)
    sources = SourcePhrases(table.source_vocabulary, table.trie_keys, table.pair_offsets)
    supply, nodes = Supply(name, table.pairs, sources), phrases.keys
    paths = paths._replace(phrases=phrases.inverse())
    text = _compacted(
        Text(table.target_vocabulary, table.pairs.targets.select(ranking.pairs.values))
    )
    if rules is not None:
        keep = _judge_pairs(rules, _compacted(sources.of_pairs(ranges[0])), text, ranking.pairs)
        rows = keep.nonzero().squeeze(1)
        ranking = Ranking(
            ranking.pairs.filter(keep), ranking.scores[rows], ranking.reordering[rows]
        )
        is_left = ranking.pairs.lengths > 0
        paths = paths.select(is_left[paths.phrases].nonzero().squeeze(1))
        text, nodes = text.select(rows), nodes[is_left]
    return _Offer(supply, ranking, paths, text), nodes


def _judge_pairs(rules: PairRules, sources: Text, targets: Text, ranked: Ragged) -> Tensor:
    """Which of the O options of G source phrases the rules admit: bool [O]."""

    def concern(text: Text, is_source: bool) -> Tensor:
        levels = text.ids.values.new_tensor(rules.concern(text.vocabulary.words, is_source))
        by_word = levels.index_select(0, text.ids.values)
        reached = [offsets_of(by_word >= level)[text.ids.offsets].diff() > 0 for level in (1, 2)]
        return reached[0].int() + reached[1]

    phrases = ranked.row_ids()
    doubtful = (concern(sources, True)[phrases] + concern(targets, False) >= 2).nonzero().squeeze(1)
    own = phrases[doubtful]
    is_best_of_word = (ranked.offsets[own] == doubtful) & (sources.ids.lengths[own] == 1)
    sides = sources.select(own).lines(), targets.select(doubtful).lines(), is_best_of_word.tolist()
    keep = torch.ones_like(phrases, dtype=torch.bool)
    keep[doubtful] = keep.new_tensor(list(map(rules.admits, *sides)))
    return keep


def _offer_other_words(
    model: LogLinearModel,
    lattices: Lattices,
    is_known: Tensor,
    drop: bool,
    constraints: Constraints,
) -> _Offer:
    """Options for each word that no table translates on its own: those given, or else a copy.

    Only a copy pays the penalty. Pair 0 has no words, and translates a path that is all epsilons.
    """
    device = lattices.device
    arcs = torch.cat([~is_known, is_known.new_ones(1)])[lattices.words].nonzero().squeeze(1)
    distinct = group_keys(torch.cat([arcs.new_zeros(1), lattices.words[arcs] - EPSILON]))
    words = lattices.vocabulary.select(distinct.keys[1:] + EPSILON).words

    def copied(word: str) -> Constraint:
        if drop and not any(map(str.isdecimal, word)):
            return Constraint(word, [""])
        return Constraint(word, [constraints.rules.copy(word) if constraints.rules else word])

    given = [constraints.by_word.get(word) or copied(word) for word in words]
    rows = [("", "", 0.0)] + [
        (line, "" if one.tag else line, LOG_FLOOR * (word not in constraints.by_word))
        for word, one in zip(words, given, strict=True)
        for line in one.translations
    ]
    outputs, lines, penalties = zip(*rows, strict=True)
    text = Text.from_lines(lines).to(device)
    places = text.ids.positions().clamp_(max=MAX_LINK_POSITION).to(torch.uint8)
    pairs = PhrasePairs.of(
        text.ids,
        torch.tensor(penalties, dtype=torch.float32, device=device)[:, None],
        torch.empty((len(text), 0), dtype=torch.float32, device=device),
        text.ids.with_values(torch.stack([torch.zeros_like(places), places], 1)),
    )
    offsets = offsets_of(arcs.new_tensor([1, *(len(one.translations) for one in given)]))
    name, ranges = UnknownWordPenalty.name, torch.stack([offsets[:-1], offsets[1:]])
    ranking = rank_translations(model, name, pairs, model.lm_words(text.vocabulary), ranges)
    spelled = Vocabulary.from_words([one.source for one in given])
    sources = SourcePhrases(spelled, torch.arange(len(given), device=device), offsets)
    scores = lattices.scores[arcs].double()
    paths = Paths(lattices.starts()[arcs], lattices.ends[arcs], distinct.inverse()[1:], scores)
    order = ranking.pairs.values
    output = None if outputs == lines else Text.from_lines(outputs).to(device).select(order)
    return _Offer(Supply(name, pairs, sources), ranking, paths, text.select(order), output)


def _merge_offers(lattices: Lattices, offers: list[_Offer]) -> Options:
    ranges, first_option = [], 0
    for _, ranking, paths, _, _ in offers:
        bounds = torch.stack([paths.phrases, paths.phrases + 1], 1)
        ranges.append(ranking.pairs.offsets[bounds] + first_option)
        first_option += len(ranking.scores)
    paths = Paths.concatenate([offer.paths for offer in offers])
    _, order = sort_keys(paths.starts * lattices.node_count + paths.ends)
    paths = paths.select(order)
    offsets = offsets_of(torch.bincount(paths.starts, minlength=lattices.node_count))
    pairs = [offer.ranking.pairs.values for offer in offers]
    text = output = Text.concatenate([offer.text for offer in offers])
    if any(offer.output for offer in offers):
        output = Text.concatenate([offer.output or offer.text for offer in offers])
    return Options(
        lattices,
        Matches(offsets, paths.starts, paths.ends, paths.scores, torch.cat(ranges)[order]),
        [offer.supply for offer in offers],
        torch.cat([torch.full_like(own, number) for number, own in enumerate(pairs)]),
        torch.cat(pairs),
        text,
        output,
        torch.cat([offer.ranking.scores for offer in offers]),
        torch.cat([offer.ranking.reordering for offer in offers]),
    )


def _compacted(text: Text) -> Text:
    """The same rows, under a vocabulary of just their words."""
    used = torch.zeros(len(text.vocabulary), dtype=torch.bool, device=text.device)
    used[text.ids.values] = True
    new_ids = used.cumsum(0, dtype=torch.int32) - 1
    vocabulary = text.vocabulary.select(used.nonzero().squeeze(1))
    return Text(vocabulary, text.ids.with_values(new_ids.index_select(0, text.ids.values)))
