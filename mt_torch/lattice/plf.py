"""The Python Lattice Format: one lattice per line, as nodes of (word, score, distance) arcs.

    ((('ab',0.5,2),('a',0.5,1),),(('b',1.0,1),),)

It is parsed, never evaluated. The words are cut out first; what is left is brackets and numbers.
"""

import re
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from mt_torch.corpus.lines import Block
from mt_torch.errors import InputError, StrPath
from mt_torch.kernels.devices import CPU
from mt_torch.lattice.batch import Lattices, number_words
from mt_torch.lattice.scores import EPSILON_MARK, Complaint, convert_scores, written_scores
from mt_torch.tensors.numbers import parse_floats
from mt_torch.tensors.text import Text
from mt_torch.tensors.tokens import NEWLINE, Tokens, byte_tensor

_OPEN, _CLOSE, _WORD = b"()'"
# A quote that is never closed takes the rest of its line, which then fails the grammar.
_QUOTED = re.compile(rb"""('(?:[^'\\\n]++|\\.)*+'|"(?:[^"\\\n]++|\\.)*+"|['"].*)""")
_ESCAPE = re.compile(r"\\(.)")
_NUMBERS_ONLY = bytes.maketrans(b"(),'", b"    ")


def _grammar(pattern: str) -> re.Pattern[bytes]:
    """In a pattern, `'` stands for a word and a space for any blanks."""
    pattern = pattern.replace("NODE", r"\( (?:ARC MORE)*+\)")
    pattern = pattern.replace("ARC", r"\( ' , NUMBER , NUMBER ,? \)")
    pattern = pattern.replace("MORE", r"(?:, |(?=\)))").replace(" ", r"[ \t]*+")
    return re.compile(pattern.replace("NUMBER", r"[^(),' \t\n]++").encode())


_GOOD_LINES = _grammar(r"(?: (?:\( (?:NODE MORE)*+\) )?+\n)*+")
_GOOD_NODES = _grammar(r" \( (?:NODE MORE)*+")
_SEVERAL_SCORES = _grammar(r"\( (?:ARC MORE)*+\( ' (?:, NUMBER ){3}")


def parse_plf(block: Block, path: StrPath | None, log_scores: bool) -> Lattices:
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
    lattices = Lattices(vocabulary, node_offsets, arc_offsets, ids[quoted.ids.values], ends, scores)
    return convert_scores(lattices, log_scores, complain)


def format_plf(lattices: Lattices, log_scores: bool) -> bytes:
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
