"""The exact score of applying a lexical, straight or inverted rule in a cell."""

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
from mt_torch.decode.targets import append_option, append_run
from mt_torch.kernels.launch import Array, device_function
from mt_torch.lm.automaton import ROOT, walk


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
    source, target, split = grammar.source_logits, grammar.target_logits, merge[SPLIT]
    left, right = items.edge_words[merge[LEFT]], items.edge_words[merge[RIGHT]]
    logit = grammar.bias + source[split - 1, LEFT_LAST] + target[left[1], LEFT_LAST]
    logit += source[split, RIGHT_FIRST] + target[right[0], RIGHT_FIRST]
    logit += source[end - 1, RIGHT_LAST] + target[right[1], RIGHT_LAST]
    if end - start <= grammar.span_scores.shape[2]:
        logit += source[start, LEFT_FIRST] + target[left[0], LEFT_FIRST]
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
