"""The path that a translation took through its lattice."""

from typing import NamedTuple

import torch
from torch import Tensor

from mt_torch.decode.derivations import Translations
from mt_torch.decode.options import Options
from mt_torch.tensors.sorting import sort_keys
from mt_torch.tensors.text import Text


class SourcePaths(NamedTuple):
    words: Text  # one row per translation, without epsilons
    positions: Tensor  # [N] int64: where each phrase's first word stands in its row


def trace_paths(options: Options, translations: Translations) -> SourcePaths:
    rows, node_count = translations.steps.row_ids(), len(options.matches.offsets)
    _, order = sort_keys(rows * node_count + options.matches.starts[translations.matches])
    used, numbers = translations.options[order].unique(return_inverse=True)
    places, pairs = zip(*options.pairs_of(used), strict=True)
    parts = [s.sources.of_pairs(p) for s, p in zip(options.supplies, pairs, strict=True)]
    phrases = Text.concatenate(parts).select(torch.cat(places).argsort()[numbers])
    words = translations.join(phrases.ids)
    positions = torch.empty_like(order)
    positions[order] = phrases.ids.offsets[:-1] - words.offsets[rows]
    return SourcePaths(Text(phrases.vocabulary, words), positions)
