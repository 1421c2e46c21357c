"""Lattices as Graphviz text."""

from itertools import pairwise

from mt_torch.lattice.batch import Lattices
from mt_torch.lattice.paths import find_best_paths
from mt_torch.lattice.scores import written_scores


def draw_lattices(lattices: Lattices, log_scores: bool = False) -> bytes:
    """One graph per lattice, with its best path in bold."""
    escaped = (
        word.replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;")
        for word in lattices.vocabulary.words
    )
    spellings = [*escaped, "ε"]
    arcs = lattices.arcs()
    firsts = lattices.node_offsets[:-1].repeat_interleave(lattices.lengths + 1)[arcs.starts]
    fields = zip(
        (arcs.starts - firsts).tolist(),
        (arcs.ends - firsts).tolist(),
        map(spellings.__getitem__, arcs.words.tolist()),
        written_scores(lattices, log_scores),
        (1 + 2 * find_best_paths(lattices, arcs.scores).is_taken).tolist(),
        strict=True,
    )
    edges = list(map('  %d -> %d [label="%s / %.3g", penwidth=%d];\n'.__mod__, fields))
    ranges = pairwise(lattices.arc_offsets[lattices.node_offsets].tolist())
    return "".join(
        f"digraph {{\n  rankdir=LR;\n  node [shape=circle];\n  {final} [shape=doublecircle];\n"
        f"{''.join(edges[first:stop])}}}\n"
        for final, (first, stop) in zip(lattices.lengths.tolist(), ranges, strict=True)
    ).encode()
