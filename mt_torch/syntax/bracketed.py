"""Reads Penn-style bracketed trees, on one line or on many, and finds their heads."""

import re
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from mt_torch.errors import InputError, StrPath
from mt_torch.kernels.devices import CPU
from mt_torch.syntax.head_rules import HeadRules
from mt_torch.syntax.trees import LABEL, PARENT, START, Forest, follow, number_labels
from mt_torch.tensors.hashing import ABSENT
from mt_torch.tensors.ragged import Ragged, offsets_of
from mt_torch.tensors.sorting import group_keys, sort_keys
from mt_torch.tensors.text import Text
from mt_torch.tensors.tokens import Tokens, byte_tensor
from mt_torch.tensors.vocabulary import Vocabulary

_FUNCTION_TAGS = re.compile(r"(?<=[^-=])[-=].+")  # NP-SBJ-1 and NP=2, but not -LRB-.
_TRACE = "-NONE-"
_UNLABELLED = "ROOT"


class _Brackets(NamedTuple):
    """The B pairs of brackets in the order in which they open. Positions count tokens."""

    opens: Tensor
    closes: Tensor
    levels: Tensor  # 0 for a whole tree
    parents: Tensor  # ABSENT for a whole tree


def read_bracketed(data: bytes, path: StrPath, rules: HeadRules) -> Forest:
    """Function tags and traces are dropped, and so are phrases without words."""
    tokens = Tokens.split(byte_tensor(data.replace(b"(", b" ( ").replace(b")", b" ) ")))
    lines = Ragged(tokens.starts, tokens.offsets).row_ids() + 1
    first_bytes = tokens.text[tokens.starts]
    steps = (first_bytes == ord("(")).long() - (first_bytes == ord(")")).long()
    brackets = _match_brackets(steps, lines, path)
    is_leaf = _find_leaves(steps, brackets, lines, path)

    spellings, labels = Vocabulary.build(tokens, brackets.opens + 1)
    names = [_UNLABELLED if n in "()" else _FUNCTION_TAGS.sub("", n) for n in spellings.words]
    is_word = is_leaf & (labels != spellings.find([_TRACE]))
    word_tokens = brackets.opens[is_word] + 2
    starts, ends = (torch.searchsorted(word_tokens, edges) for edges in brackets[:2])
    kept = torch.cat([is_word.nonzero(), (~is_leaf & (starts < ends)).nonzero()]).squeeze(1)
    new_ids = kept.new_full((len(starts) + 1,), ABSENT)  # The last entry keeps ABSENT as it is.
    new_ids[kept] = torch.arange(len(kept), device=CPU)
    nodes = torch.stack([starts, ends, labels.long(), new_ids[brackets.parents]], 1)[kept]

    pairs, pair_ids = _label_pairs(nodes, names)
    projections = _maximal_projections(nodes, *(part[pair_ids] for part in rules.rank(pairs)))
    projections = projections[: len(word_tokens)]
    vocabulary, (label_ids, relation_ids) = number_labels(names, [f"{c}/{p}" for p, c in pairs])
    nodes[:, LABEL] = label_ids[nodes[:, LABEL]]
    forms, words = Vocabulary.build(tokens, word_tokens)
    offsets = offsets_of((ends - starts)[(brackets.levels == 0) & (starts < ends)])
    relations, depths = relation_ids[pair_ids[projections]], brackets.levels[kept][projections]
    text = Text(forms, Ragged(words, offsets))
    return Forest(text, lines[word_tokens], vocabulary, nodes, relations, depths)


def _match_brackets(steps: Tensor, lines: Tensor, path: StrPath) -> _Brackets:
    depths = steps.cumsum(0)
    remedy = "a bracket that is a word must be written -LRB- or -RRB-"
    if (depths < 0).any():
        raise InputError(f"has a ) too many; {remedy}", path, int(lines[depths < 0][0]))
    if depths[-1] > 0:
        line = int(lines[(steps == 1) & (depths == 1)][-1])
        raise InputError(f"this tree is never closed; {remedy}", path, line)
    opens, closes = ((steps == step).nonzero().squeeze(1) for step in (1, -1))
    levels = depths[opens] - 1
    # Within one level, the k-th bracket to open is the k-th to close.
    keys, order = sort_keys(levels * len(steps) + opens)
    matched = torch.empty_like(opens)
    matched[order] = closes[sort_keys(depths[closes])[1]]
    parents = order[torch.searchsorted(keys, (levels - 1) * len(steps) + opens) - 1]
    return _Brackets(opens, matched, levels, parents.masked_fill_(levels == 0, ABSENT))


def _find_leaves(steps: Tensor, brackets: _Brackets, lines: Tensor, path: StrPath) -> Tensor:
    """Which brackets are `(TAG word)`. Any other text must be a label."""
    is_text = functional.pad(steps == 0, (0, 1))
    opens = brackets.opens
    is_leaf = (brackets.closes == opens + 3) & is_text[opens + 1] & is_text[opens + 2]
    is_text[opens + 1] = False
    is_text[opens[is_leaf] + 2] = False
    if is_text.any():
        line = int(lines[is_text[:-1]][0])
        raise InputError("each word needs brackets and a tag, as in (NN word)", path, line)
    return is_leaf


def _label_pairs(nodes: Tensor, names: list[str]) -> tuple[list[tuple[str, str]], Tensor]:
    """The distinct (parent, child) labels, and each node's position among them."""
    names = [*names, _UNLABELLED]
    above = nodes[nodes[:, PARENT], LABEL].masked_fill(nodes[:, PARENT] == ABSENT, len(names) - 1)
    groups = group_keys(above * len(names) + nodes[:, LABEL])
    pairs = [divmod(key, len(names)) for key in groups.keys.tolist()]
    return [(names[parent], names[child]) for parent, child in pairs], groups.inverse()


def _maximal_projections(nodes: Tensor, ranks: Tensor, from_right: Tensor) -> Tensor:
    """The highest node that has the same head word as each node: [M]."""
    count = len(nodes)
    costs = ranks * 2 * count + torch.where(from_right, -nodes[:, START], nodes[:, START])
    parents = nodes[:, PARENT]
    slots = parents + 1  # Roots share slot 0.
    best = costs.new_zeros(count + 1).scatter_reduce_(0, slots, costs, "amin", include_self=False)
    is_head = (costs == best[slots]) & (parents != ABSENT)
    return follow(torch.where(is_head, parents, torch.arange(count, device=CPU)))
