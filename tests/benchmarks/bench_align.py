"""Word alignment: error rate, time and memory, beside eflomal."""

from typing import get_args

import torch

from mt_torch.align.aligner import Aligner
from mt_torch.align.links import read_links
from mt_torch.align.settings import Heuristic
from mt_torch.align.symmetrize import LinkPosteriors
from mt_torch.corpus.lines import read_lines, write_lines
from mt_torch.corpus.tokenized import read_parallel_text
from mt_torch.tensors.ragged import Ragged, offsets_of
from tests.align.gold import error_rate, read_gold
from tests.benchmarks.measure import print_table

ANNOTATED = 447
CHOSEN_ON = 100  # Defaults were chosen on the first pairs, so the others are reported apart.
CORPORA = {
    "TED": "reference/ted-moses/train",
    "Hansards and Europarl": "data/alignment-en-fr/corpus",
    "Europarl": "data/pool-en-fr/europarl",
}


def run(bench):
    files = {name: _unpack(bench, stem) for name, stem in CORPORA.items()}
    eflomal = bench.peer("eflomal-align")
    rows = []
    for name, paths in files.items():
        source, target = read_parallel_text(*paths)
        command = bench.command("align", *paths)
        ours = bench.time_process(command, repeats=None if name == "TED" else 1)
        theirs = None
        if eflomal and name != "Europarl":
            outputs = ["-f", f"{name}.forward", "-r", f"{name}.reverse", "--overwrite"]
            command = [eflomal, "-s", paths[0], "-t", paths[1], *outputs]
            theirs = bench.time_process(command, repeats=1).seconds
        tokens = len(source.ids.values) + len(target.ids.values)
        rows.append([name, len(source), tokens, *ours, theirs, theirs and theirs / ours.seconds])
    header = ["Corpus", "Pairs", "Tokens", "Seconds", "MB", "eflomal, seconds", "Speed-up"]
    print_table("mt-torch align", header, rows)

    _print_error_rates(bench, files["Hansards and Europarl"], eflomal)


def _unpack(bench, stem):
    paths = [bench.folder / f"{stem.replace('/', '-')}.{language}" for language in ("en", "fr")]
    for path in paths:
        if not path.exists():
            write_lines(path, read_lines(bench.data(f"{stem}{path.suffix}.xz")))
    return paths


def _print_error_rates(bench, paths, eflomal):
    texts = [text.to(bench.device) for text in read_parallel_text(*paths)]
    gold = read_gold(bench.data("data/alignment-en-fr/gold.txt"))
    ours = Aligner.fit_with_posteriors(*texts)[1]
    alignments = {heuristic: ours.links(heuristic) for heuristic in get_args(Heuristic)}
    if eflomal:
        stem = bench.folder / "Hansards and Europarl"
        theirs = _joined(*(read_links(f"{stem}.{end}", *texts) for end in ("forward", "reverse")))
        for heuristic in "intersection", "grow-diag-final-and":
            alignments[f"eflomal, {heuristic}"] = theirs.links(heuristic)
    rows = []
    for name, links in alignments.items():
        found = links.slice(0, ANNOTATED).tolist()
        rows.append([name, error_rate(found, gold), error_rate(found, gold, CHOSEN_ON)])
    print_table("Alignment error rate", ["Links", "All", f"After the first {CHOSEN_ON}"], rows)


def _joined(forward, reverse):
    """Two directions' links as posteriors of 0 and 1."""
    sides = [torch.column_stack([side.row_ids(), side.values]) for side in (forward, reverse)]
    sides = [side[side[:, 0] < ANNOTATED] for side in sides]
    union, places = torch.cat(sides).unique(dim=0, return_inverse=True)
    links = Ragged(union[:, 1:].int(), offsets_of(union[:, 0].bincount(minlength=ANNOTATED)))
    parts = places.split([len(side) for side in sides])
    return LinkPosteriors(links, *(part.bincount(minlength=len(union)).float() for part in parts))
