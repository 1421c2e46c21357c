"""What an item keeps of its words: the first few, the last, and the LM states."""

from mt_torch.decode.btg.state import (
    LEXICAL,
    RIGHT,
    RULE,
    Cells,
    Grammar,
    Items,
    in_target_order,
    is_anchored,
    is_whole,
)
from mt_torch.decode.targets import Walks
from mt_torch.kernels.launch import Array, device_function
from mt_torch.lm.automaton import ROOT, walk
from mt_torch.tensors.hashing import mix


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
    no_word = len(grammar.target_logits) - 1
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
