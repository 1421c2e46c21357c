"""Linear interpolation of phrase tables (FBK 2.2), a range of source phrases at a time."""

from collections.abc import Sequence
from functools import partial
from itertools import accumulate, zip_longest
from typing import NamedTuple

import torch
from torch import Tensor

from mt_torch.errors import InputError
from mt_torch.kernels.devices import BatchSize
from mt_torch.phrases.pairs import REORDERING_SCORES, PhrasePairs, concatenate_pairs
from mt_torch.phrases.quantizing import LOG_FLOOR, is_quantized, quantize
from mt_torch.phrases.table import PhraseTable
from mt_torch.phrases.trie import TRIE_ROOT, WORD_BITS, TrieBuilder, build_trie, trie_levels
from mt_torch.settings import normalized_weights
from mt_torch.tensors.batching import map_runs
from mt_torch.tensors.ragged import Ragged, expand_ranges, offsets_of
from mt_torch.tensors.slices import Slices, index_type
from mt_torch.tensors.sorting import group_keys
from mt_torch.tensors.vocabulary import Vocabulary

_PROBABILITIES = 4  # Later scores mark a pair, as the count features do.
_CHUNK_PAIRS = BatchSize(1 << 17, 1 << 24, item_bytes=300)


class _Part(NamedTuple):
    table: PhraseTable
    weight: float
    pairs: PhrasePairs  # among the words and links of all parts
    nodes: Tensor  # [mixture's nodes] int32: its own node, or the root, which has no pairs


def mix_tables(tables: Sequence[PhraseTable], weights: Sequence[float]) -> PhraseTable:
    """One table with the pairs of all tables whose weight is above 0, on their device.

    The first four scores are weighted means in which a table without the pair counts as 0. Further
    scores and the reordering model are means over the tables that have the pair. Its word links
    come from the heaviest of them. The mixture is quantized if all the tables are.
    """
    weights = normalized_weights(weights, len(tables), "phrase tables")
    widths = [table.pairs.score_count for table in tables]
    if len(set(widths)) > 1:
        listed = ", ".join(map(str, widths))
        raise InputError(f"the tables have {listed} scores; build them with the same settings")
    heaviest_first = sorted((n for n, w in enumerate(weights) if w), key=lambda n: -weights[n])
    tables, weights = [tables[n] for n in heaviest_first], [weights[n] for n in heaviest_first]
    device = tables[0].device
    sources, source_ids = Vocabulary.union([table.source_vocabulary for table in tables])
    targets, target_ids = Vocabulary.union([table.target_vocabulary for table in tables])
    trie_keys, nodes = _unite_tries(tables, [ids.to(device) for ids in source_ids], len(sources))
    parts = list(map(_Part, tables, weights, _share_values(tables, target_ids), nodes))

    sizes = torch.zeros_like(nodes[0], dtype=torch.int64)
    for part in parts:
        sizes += part.table.pair_offsets.diff().index_select(0, part.nodes)
    mix = partial(_mix_range, parts, len(targets))
    counts, pairs = zip(*map_runs(mix, sizes, _CHUNK_PAIRS.on(device)), strict=True)
    offsets = offsets_of(torch.cat(counts))
    return PhraseTable(sources, targets, trie_keys, offsets, concatenate_pairs(pairs).compacted())


def _share_values(tables: Sequence[PhraseTable], word_ids: Sequence[Tensor]) -> list[PhrasePairs]:
    """Each table's pairs, with the target words and the links of all."""

    def share(parts: Sequence[Slices]) -> list[Slices]:
        values = torch.cat([part.values for part in parts])
        shifts = accumulate((len(part.values) for part in parts), initial=0)
        return [
            Slices(values, part.starts.to(index_type(len(values))) + shift, part.sizes)
            for part, shift in zip(parts, shifts, strict=False)
        ]

    pairs = [table.pairs for table in tables]
    targets = [
        own.targets._replace(values=ids.to(tables[0].device).index_select(0, own.targets.values))
        for own, ids in zip(pairs, word_ids, strict=True)
    ]
    shared = zip(pairs, share(targets), share([own.links for own in pairs]), strict=True)
    return [own._replace(targets=words, links=links) for own, words, links in shared]


def _unite_tries(
    tables: Sequence[PhraseTable], word_ids: Sequence[Tensor], word_count: int
) -> tuple[Tensor, list[Tensor]]:
    """The keys of the trie of all source phrases, and `_Part.nodes` for each table."""
    trie = TrieBuilder(word_count, word_ids[0].device)
    united = [torch.full_like(table.pair_offsets[1:], TRIE_ROOT) for table in tables]
    for levels in zip_longest(*(trie_levels(t.trie_keys) for t in tables), fillvalue=(1, 1)):
        parents, words = [], []
        for table, ids, nodes, (first, stop) in zip(tables, word_ids, united, levels, strict=True):
            keys = table.trie_keys[first - 1 : stop - 1]
            parents.append(nodes[keys >> WORD_BITS])
            words.append(ids[keys & ((1 << WORD_BITS) - 1)])
        reached = trie.add_level(torch.cat(parents), torch.cat(words)).split([*map(len, parents)])
        for nodes, level, own_nodes in zip(united, levels, reached, strict=True):
            nodes[slice(*level)] = own_nodes
    own = [word_ids[0].new_full((trie.node_count,), TRIE_ROOT) for _ in tables]
    for inverse, nodes in zip(own, united, strict=True):
        inverse[nodes] = torch.arange(len(nodes), dtype=torch.int32, device=nodes.device)
    return trie.keys(), own


def _mix_range(
    parts: Sequence[_Part], word_count: int, start: int, stop: int
) -> tuple[Tensor, PhrasePairs]:
    """How many pairs each of a range of the mixture's nodes has, and those pairs."""
    has_reordering = any(part.pairs.has_reordering for part in parts)
    found = (_pairs_in_range(part, (start, stop), has_reordering) for part in parts)
    all_sources, all_weights, all_pairs = zip(*found, strict=True)
    sources, weights = torch.cat(all_sources), torch.cat(all_weights)
    pairs = concatenate_pairs(all_pairs)
    target_keys, targets = build_trie(pairs.targets.to_ragged(), word_count)
    groups = group_keys(sources * (len(target_keys) + 1) + targets)
    first = groups.first

    def add_up(values: Tensor) -> Tensor:
        return Ragged(values.index_select(0, groups.order), groups.offsets).sum()

    scores = add_up(pairs.stored_scores.double().exp_() * weights)
    scores[:, _PROBABILITIES:] /= add_up(weights)
    weights = weights * pairs.stored_reordering.any(1, keepdim=True)
    reordering = add_up(pairs.stored_reordering.double().exp_() * weights) / add_up(weights)
    scores = scores.log_().clamp_(min=LOG_FLOOR).float()
    reordering = reordering.log_().nan_to_num_(0).float()
    if all(is_quantized(part.pairs.stored_scores) for part in parts):
        scores, reordering = quantize(scores), quantize(reordering)
    mixed = pairs.select(first)._replace(stored_scores=scores, stored_reordering=reordering)
    return torch.bincount(sources[first], minlength=stop - start), mixed


def _pairs_in_range(
    part: _Part, bounds: tuple[int, int], has_reordering: bool
) -> tuple[Tensor, Tensor, PhrasePairs]:
    """A table's P pairs: their nodes [P] from the range's start, weights [P, 1] and floats."""
    nodes, offsets, pairs = part.nodes[slice(*bounds)], part.table.pair_offsets, part.pairs
    sources, rows = expand_ranges(offsets[nodes], offsets[nodes + 1] - offsets[nodes])
    scores, reordering = pairs.scores_of(rows), pairs.reordering_of(rows)
    if has_reordering and not pairs.has_reordering:
        reordering = reordering.new_zeros((len(rows), REORDERING_SCORES))
    selected = pairs.select(rows)._replace(stored_scores=scores, stored_reordering=reordering)
    return sources, rows.new_full((len(rows), 1), part.weight, dtype=torch.float64), selected
