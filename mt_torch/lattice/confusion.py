"""Moses' confusion networks: one column of alternatives per line, and a blank line after each.

das 0.7 dass 0.3
haus 0.9 *EPS* 0.1
"""

import re
from collections.abc import Iterable, Iterator
from itertools import pairwise

import torch

from mt_torch.corpus.lines import Block
from mt_torch.errors import InputError, StrPath
from mt_torch.kernels.devices import CPU
from mt_torch.lattice.batch import Lattices, number_words
from mt_torch.lattice.scores import EPSILON_MARK, convert_scores, written_scores
from mt_torch.tensors.numbers import parse_floats
from mt_torch.tensors.tokens import Tokens, byte_tensor
from mt_torch.tensors.vocabulary import Vocabulary

_TO_LAST_BLANK_LINE = re.compile(rb"(?s:.*\n)?[ \t]*\n")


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


def parse_confusion(block: Block, path: StrPath | None, log_scores: bool) -> Lattices:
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
    lattices = Lattices(vocabulary, node_offsets, tokens.offsets // 2, words[ids], ends, scores)
    return convert_scores(lattices, log_scores, complain)


def format_confusion(lattices: Lattices, log_scores: bool) -> bytes:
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
