"""Gives arcs new words. An arc with several becomes a chain of arcs."""

import torch

from mt_torch.lattice.batch import EPSILON, Arcs, Lattices
from mt_torch.tensors.ragged import expand_ranges, offsets_of
from mt_torch.tensors.text import Text


def respell_arcs(lattices: Lattices, text: Text) -> Lattices:
    """`text` has one row per arc; an empty one is an epsilon. New nodes follow the arc's start."""
    old, lengths = lattices.arcs(), text.ids.lengths
    pieces = lengths.clamp(min=1)
    added = offsets_of(pieces - 1)  # the new nodes before each arc's
    new_nodes = torch.arange(lattices.node_count + 1, device=lattices.device)
    new_nodes += added[lattices.arc_offsets]

    arcs, places = expand_ranges(torch.zeros_like(pieces), pieces)
    inner = (old.starts + added[:-1])[arcs] + places
    words = torch.full_like(arcs, EPSILON, dtype=torch.int32)
    new = Arcs(
        inner.where(places > 0, new_nodes[old.starts[arcs]]),
        (inner + 1).where(places + 1 < pieces[arcs], new_nodes[old.ends[arcs]]),
        words.masked_scatter_(lengths[arcs] > 0, text.ids.values),
        old.scores[arcs].where(places == 0, 0),
    )
    return Lattices.connect(text.vocabulary, new_nodes[lattices.node_offsets], new)
