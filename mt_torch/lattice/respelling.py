"""Gives arcs new words, and puts the ways to split each word in its place (FBK section 1.2)."""

from collections.abc import Callable, Sequence
from itertools import takewhile

import torch

from mt_torch.lattice.batch import Arc, Lattices
from mt_torch.lattice.graphs import EPSILON, Arcs
from mt_torch.tensors.ragged import expand_ranges, offsets_of
from mt_torch.tensors.text import Text

SCHEME_STEP = -0.5  # the log weight of a scheme, relative to the one before
Paths = dict[tuple[str, ...], float]  # the segmentations of one word, and their log weights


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


def weigh_segmentations(segmentations: Sequence[Sequence[str]]) -> Paths:
    """From least to most segmented, schemes weigh e^0, e^-0.5, e^-1 and so on.

    Where several agree, their path has the highest of their weights.
    """
    paths: Paths = {}
    for number, segments in enumerate(segmentations):
        paths.setdefault(tuple(segments), SCHEME_STEP * number or 0.0)
    return paths


def segmentation_lattices(text: Text, paths_of: Callable[[str], Paths]) -> Lattices:
    """Put each word's paths in its place. `paths_of` is asked once per distinct word."""
    words = Lattices.from_arcs([_word_lattice(paths_of(word)) for word in text.vocabulary.words])
    words, tokens = words.to(text.device), text.ids.values.long()
    # A word's final node is the next word's first, so each sentence needs only one more.
    sizes = words.lengths[tokens]
    token_offsets = offsets_of(sizes)
    sentences = torch.arange(len(text) + 1, device=text.device)
    node_offsets = token_offsets[text.ids.offsets] + sentences
    shifts = token_offsets[:-1] + text.ids.row_ids() - words.node_offsets[tokens]
    word_arcs = words.arc_offsets[words.node_offsets]
    owners, arcs = expand_ranges(word_arcs[tokens], word_arcs.diff()[tokens])
    starts = words.starts()[arcs] + shifts[owners]
    arc_offsets = offsets_of(starts.bincount(minlength=int(node_offsets[-1])))
    ends = words.ends[arcs] + shifts[owners]
    return Lattices(
        words.vocabulary, node_offsets, arc_offsets, words.words[arcs], ends, words.scores[arcs]
    )


def _word_lattice(paths: Paths) -> list[list[Arc]]:
    """Paths share their common start and their ends. The arc where they part has the weight."""
    columns = zip(*(segments[:-1] for segments in paths), strict=False)
    shared = [column[0] for column in takewhile(lambda column: len(set(column)) == 1, columns)]
    rests = {segments[len(shared) :]: score for segments, score in paths.items()}
    # After the fork, a node is known by the segments that are still to come.
    tails = dict.fromkeys(rest[cut:] for rest in rests for cut in range(1, len(rest) + 1))
    nodes = {tail: node for node, tail in enumerate(sorted(tails, key=len, reverse=True), 1)}
    return [
        *([Arc(segment)] for segment in shared),
        [Arc(rest[0], score, nodes[rest[1:]]) for rest, score in rests.items()],
        *([Arc(tail[0], 0.0, nodes[tail[1:]] - node)] for tail, node in nodes.items() if tail),
    ]
