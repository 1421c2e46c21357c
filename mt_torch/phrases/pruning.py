"""Smaller tables: the likely translations only, or only the sources that some text needs."""

from collections.abc import Iterable

import torch
from torch import Tensor

from mt_torch.errors import InputError
from mt_torch.jobs.parts import ONE_PROCESS, Job, Tensors
from mt_torch.lattice.batch import Lattices
from mt_torch.phrases.lookup import find_phrases
from mt_torch.phrases.pairs import join_offsets
from mt_torch.phrases.table import PhraseTable
from mt_torch.phrases.trie import build_trie, trie_phrases
from mt_torch.tensors.ragged import Ragged, expand_ranges, offsets_of
from mt_torch.tensors.sorting import best_first

_DIRECT = 2  # The column of p(e|f) in a table of Moses' kind.
_PAIR_BYTES = 250
_BLOCK_NODES = 1 << 10  # Parts are planned by the block, since nodes are too many.


def filter_table(table: PhraseTable, inputs: Iterable[Lattices]) -> PhraseTable:
    """All translations of the phrases that occur in the inputs, which it translates as before."""
    nodes = table.trie_keys[:0]
    for lattices in inputs:
        found = find_phrases(table, lattices.to(nodes.device), lattices.node_count)
        nodes = torch.cat([nodes, found.phrases]).unique()
    # A trie of fewer phrases keeps their order.
    phrases = trie_phrases(table.trie_keys, nodes)
    trie_keys, new_nodes = build_trie(phrases, len(table.source_vocabulary))
    firsts = table.pair_offsets[nodes]
    counts = table.pair_offsets[nodes + 1] - firsts
    offsets = offsets_of(counts.new_zeros(len(trie_keys) + 1).scatter_(0, new_nodes, counts))
    pairs = table.pairs.select(expand_ranges(firsts, counts)[1]).compacted()
    return PhraseTable(table.source_vocabulary, table.target_vocabulary, trie_keys, offsets, pairs)


def prune_table(
    table: PhraseTable, limit: int | None, min_probability: float = 0, job: Job = ONE_PROCESS
) -> PhraseTable:
    """Keep each source's `limit` best translations by p(e|f), if they reach `min_probability`.

    The very best always stays, so no source is lost. Scores are not normalized anew.
    """
    if table.pairs.score_count <= _DIRECT:
        raise InputError("pruning needs p(e|f), the third score, and this table has fewer")
    if (limit is not None and limit < 1) or not 0 <= min_probability <= 1:
        raise InputError("the limit must be at least 1, and the least probability from 0 to 1")
    firsts = table.pair_offsets[:-1:_BLOCK_NODES]
    costs = firsts.diff(append=table.pair_offsets[-1:]) * _PAIR_BYTES
    inputs = [*table.buffers(), limit, min_probability]
    task = job.task("pruned table", inputs, len(table) * _PAIR_BYTES)

    def prune(blocks: tuple[int, int]) -> Tensors:
        offsets = table.pair_offsets[blocks[0] * _BLOCK_NODES : blocks[1] * _BLOCK_NODES + 1]
        first, stop = int(offsets[0]), int(offsets[-1])
        scores = Ragged(table.pairs.scores_of(slice(first, stop))[:, _DIRECT], offsets - first)
        ranks = _ranks(scores)
        is_kept = (ranks < (limit or len(ranks))) & (scores.values.exp() >= min_probability)
        kept = scores.with_values(torch.arange(first, stop, device=ranks.device))
        kept = kept.filter(is_kept | (ranks == 0))
        return {"pair_offsets": kept.offsets, "rows": kept.values}

    parts = list(task.map("pruned pairs", prune, task.split(costs)))
    task.dismiss_others()
    offsets = join_offsets([part["pair_offsets"] for part in parts], task)
    rows = task.concatenate([part["rows"] for part in parts]).to(table.device)
    pairs = table.pairs.select(rows, task).compacted(task)
    vocabularies = table.source_vocabulary, table.target_vocabulary
    return PhraseTable(*vocabularies, table.trie_keys, offsets.to(table.device), pairs)


def _ranks(scores: Ragged) -> Tensor:
    """Each score's place in its row, from 0 for the highest. Ties keep their order."""
    order = best_first(scores.row_ids(), scores.values)
    return torch.empty_like(order).scatter_(0, order, scores.positions())
