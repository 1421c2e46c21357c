"""Fills a cell by cube pruning (Chiang 2007): take the best candidate, then try its neighbours."""

from mt_torch.decode.btg.rules import describe_item, fingerprint, score_rule
from mt_torch.decode.btg.state import (
    INVERTED,
    LEFT,
    LEXICAL,
    RIGHT,
    RULE,
    SPLIT,
    STRAIGHT,
    Agenda,
    Cells,
    Edges,
    Grammar,
    Items,
    cell_of,
    in_target_order,
    is_whole,
)
from mt_torch.decode.kbest import NONE
from mt_torch.decode.selection import pop_least, push, recombine, sort_best
from mt_torch.kernels.launch import Array, device_function, kernel


@kernel(grain=16)
def fill_cells(
    lane: int,
    grammar: Grammar,
    cells: Cells,
    items: Items,
    edges: Edges,
    agenda: Agenda,
    first: int,
) -> None:
    """Fill cell `first + lane`, once all narrower cells are filled."""
    cell, candidates = first + lane, agenda.candidates[lane]
    keys, heap = agenda.heap_keys[lane], agenda.heap_entries[lane]
    listed = _list_corners(grammar, cells, cell, candidates)
    scored = taken = 0
    while taken < min(listed, cells.beam):
        while scored < listed:
            lm_states = agenda.lm_states[lane, scored]
            score, order_score = score_rule(
                grammar, cells, items, cell, candidates[scored], lm_states
            )
            agenda.order_scores[lane, scored] = order_score
            push(keys, heap, scored - taken, -score, scored)
            scored += 1
        key, best = pop_least(keys, heap, scored - taken)
        candidate, lm_states = candidates[best], agenda.lm_states[lane, best]
        edge = cell * cells.beam + taken
        _record_edge(items, edges, edge, candidate)
        edges.graph.scores[edge], edges.order_scores[edge] = -key, agenda.order_scores[lane, best]
        agenda.taken[lane, taken] = best
        agenda.fingerprints[lane, taken] = fingerprint(
            grammar, cells, items, cell, candidate, lm_states
        )
        listed = _list_neighbours(grammar, cells, items, candidate, candidates, listed)
        taken += 1
    _keep_items(grammar, cells, items, edges, agenda, lane, cell, taken)


@device_function
def _list_corners(grammar: Grammar, cells: Cells, cell: int, candidates: Array) -> int:
    """List each match's best option, and each allowed merge of two best items."""
    start, end, sentence, listed = cells.starts[cell], cells.ends[cell], cells.sentences[cell], 0
    matches = grammar.matches
    for match in range(matches.offsets[start], matches.offsets[start + 1]):
        if matches.ends[match] == end:
            listed = _list(candidates, listed, LEXICAL, match, matches.options[match, 0], start)
    may_invert = end - start <= cells.window and grammar.marks[start] == grammar.marks[end]
    for split in range(max(start + 1, end - cells.window), end):
        left = cell_of(cells, sentence, start, split) * cells.size
        right = cell_of(cells, sentence, split, end) * cells.size
        listed = _list(candidates, listed, STRAIGHT, left, right, split)
        zones = grammar.zones  # Blocks swap only if each holds whole pairs of tags.
        if may_invert and (len(zones) == 0 or zones[start] == zones[split] == zones[end]):
            listed = _list(candidates, listed, INVERTED, left, right, split)
    return listed


@device_function
def _list_neighbours(
    grammar: Grammar, cells: Cells, items: Items, candidate: Array, candidates: Array, listed: int
) -> int:
    """The left item varies only beside the best right item, so that no pair comes up twice."""
    rule, left, right, split = candidate[RULE], candidate[LEFT], candidate[RIGHT], candidate[SPLIT]
    if rule == LEXICAL:
        if right + 1 < grammar.matches.options[left, 1]:
            listed = _list(candidates, listed, rule, left, right + 1, split)
        return listed
    if right % cells.size + 1 < items.counts[right // cells.size]:
        listed = _list(candidates, listed, rule, left, right + 1, split)
    if right % cells.size == 0 and left % cells.size + 1 < items.counts[left // cells.size]:
        listed = _list(candidates, listed, rule, left + 1, right, split)
    return listed


@device_function
def _list(candidates: Array, listed: int, rule: int, left: int, right: int, split: int) -> int:
    row = candidates[listed]
    row[RULE], row[LEFT], row[RIGHT], row[SPLIT] = rule, left, right, split
    return listed + 1


@device_function
def _record_edge(items: Items, edges: Edges, edge: int, candidate: Array) -> None:
    graph = edges.graph
    edges.rules[edge] = candidate[RULE]
    if candidate[RULE] == LEXICAL:
        graph.tails[edge, 0] = graph.tails[edge, 1] = NONE
        edges.matches[edge], graph.options[edge] = candidate[LEFT], candidate[RIGHT]
    else:
        first, second = in_target_order(candidate)
        graph.tails[edge, 0], graph.tails[edge, 1] = items.nodes[first], items.nodes[second]
        edges.matches[edge] = graph.options[edge] = NONE


@device_function
def _keep_items(
    grammar: Grammar,
    cells: Cells,
    items: Items,
    edges: Edges,
    agenda: Agenda,
    lane: int,
    cell: int,
    taken: int,
) -> None:
    graph, first_edge, winners = edges.graph, cell * cells.beam, agenda.winners[lane]
    fingerprints = agenda.fingerprints[lane][:taken]
    count = recombine(graph, first_edge, fingerprints, agenda.tables[lane], winners)
    if is_whole(cells, cell):
        graph.roots[cells.sentences[cell]] = first_edge + winners[0]
        return
    scores = agenda.heap_keys[lane]
    for place in range(count):
        scores[place] = graph.scores[first_edge + winners[place]]
    items.counts[cell] = min(count, cells.size)
    sort_best(scores, winners, 0, count, items.counts[cell])
    for place in range(items.counts[cell]):
        item, best = cell * cells.size + place, agenda.taken[lane, winners[place]]
        items.nodes[item], items.scores[item] = first_edge + winners[place], scores[place]
        describe_item(
            grammar, items, agenda.candidates[lane, best], agenda.lm_states[lane, best], item
        )
