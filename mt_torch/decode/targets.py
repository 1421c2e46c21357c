"""Target words as the language models see them.

Most LM work is done once per option, by walking its words without context. In search, a walk
from the real state stops as soon as it meets the state that the context-free walk reached.
"""

from typing import NamedTuple

import torch

from mt_torch.features.model import LogLinearModel
from mt_torch.kernels.launch import Array, device_function, kernel
from mt_torch.lm.automaton import ROOT, Automaton, walk
from mt_torch.tensors.text import Text


class Walks(NamedTuple):
    """W words, in runs that were each walked without context."""

    words: Array  # [LMs, W] int32
    states: Array  # [LMs, W] int32: the state after each word
    scores: Array  # [LMs, W] float64 log10


class Targets(NamedTuple):
    """The words of O options."""

    automata: tuple[Automaton, ...]
    weights: tuple[float, ...]  # of the automata's log10 scores
    offsets: Array  # [O + 1] int64
    walks: Walks


def walk_targets(model: LogLinearModel, text: Text) -> Targets:
    words = model.lm_words(text.vocabulary).index_select(1, text.ids.values)
    walks = Walks(words, torch.empty_like(words), torch.empty_like(words, dtype=torch.float64))
    targets = Targets(model.automata, model.lm_weights, text.ids.offsets, walks)
    _walk_without_context(len(text), targets)
    return targets


@device_function
def append_run(
    automaton: Automaton, walks: Walks, lm: int, state: int, first: int, stop: int
) -> tuple[float, int, bool]:
    """Walk a run again from `state`: what that adds to its log10 score, and the state reached.

    The flag says that the two walks met, so that the rest of the run is as it was.
    """
    gain = 0.0
    for position in range(first, stop):
        score, state = walk(automaton, state, walks.words[lm, position])
        gain += score - walks.scores[lm, position]
        if state == walks.states[lm, position]:
            return gain, state, True
    return gain, state, False


@device_function
def append_option(targets: Targets, lm: int, state: int, option: int) -> tuple[float, int]:
    """What the context `state` adds to an option's log10 score, and the state after the option."""
    first, stop = targets.offsets[option], targets.offsets[option + 1]
    gain, state, met = append_run(targets.automata[lm], targets.walks, lm, state, first, stop)
    return gain, targets.walks.states[lm, stop - 1] if met else state


@kernel(grain=2048)
def _walk_without_context(option: int, targets: Targets) -> None:
    walks = targets.walks
    for lm in range(len(targets.automata)):
        state = ROOT
        for position in range(targets.offsets[option], targets.offsets[option + 1]):
            score, state = walk(targets.automata[lm], state, walks.words[lm, position])
            walks.scores[lm, position], walks.states[lm, position] = score, state
