"""Distortion and lexicalized reordering values of finished translations."""

import torch
from torch import Tensor

from mt_torch.decode.derivations import Translations
from mt_torch.decode.model import DISTORTION, REORDERING
from mt_torch.decode.options import Options
from mt_torch.decode.ranking import DISCONTINUOUS, FORWARD, MONOTONE, SWAP
from mt_torch.decode.stack.spans import Spans
from mt_torch.lattice.batch import Lattices


def order_features(
    lattices: Lattices, options: Options, spans: Spans, translations: Translations
) -> dict[str, Tensor]:
    """Unweighted values, [H] and [H, 6]. As in Moses, nothing is paid to reach the end."""
    starts = options.matches.starts[translations.matches]
    ends = options.matches.ends[translations.matches]
    is_first = translations.steps.positions() == 0
    first_nodes = lattices.node_offsets[translations.sentences()]
    previous_starts = first_nodes.where(is_first, starts.roll(1))
    previous_ends = first_nodes.where(is_first, ends.roll(1))
    rows = spans.offsets[torch.maximum(starts, previous_ends)]
    jumps = spans.distances[rows + (starts - previous_ends).abs()]

    scores = starts.new_zeros(len(starts), 6, dtype=torch.float32)
    sources = zip(options.supplies, options.pairs_of(translations.options), strict=True)
    for supply, (places, pairs) in sources:
        if supply.pairs.reordering.shape[1]:
            scores[places] = supply.pairs.reordering[pairs]
    # One orientation picks a phrase's backward score and its predecessor's forward score.
    scores[:, FORWARD:] = scores[:, FORWARD:].roll(1, 0).where(~is_first[:, None], 0)
    orientations = torch.full_like(starts, DISCONTINUOUS)
    orientations.masked_fill_(ends == previous_starts, SWAP)
    orientations.masked_fill_(starts == previous_ends, MONOTONE)
    is_picked = orientations[:, None] == torch.arange(6, device=starts.device) % FORWARD
    return {
        DISTORTION: translations.total(-jumps),
        REORDERING: translations.total(scores.where(is_picked, 0)),
    }
