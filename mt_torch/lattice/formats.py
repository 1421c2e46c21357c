"""Lattices as text. The format is an option, never guessed.

PLF has one lattice per line, as nodes of (word, score, distance) arcs. It is parsed, never
evaluated: the words are cut out first, and what is left is brackets and numbers.

    ((('ab',0.5,2),('a',0.5,1),),(('b',1.0,1),),)

Moses' confusion networks have one column of alternatives per line, and a blank line after each.

    das 0.7 dass 0.3
    haus 0.9 *EPS* 0.1
"""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from mt_torch.corpus.lines import Block, open_output
from mt_torch.errors import InputError, StrPath
from mt_torch.kernels.devices import CPU
from mt_torch.lattice.graphs import Graphs, number_words
from mt_torch.lattice.paths import best_text, find_best_paths
from mt_torch.settings import require_choice
from mt_torch.tensors.numbers import parse_floats
from mt_torch.tensors.text import Text
from mt_torch.tensors.tokens import NEWLINE, Tokens, byte_tensor
from mt_torch.tensors.vocabulary import Vocabulary

EPSILON_MARK = "*EPS*"
LOG_OF_ZERO = -100.0  # Moses' floor
MAX_LOG_SCORE = 1e30  # so that sums stay finite
_LOG_REMEDY = "if the scores are natural logs, give --log-scores (log_scores=True in Python)"

Complaint = Callable[[int, str], InputError]  # from a node and a cause
_OPEN, _CLOSE, _WORD = b"()'"
# A quote that is never closed takes the rest of its line, which then fails the grammar.
_QUOTED = re.compile(rb"""('(?:[^'\\\n]++|\\.)*+'|"(?:[^"\\\n]++|\\.)*+"|['"].*)""")
_ESCAPE = re.compile(r"\\(.)")
_NUMBERS_ONLY = bytes.maketrans(b"(),'", b"    ")
_TO_LAST_BLANK_LINE = re.compile(rb"(?s:.*\n)?[ \t]*\n")


def convert_scores(lattices: Graphs, log_scores: bool, complain: Complaint) -> Graphs:
    """Check the float64 scores that a file gave, and make float32 logs of them."""
    values = lattices.scores

    def require(holds: Tensor, cause: str) -> None:
        if not holds.all():
            raise complain(int(lattices.starts()[~holds][0]), cause)

    require(values.abs() <= MAX_LOG_SCORE, "a score is not a finite number")
    if log_scores:
        return replace(lattices, scores=values.float())
    require(values >= 0, f"a probability is negative; {_LOG_REMEDY}")
    if (values == 0).any():
        firsts = lattices.node_offsets[:-1]
        zeros = -find_best_paths(lattices, -(values == 0).double()).outlooks[firsts]
        if zeros.any():
            cause = f"every path from here has probability 0; {_LOG_REMEDY}"
            raise complain(int(firsts[zeros > 0][0]), cause)
    return replace(lattices, scores=values.log().clamp_(min=LOG_OF_ZERO).float())


def written_scores(lattices: Graphs, log_scores: bool) -> list[float]:
    """Each arc's number in a file."""
    if log_scores:
        return (lattices.scores + 0.0).tolist()  # Adding 0 turns -0 into 0.
    if (lattices.scores.abs() > -LOG_OF_ZERO).any():
        raise InputError("a score is too far from 0 to be written as a probability; write logs")
    return torch.exp(lattices.scores.double()).tolist()


def _grammar(pattern: str) -> re.Pattern[bytes]:
    """In a pattern, `'` stands for a word and a space for any blanks."""
    pattern = pattern.replace("NODE", r"\( (?:ARC MORE)*+\)")
    pattern = pattern.replace("ARC", r"\( ' , NUMBER , NUMBER ,? \)")
    pattern = pattern.replace("MORE", r"(?:, |(?=\)))").replace(" ", r"[ \t]*+")
    return re.compile(pattern.replace("NUMBER", r"[^(),' \t\n]++").encode())


_GOOD_LINES = _grammar(r"(?: (?:\( (?:NODE MORE)*+\) )?+\n)*+")
_GOOD_NODES = _grammar(r" \( (?:NODE MORE)*+")
_SEVERAL_SCORES = _grammar(r"\( (?:ARC MORE)*+\( ' (?:, NUMBER ){3}")


def parse_plf(block: Block, path: StrPath | None, log_scores: bool) -> Graphs:
    """A blank line is an empty lattice, like `()`."""
    parts = _QUOTED.split(block.data)
    skeleton = b"'".join(parts[::2])
    _check_grammar(skeleton, path, block.first_line)
    node_offsets, arc_offsets = _find_nodes(skeleton)

    def complain(node: int, cause: str) -> InputError:
        row = int(torch.searchsorted(node_offsets, node, right=True)) - 1
        cause = f"node {node - int(node_offsets[row])}: {cause}"
        return InputError(cause, path, block.first_line + row)

    starts = torch.repeat_interleave(arc_offsets.diff())
    numbers = Tokens.split(byte_tensor(skeleton.translate(_NUMBERS_ONLY)))
    places = torch.arange(2 * len(starts), device=CPU).view(-1, 2)
    scores, distances = parse_floats(numbers, places.T)
    quoted = Text.from_bytes(b"\n".join([*parts[1::2], b""]))
    _check_nodes(node_offsets, arc_offsets, distances, quoted, complain)
    vocabulary, ids = number_words(map(_unquote, quoted.vocabulary.words))
    ends = starts + distances.long()
    lattices = Graphs(vocabulary, node_offsets, arc_offsets, ids[quoted.ids.values], ends, scores)
    return convert_scores(lattices, log_scores, complain)


def format_plf(lattices: Graphs, log_scores: bool) -> bytes:
    """In the narrow syntax that Moses reads."""
    spellings = [*map(_quote, lattices.vocabulary.words), f"'{EPSILON_MARK}'"]
    words = map(spellings.__getitem__, lattices.words.tolist())
    distances = (lattices.ends - lattices.starts()).tolist()
    fields = zip(words, written_scores(lattices, log_scores), distances, strict=True)
    arcs = list(map("(%s,%.7g,%d),".__mod__, fields))
    lines, nodes, offsets = [], [], lattices.arc_offsets.tolist()
    for first, stop in pairwise(offsets):
        if first < stop:
            nodes.append(f"({''.join(arcs[first:stop])}),")
        else:  # a final node
            lines.append(f"({''.join(nodes)})\n")
            nodes = []
    return "".join(lines).encode()


def _check_grammar(skeleton: bytes, path: StrPath | None, first_line: int) -> None:
    start = _matched(_GOOD_LINES, skeleton)
    if start == len(skeleton):
        return
    line = skeleton[start : skeleton.index(b"\n", start)]
    number = first_line + skeleton.count(b"\n", 0, start)
    if not (good := _matched(_GOOD_NODES, line)):
        cause = "is not PLF, which has a lattice such as ((('word',1.0,1),),) on each line"
        raise InputError(cause, path, number)
    node = int(_find_nodes(line[:good] + b")\n")[0][1]) - 1
    cause = "expected arcs such as (('word',1.0,1),); check the brackets, commas and quotes"
    if _SEVERAL_SCORES.match(line, good):
        cause = "an arc has several scores; combine them into one"
    raise InputError(f"node {node}: {cause}", path, number)


def _matched(pattern: re.Pattern[bytes], text: bytes) -> int:
    return match.end() if (match := pattern.match(text)) else 0


def _find_nodes(skeleton: bytes) -> tuple[Tensor, Tensor]:
    """Node and arc offsets. A node opens at depth 2, and the end of a line is its final node."""
    text = np.frombuffer(skeleton, np.uint8)
    depths = np.cumsum((text == _OPEN).view(np.int8) - (text == _CLOSE), dtype=np.int8)
    nodes = np.flatnonzero((text == NEWLINE) | ((text == _OPEN) & (depths == 2)))
    node_offsets = np.append(0, np.flatnonzero(text[nodes] == NEWLINE) + 1)
    arc_offsets = np.searchsorted(np.flatnonzero(text == _WORD), np.append(nodes, len(text)))
    return torch.from_numpy(node_offsets), torch.from_numpy(arc_offsets)


def _check_nodes(
    node_offsets: Tensor, arc_offsets: Tensor, distances: Tensor, quoted: Text, complain: Complaint
) -> None:
    def require(holds: Tensor, nodes: Tensor, cause: str) -> None:
        if not holds.all():
            raise complain(int(nodes[~holds][0]), cause)

    nodes = torch.arange(len(arc_offsets) - 1, device=CPU)
    room = (node_offsets[1:] - 1).repeat_interleave(node_offsets.diff()) - nodes
    starts = torch.repeat_interleave(arc_offsets.diff())
    cause = "no arc leaves it, so it is a dead end; the final node is not written"
    require((arc_offsets.diff() > 0) | (room == 0), nodes, cause)
    is_whole = (distances >= 1) & (distances == distances.round())
    require(is_whole, starts, "an arc's distance must be a whole number from 1 up")
    cause = "an arc ends past the final node; a distance counts from the arc's own node"
    require(distances <= room[starts], starts, cause)
    require(quoted.ids.lengths == 1, starts, "an arc holds a space; give each word its own arc")
    is_plain = [
        not "".join(_ESCAPE.findall(word)).strip("\\'\"*") for word in quoted.vocabulary.words
    ]
    cause = "a backslash may only escape a quote, a backslash or *; write other characters as UTF-8"
    require(torch.tensor(is_plain, dtype=torch.bool, device=CPU)[quoted.ids.values], starts, cause)


def _unquote(word: str) -> str:
    word = word[1:-1]
    return "" if word == EPSILON_MARK else _ESCAPE.sub(r"\1", word) if "\\" in word else word


def _quote(word: str) -> str:
    """A backslash keeps a word that is spelled like the epsilon mark a word."""
    escaped = word.replace("\\", "\\\\").replace("'", "\\'")
    return f"'\\{escaped}'" if word == EPSILON_MARK else f"'{escaped}'"


def whole_networks(blocks: Iterable[Block]) -> Iterator[Block]:
    """Cut blocks anew, so that each ends with a blank line. The last network may lack its own."""
    waiting: list[bytes] = []
    first_line = 1
    for block in blocks:
        cut = match.end() if (match := _TO_LAST_BLANK_LINE.match(block.data)) else 0
        if cut:
            data, waiting = b"".join([*waiting, block.data[:cut]]), []
            yield Block(data, first_line)
            first_line += data.count(b"\n")
        if cut < len(block.data):
            waiting.append(block.data[cut:])
    if waiting:
        yield Block(b"".join([*waiting, b"\n"]), first_line)


def parse_confusion(block: Block, path: StrPath | None, log_scores: bool) -> Graphs:
    """Each line is a node, and a blank one is a final node."""

    def complain(node: int, cause: str) -> InputError:
        return InputError(cause, path, block.first_line + node)

    tokens = Tokens.split(byte_tensor(block.data))
    counts = tokens.offsets.diff()
    if (is_odd := counts % 2 == 1).any():
        cause = "expected one score after each word, as in 'das 0.7 dass 0.3'"
        raise complain(int(is_odd.nonzero()[0]), cause)
    places = 2 * torch.arange(len(tokens.starts) // 2, device=CPU)
    written, ids = Vocabulary.build(tokens, places)
    vocabulary, words = number_words(word * (word != EPSILON_MARK) for word in written.words)
    node_offsets = torch.cat([counts.new_zeros(1), (counts == 0).nonzero().squeeze(1) + 1])
    ends, scores = torch.repeat_interleave(counts // 2) + 1, parse_floats(tokens, places + 1)
    lattices = Graphs(vocabulary, node_offsets, tokens.offsets // 2, words[ids], ends, scores)
    return convert_scores(lattices, log_scores, complain)


def format_confusion(lattices: Graphs, log_scores: bool) -> bytes:
    if (lattices.ends != lattices.starts() + 1).any():
        raise InputError("a lattice whose arcs skip nodes is no confusion network; write PLF")
    if EPSILON_MARK in lattices.vocabulary.words:
        raise InputError(f"a confusion network cannot hold {EPSILON_MARK} as a word; write PLF")
    spellings = [*lattices.vocabulary.words, EPSILON_MARK]
    words = map(spellings.__getitem__, lattices.words.tolist())
    fields = zip(words, written_scores(lattices, log_scores), strict=True)
    arcs = list(map("%s %.7g".__mod__, fields))
    columns = pairwise(lattices.arc_offsets.tolist())
    return "".join(" ".join(arcs[first:stop]) + "\n" for first, stop in columns).encode()


def draw_lattices(lattices: Graphs, log_scores: bool = False) -> bytes:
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


def _format_text(lattices: Graphs, log_scores: bool) -> bytes:
    text = best_text(lattices)
    return text.vocabulary.spell(text.ids).values.numpy().tobytes()


_WRITERS: dict[str, Callable[[Graphs, bool], bytes]] = {
    "plf": format_plf,
    "confusion": format_confusion,
    "text": _format_text,
    "dot": draw_lattices,
}


def write_lattices(
    parts: Iterable[Graphs], path: StrPath, format: str, log_scores: bool = False
) -> None:
    """`text` is each lattice's best path, and `dot` its drawing."""
    require_choice("lattice format", format, _WRITERS)
    with open_output(path) as stream:
        for lattices in parts:
            stream.write(_WRITERS[format](lattices.to("cpu"), log_scores))
            stream.flush()
