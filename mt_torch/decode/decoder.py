"""Decodes one batch of inputs into words or n-best lists, with their spans and word links."""

from dataclasses import replace

import torch
from torch import Tensor

from mt_torch.decode.btg.search import MERGES, BtgSearch
from mt_torch.decode.search import Found, Inputs
from mt_torch.decode.settings import ListSettings, SearchSettings
from mt_torch.decode.stack.search import StackSearch
from mt_torch.errors import InputError
from mt_torch.features.model import LogLinearModel
from mt_torch.features.phrases import Derivations, Phrases
from mt_torch.nbest.lists import NBest
from mt_torch.tensors.ragged import Ragged, offsets_of
from mt_torch.tensors.sorting import sort_keys
from mt_torch.tensors.text import Text


def decode_best(model: LogLinearModel, inputs: Inputs, settings: SearchSettings) -> Text:
    return _search(model, inputs, settings, 1, False)[1].output


def decode_nbest(
    model: LogLinearModel, inputs: Inputs, settings: SearchSettings, lists: ListSettings
) -> NBest:
    if lists.bracketing and settings.decoder != "btg":
        raise InputError("only a system with the BTG decoder has bracketings to list")
    found, derivations = _search(model, inputs, settings, lists.size, lists.distinct)
    columns = [f.values(derivations).float().view(-1, f.width) for f in model.features]
    text, layout = derivations.output, dict(model.layout)
    nbest = NBest(text, found.offsets, torch.cat(columns, 1), layout, found.scores)
    if lists.bracketing:
        nbest = replace(nbest, bracketing=found.recorded[MERGES])
    positions = None
    if lists.source_paths or (lists.alignment and not inputs.lattices.is_text):
        words, positions = _trace_paths(derivations)
        nbest = replace(nbest, source_paths=words if lists.source_paths else None)
    if not (lists.segmentation or lists.alignment):
        return nbest
    spans, alignment = _segment(derivations), None
    if lists.alignment:
        corners, links = spans.values[:, ::2].clone(), derivations.phrases.links
        if positions is not None:  # Spans count a lattice's nodes, but links the path's words.
            corners[:, 0] = positions
        alignment = derivations.join(links.with_values(links.values + corners[links.row_ids()]))
    return replace(nbest, segmentation=spans if lists.segmentation else None, alignment=alignment)


@torch.no_grad()
def _search(
    model: LogLinearModel, inputs: Inputs, settings: SearchSettings, k: int, distinct: bool
) -> tuple[Found, Derivations]:
    search = (StackSearch if settings.decoder == "stack" else BtgSearch)(model, inputs, settings)
    found = search.run(k, distinct)
    phrases = Phrases(search.options, *found.steps.values.long().unbind(1))
    return found, Derivations(phrases, found.steps.offsets, found.recorded)


def _segment(derivations: Derivations) -> Ragged:
    """Each phrase's source start and stop and target start and stop: H rows of int32 [n, 4]."""
    phrases, offsets = derivations.phrases, derivations.offsets
    words = offsets_of(phrases.options.output.ids.lengths[phrases.rows])
    first_words = words[offsets[Ragged(phrases.rows, offsets).row_ids()]]
    columns = [phrases.starts, phrases.ends, words[:-1] - first_words, words[1:] - first_words]
    return Ragged(torch.stack(columns, 1).int(), offsets)


def _trace_paths(derivations: Derivations) -> tuple[Text, Tensor]:
    """The source words that each translation covers, and where each phrase starts in them [N]."""
    options, rows = derivations.phrases.options, derivations.phrases.rows
    owners = Ragged(rows, derivations.offsets).row_ids()
    _, order = sort_keys(owners * options.lattices.node_count + derivations.phrases.starts)
    phrases = options.sources(rows[order])
    words = derivations.join(phrases.ids)
    positions = torch.empty_like(order)
    positions[order] = phrases.ids.offsets[:-1] - words.offsets[owners]
    return Text(phrases.vocabulary, words), positions
