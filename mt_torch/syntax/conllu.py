"""Reads CoNLL-U, and projects phrases from its dependencies."""

import numpy as np
import torch
from torch import Tensor

from mt_torch.errors import InputError, StrPath
from mt_torch.kernels.devices import CPU
from mt_torch.syntax.trees import Forest, follow, number_labels
from mt_torch.tensors.hashing import ABSENT
from mt_torch.tensors.numbers import parse_floats
from mt_torch.tensors.ragged import Ragged, offsets_of
from mt_torch.tensors.text import Text
from mt_torch.tensors.tokens import Tokens, byte_tensor
from mt_torch.tensors.vocabulary import Vocabulary

ID, FORM, UPOS, XPOS, HEAD, DEPREL, COLUMNS = 0, 1, 3, 4, 6, 7, 10
_SPACE_IN_FIELD = "\u00a0".encode()


def read_conllu(data: bytes, path: StrPath) -> Forest:
    """Multiword ranges and empty nodes are skipped. A tag is XPOS, or UPOS where that is `_`."""
    tokens = Tokens.split(byte_tensor(_join_spaced_fields(data)))
    lines, fields, ids = _find_words(tokens, path)
    is_first = ids == 1
    is_first[:1] = True
    offsets = torch.cat([is_first.nonzero().squeeze(1), ids.new_full((1,), len(ids)).long()])
    sentences = Ragged(ids, offsets)
    rows = sentences.row_ids()
    _refuse(ids != sentences.positions() + 1, "word ids must count 1, 2, 3, ...", path, lines)
    heads = parse_floats(tokens, fields + HEAD)
    is_valid = (heads >= 0) & (heads <= sentences.lengths[rows]) & (heads == heads.floor())
    _refuse(~is_valid, "HEAD must be 0 or the id of a word in the sentence", path, lines)
    heads = torch.where(heads == 0, len(ids), heads.long() - 1 + offsets[rows])

    has_xpos = (tokens.ends - tokens.starts)[fields + XPOS] > 1
    has_xpos |= tokens.text[tokens.starts[fields + XPOS]] != ord("_")
    forms, words = Vocabulary.build(tokens, fields + FORM)
    tag_names, tags = Vocabulary.build(tokens, fields + torch.where(has_xpos, XPOS, UPOS))
    relation_names, relations = Vocabulary.build(tokens, fields + DEPREL)
    labels, (tag_ids, category_ids, relation_ids) = number_labels(
        tag_names.words, [f"{tag}-P" for tag in tag_names.words], relation_names.words
    )
    depths, starts, ends, sizes = _measure_subtrees(heads)
    _refuse(depths == ABSENT, "the heads form a cycle, so this word has no root", path, lines)
    nodes = _project(heads, starts, ends, sizes, tag_ids[tags], category_ids[tags])
    text = Text(forms, sentences.with_values(words))
    return Forest(text, lines, labels, nodes, relation_ids[relations], depths)


def _join_spaced_fields(data: bytes) -> bytes:
    """Only tabs separate fields. Spaces on otherwise blank lines and at line ends mean nothing."""
    if b" \n" in data:
        data = b"\n".join(line.rstrip(b" ") for line in data.split(b"\n"))
    return data.replace(b" ", _SPACE_IN_FIELD)


def _find_words(tokens: Tokens, path: StrPath) -> tuple[Tensor, Tensor, Tensor]:
    """Each word's line number, the token that starts its line, and its float64 id."""
    counts = tokens.offsets.diff()
    lines = counts.nonzero().squeeze(1)
    lines = lines[tokens.text[tokens.starts[tokens.offsets[lines]]] != ord("#")]
    cause = f"CoNLL-U needs {COLUMNS} fields between tabs, with _ for an empty one"
    _refuse(counts[lines] != COLUMNS, cause, path, lines + 1)
    ids = parse_floats(tokens, tokens.offsets[lines] + ID)
    is_word = ids == ids.floor()  # Neither 1-2 nor 1.1.
    return lines[is_word] + 1, tokens.offsets[lines[is_word]], ids[is_word]


def _refuse(is_wrong: Tensor, cause: str, path: StrPath, lines: Tensor) -> None:
    if is_wrong.any():
        raise InputError(cause, path, int(lines[np.argmax(is_wrong.numpy())]))


def _measure_subtrees(heads: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Each word's depth (ABSENT on a cycle), and its subtree's start, end and size: [T].

    A root's head is T. Every round doubles the distance that has been looked up and down.
    """
    count = len(heads)
    ancestors = torch.cat([heads, heads.new_full((1,), count)])
    depths, sizes = (ancestors != count).long(), torch.ones_like(ancestors)
    starts = torch.arange(count + 1, device=CPU)
    ends = starts + 1
    for _ in range(count.bit_length()):
        if (ancestors == count).all():
            break
        starts = starts.scatter_reduce(0, ancestors, starts, "amin")
        ends = ends.scatter_reduce(0, ancestors, ends, "amax")
        sizes = sizes.scatter_add(0, ancestors, sizes)
        depths, ancestors = depths + depths[ancestors], ancestors[ancestors]
    depths[ancestors != count] = ABSENT
    return depths[:-1], starts[:-1], ends[:-1], sizes[:-1]


def _project(
    heads: Tensor, starts: Tensor, ends: Tensor, sizes: Tensor, tags: Tensor, categories: Tensor
) -> Tensor:
    """A word and its descendants make a phrase, unless other words stand among them."""
    count = len(heads)
    words = torch.arange(count, device=CPU)
    projects = (sizes > 1) & (sizes == ends - starts)
    phrase_ids = offsets_of(projects) + count
    phrase_ids[count] = ABSENT
    nearest = torch.cat([torch.where(projects, words, heads), heads.new_full((1,), count)])
    enclosing = phrase_ids[follow(nearest)]
    leaves = torch.stack([words, words + 1, tags, enclosing[:-1]], 1)
    phrases = torch.stack([starts, ends, categories, enclosing[heads]], 1)
    return torch.cat([leaves, phrases[projects]])
