"""Reads the trees of a tokenized text, and checks that they are its trees."""

import unicodedata

import torch

from mt_torch.corpus.lines import read_blocks
from mt_torch.errors import InputError, StrPath
from mt_torch.kernels.devices import CPU
from mt_torch.syntax.bracketed import HeadRules, read_bracketed
from mt_torch.syntax.conllu import read_conllu
from mt_torch.syntax.parser import SpacyParser
from mt_torch.syntax.trees import Forest, Trees
from mt_torch.tensors.ragged import Ragged
from mt_torch.tensors.text import Text, count_equal_lines
from mt_torch.tensors.tokens import join_lines

_PENN_ESCAPES = {
    **{"-lrb-": "(", "-rrb-": ")", "-lsb-": "[", "-rsb-": "]", "-lcb-": "{", "-rcb-": "}"},
    **{"``": '"', "''": '"'},
}
_REMEDY = "parse exactly the tokenized text, one tree for each line that is not empty"


def read_trees(path: StrPath, source: Text, head_rules: StrPath | None = None) -> Trees:
    """Read CoNLL-U, or bracketed trees if the file starts with a bracket, onto `source`'s device.

    The words must be those of `source`, apart from case and the Penn treebank's escapes.
    """
    data = b"".join(block.data for block in read_blocks(path))
    if data.lstrip().startswith(b"("):
        forest = read_bracketed(data, path, HeadRules.read(head_rules))
    else:
        forest = read_conllu(data, path)
    _check_words(forest, source.to(CPU), path)
    return Trees.from_forest(forest, source)


def parse_trees(parser: SpacyParser, source: Text) -> Trees:
    """Parse a text without going through a file."""
    forest = read_conllu(join_lines(parser.conllu(source.lines())), "the parser's output")
    return Trees.from_forest(forest, source)


def _check_words(forest: Forest, source: Text, path: StrPath) -> None:
    filled = source.ids.lengths.nonzero().squeeze(1)
    ours, theirs = source.select(filled), forest.words
    numbers: dict[str, int] = {}
    row = count_equal_lines(_normal_ids(ours, numbers), _normal_ids(theirs, numbers))
    if row < min(len(ours), len(theirs)):
        (expected,), (found,) = (
            text.select(filled.new_full((1,), row)).lines() for text in (ours, theirs)
        )
        raise InputError(
            f"this tree has the words '{found[:200]}', but source line {int(filled[row]) + 1} "
            f"is '{expected[:200]}'; {_REMEDY}",
            path,
            int(forest.lines[theirs.ids.offsets[row]]),
        )
    if len(ours) != len(theirs):
        cause = f"has {len(theirs)} trees, but the source has {len(ours)} sentences; {_REMEDY}"
        raise InputError(cause, path)


def _normal_ids(text: Text, numbers: dict[str, int]) -> Ragged:
    spellings = (unicodedata.normalize("NFC", word.lower()) for word in text.vocabulary.words)
    ids = [numbers.setdefault(_PENN_ESCAPES.get(word, word), len(numbers)) for word in spellings]
    return text.ids.with_values(torch.tensor(ids, dtype=torch.int64, device=CPU)[text.ids.values])
