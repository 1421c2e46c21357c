"""Lays out the scores of a batch's BTG rules, so that a kernel only adds them up."""

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid

from mt_torch.decode.btg.state import BRACKET, Grammar
from mt_torch.decode.search import Inputs
from mt_torch.decode.settings import SearchSettings
from mt_torch.decode.targets import Targets
from mt_torch.errors import InputError
from mt_torch.features.maxent import Bracketing, Inversion, MaxEntReordering
from mt_torch.features.model import LogLinearModel
from mt_torch.features.phrases import Options
from mt_torch.maxent.reordering import Boundaries
from mt_torch.tensors.ragged import offsets_of

# No inversion may span one of these: the paper's marks, in their Chinese and other spellings.
PUNCTUATION = frozenset("，、：；「」《》（）“”" + ',:;()"«»،؛')


def build_grammar(
    model: LogLinearModel,
    inputs: Inputs,
    options: Options,
    targets: Targets,
    zones: Tensor,
    settings: SearchSettings,
) -> Grammar:
    lattices, device = inputs.lattices, inputs.lattices.device
    starts = lattices.starts()
    if inputs.is_scored or not lattices.is_text:
        raise InputError("the BTG decoder translates text; lattices need the stack decoder")

    def by_node(values: Tensor) -> Tensor:
        """From a row per word to a row per node."""
        rows = values.new_zeros((lattices.node_count, *values.shape[1:]))
        return rows.index_copy_(0, starts, values)

    is_mark = [
        settings.punctuation_restriction and w in PUNCTUATION for w in lattices.vocabulary.words
    ]
    marks = by_node(torch.tensor(is_mark, dtype=torch.bool, device=device)[lattices.words])
    vocabularies, bias = (lattices.vocabulary, options.text.vocabulary), 0.0
    source, target = (
        Boundaries.of_words(starts.new_zeros(len(v), 4).float()) for v in vocabularies
    )
    if model.maxent is not None:
        source, target, bias = model.maxent.boundary_tables(*vocabularies)
    words = starts.new_full((lattices.node_count + 1,), len(lattices.vocabulary))
    words[starts] = lattices.words.long()
    spans = torch.zeros((4, lattices.node_count, settings.swap_window), device=device)
    if model.maxent is not None and model.maxent.needs_trees:
        if inputs.trees is None:
            raise InputError(f"a {model.maxent.kind} system needs source trees or a parser")
        planes = model.maxent.span_scores(inputs.trees, settings.swap_window)
        spans = torch.stack([by_node(plane) for plane in planes])
        spans[BRACKET, :, 1:] = logsigmoid(spans[BRACKET, :, 1:].double())
    straight, inverted = model.weights.get(MaxEntReordering.name, [0.0, 0.0])
    return Grammar(
        options.matches,
        targets,
        options.text.ids.values,
        options.scores,
        offsets_of(marks),
        zones,
        Boundaries(source.logits[words], source.classes[words], source.meetings),
        target,
        spans,
        bias,
        (straight, inverted),
        model.weight(Inversion.name),
        model.weight(Bracketing.name),
    )
