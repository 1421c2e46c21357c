"""Applies a lexical, straight or inverted rule: its exact score, and what the new item keeps.

Of its words, an item keeps the first few, the last, and the LM states.
"""

import math

from mt_torch.decode.btg.state import (
    AS_LEFT,
    AS_PARENT,
    AS_RIGHT,
    BRACKET,
    INVERTED,
    LEFT,
    LEFT_FIRST,
    LEFT_LAST,
    LEXICAL,
    RIGHT,
    RIGHT_FIRST,
    RIGHT_LAST,
    RULE,
    SPLIT,
    Cells,
    Grammar,
    Items,
    in_target_order,
    is_anchored,
    is_whole,
)
from mt_torch.decode.targets import Walks, append_option, append_run
from mt_torch.kernels.launch import Array, device_function
from mt_torch.lm.automaton import ROOT, walk
from mt_torch.maxent.reordering import meeting_logit
from mt_torch.tensors.hashing import mix


@device_function
def score_rule(
    grammar: Grammar, cells: Cells, items: Items, cell: int, candidate: Array, lm_states: Array
) -> tuple[float, float]:
    """The candidate's score and its order's log probability. It also fills `lm_states` [LMs]."""
    start, end, rule = cells.starts[cell], cells.ends[cell], candidate[RULE]
    score = grammar.bracket_weight * _span_score(grammar, BRACKET, start, end)
    order_score = 0.0
    if rule == LEXICAL:
        score += grammar.option_scores[candidate[RIGHT]]
    else:
        logit = _inversion_logit(grammar, items, candidate, start, end)
        against = -logit if rule == INVERTED else logit
        order_score = -max(against, 0.0) - math.log(1 + math.exp(-abs(against)))
        score += items.scores[candidate[LEFT]] + items.scores[candidate[RIGHT]]
        score += grammar.order_weights[rule] * order_score + grammar.inversion_weight * rule
    for lm in range(len(grammar.targets.automata)):
        gain, lm_states[lm] = _join_words(grammar, cells, items, cell, candidate, lm)
        score += grammar.targets.weights[lm] * gain
    return score, order_score


@device_function
def _inversion_logit(grammar: Grammar, items: Items, merge: Array, start: int, end: int) -> float:
    """Beyond the window, the left block's first words are too far away to count."""
    source, target, split = grammar.source.logits, grammar.target.logits, merge[SPLIT]
    left, right = items.edge_words[merge[LEFT]], items.edge_words[merge[RIGHT]]
    logit = grammar.bias + source[split - 1, LEFT_LAST] + target[left[1], LEFT_LAST]
    logit += source[split, RIGHT_FIRST] + target[right[0], RIGHT_FIRST]
    logit += source[end - 1, RIGHT_LAST] + target[right[1], RIGHT_LAST]
    is_near = end - start <= grammar.span_scores.shape[2]
    first, first_target = (start, int(left[0])) if is_near else (len(source) - 1, len(target) - 1)
    logit += source[first, LEFT_FIRST] + target[first_target, LEFT_FIRST]
    logit += meeting_logit(grammar.source, first, split - 1, split, end - 1)
    logit += meeting_logit(grammar.target, first_target, left[1], right[0], right[1])
    logit += _span_score(grammar, AS_LEFT, start, split) + _span_score(
        grammar, AS_RIGHT, split, end
    )
    return logit + _span_score(grammar, AS_PARENT, start, end)


@device_function
def _span_score(grammar: Grammar, plane: int, start: int, end: int) -> float:
    if end - start > grammar.span_scores.shape[2]:
        return 0.0
    return grammar.span_scores[plane, start, end - start - 1]


@device_function
def _join_words(
    grammar: Grammar, cells: Cells, items: Items, cell: int, candidate: Array, lm: int
) -> tuple[float, int]:
    """What a rule adds to its parts' log10 scores under one LM, and the state after its words."""
    automaton, anchored = grammar.targets.automata[lm], is_anchored(cells, cell)
    if candidate[RULE] == LEXICAL:
        context = automaton.start_state if anchored else ROOT
        gain, state = append_option(grammar.targets, lm, context, candidate[RIGHT])
    else:
        first, second = in_target_order(candidate)
        gain, state = 0.0, items.lm_states[first, lm]
        if anchored and candidate[SPLIT] - cells.starts[cell] <= cells.window:
            gain, state = _append_item(grammar, items, lm, automaton.start_state, first)
        more, state = _append_item(grammar, items, lm, state, second)
        gain += more
    if is_whole(cells, cell):
        gain += walk(automaton, state, automaton.end_word)[0]
    return gain, state


@device_function
def _append_item(
    grammar: Grammar, items: Items, lm: int, state: int, item: int
) -> tuple[float, int]:
    """The walks always meet within L words, so an item where they do not has no more."""
    first = item * items.lead_size
    stop = first + items.lead_lengths[item]
    gain, state, met = append_run(grammar.targets.automata[lm], items.leads, lm, state, first, stop)
    return gain, items.lm_states[item, lm] if met else state


@device_function
def fingerprint(
    grammar: Grammar, cells: Cells, items: Items, cell: int, candidate: Array, lm_states: Array
) -> int:
    """A hash of all that later merges can see of a candidate."""
    if is_whole(cells, cell):
        return 0
    first_word, last_word = _edge_words(grammar, items, candidate)
    digest = mix(1, last_word)
    for lm in range(len(lm_states)):
        digest = mix(digest, lm_states[lm])
    if not is_anchored(cells, cell):
        digest = mix(digest, first_word)
        for position in range(_lead_length(grammar, items, candidate)):
            for lm in range(len(lm_states)):
                walks, place = _find_lead_word(grammar, items, candidate, position)
                digest = mix(digest, walks.words[lm, place])
    return digest


@device_function
def describe_item(
    grammar: Grammar, items: Items, candidate: Array, lm_states: Array, item: int
) -> None:
    items.edge_words[item, 0], items.edge_words[item, 1] = _edge_words(grammar, items, candidate)
    items.lead_lengths[item] = _lead_length(grammar, items, candidate)
    known = items.lead_size  # So many words keep the scores that they have.
    if candidate[RULE] != LEXICAL:
        known = items.lead_lengths[in_target_order(candidate)[0]]
    leads = items.leads
    for lm in range(len(lm_states)):
        items.lm_states[item, lm], state = lm_states[lm], ROOT
        for position in range(items.lead_lengths[item]):
            walks, place = _find_lead_word(grammar, items, candidate, position)
            if position < known:
                score, state = walks.scores[lm, place], walks.states[lm, place]
            else:
                score, state = walk(grammar.targets.automata[lm], state, walks.words[lm, place])
            own = item * items.lead_size + position
            leads.words[lm, own] = walks.words[lm, place]
            leads.scores[lm, own], leads.states[lm, own] = score, state


@device_function
def _edge_words(grammar: Grammar, items: Items, candidate: Array) -> tuple[int, int]:
    """The first and the last word. A dropped unknown word has neither."""
    no_word = len(grammar.target.logits) - 1
    if candidate[RULE] == LEXICAL:
        start, stop = _option_range(grammar, candidate)
        if start == stop:
            return no_word, no_word
        return grammar.option_words[start], grammar.option_words[stop - 1]
    first, second = in_target_order(candidate)
    return (
        items.edge_words[first if items.lead_lengths[first] else second, 0],
        items.edge_words[second if items.lead_lengths[second] else first, 1],
    )


@device_function
def _lead_length(grammar: Grammar, items: Items, candidate: Array) -> int:
    if candidate[RULE] == LEXICAL:
        start, stop = _option_range(grammar, candidate)
        return min(stop - start, items.lead_size)
    first, second = in_target_order(candidate)
    return min(items.lead_lengths[first] + items.lead_lengths[second], items.lead_size)


@device_function
def _find_lead_word(
    grammar: Grammar, items: Items, candidate: Array, position: int
) -> tuple[Walks, int]:
    """Where one of a candidate's first words is stored."""
    if candidate[RULE] == LEXICAL:
        return grammar.targets.walks, _option_range(grammar, candidate)[0] + position
    first, second = in_target_order(candidate)
    if position < items.lead_lengths[first]:
        return items.leads, first * items.lead_size + position
    return items.leads, second * items.lead_size + position - items.lead_lengths[first]


@device_function
def _option_range(grammar: Grammar, candidate: Array) -> tuple[int, int]:
    return grammar.targets.offsets[candidate[RIGHT]], grammar.targets.offsets[candidate[RIGHT] + 1]
