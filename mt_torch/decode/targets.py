"""The options' target words as the language models see them.

Most LM work is done once per option, by walking its words without context. In search, a walk
from the real state stops as soon as it meets the state that the context-free walk reached.
"""

from typing import NamedTuple

import torch

from mt_torch.core.kernels import Array, device_function, kernel
from mt_torch.core.text import Text
from mt_torch.decode.model import LogLinearModel
from mt_torch.lm.automaton import ROOT, Automaton, walk


class Targets(NamedTuple):
    """O options with W words in all."""

    automata: tuple[Automaton, ...]
    weights: tuple[float, ...]  # of the automata's log10 scores
    offsets: Array  # [O + 1] int64
    words: Array  # [LMs, W] int32
    states: Array  # [LMs, W] int32: the state after each word, without context
    scores: Array  # [LMs, W] float64: each word's log10 score, without context


def walk_targets(model: LogLinearModel, text: Text) -> Targets:
    words = model.lm_words(text.vocabulary).index_select(1, text.ids.values)
    states, scores = torch.empty_like(words), torch.empty_like(words, dtype=torch.float64)
    targets = Targets(model.automata, model.lm_weights, text.ids.offsets, words, states, scores)
    _walk_without_context(len(text), targets)
    return targets


@device_function
def append_option(targets: Targets, lm: int, state: int, option: int) -> tuple[float, int]:
    """What the context `state` adds to an option's log10 score, and the state after the option."""
    gain = 0.0
    stop = targets.offsets[option + 1]
    for position in range(targets.offsets[option], stop):
        score, state = walk(targets.automata[lm], state, targets.words[lm, position])
        gain += score - targets.scores[lm, position]
        if state == targets.states[lm, position]:
            return gain, targets.states[lm, stop - 1]
    return gain, state


@kernel(grain=2048)
def _walk_without_context(option: int, targets: Targets) -> None:
    for lm in range(len(targets.automata)):
        state = ROOT
        for position in range(targets.offsets[option], targets.offsets[option + 1]):
            score, state = walk(targets.automata[lm], state, targets.words[lm, position])
            targets.scores[lm, position], targets.states[lm, position] = score, state
