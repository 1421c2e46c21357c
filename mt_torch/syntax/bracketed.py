"""Reads Penn-style bracketed trees, on one line or on many, and finds their heads.

A head rule is a line `CATEGORY left|right CHILD...`: search from that side for a child with one of
these labels, or for any child if none is listed. A category's rules are tried in order. If all
fail, the head is the rightmost child. Punctuation comes last unless a rule lists it.
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from mt_torch.corpus.lines import read_lines
from mt_torch.errors import InputError, StrPath
from mt_torch.kernels.devices import CPU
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
_PUNCTUATION = frozenset(["PU", "PUNCT", ",", ".", ":", "``", "''", "-LRB-", "-RRB-"])
# The Chinese and English Penn treebanks share phrase labels but few tags, so one table does both.
_PENN_RULES = """
IP right VP
IP right IP
S left VP
S left S SBAR ADJP
SQ left VBZ VBD VBP VB MD VP
SINV left VBZ VBD VBP VB MD VP
SBARQ left SQ S SINV
SBAR left IN WHNP WHADVP WHPP
SBAR left S SQ SINV
CP right DEC SP
CP right CP IP
VP left VV VA VC VE VCD VRD VNV VPT VSB VCP BA LB TO MD VB VBD VBG VBN VBP VBZ
VP left VP
VCD left
VCP left
VNV left
VPT left
VRD left
NP right NN NR NT PN NNS NNP NNPS PRP
NP right NP
PP left P IN TO
PP left
WHPP left
LCP right LC
DNP right DEG DEC
DVP right DEV
DP left DT DP
QP right CLP CD OD QP
ADJP right JJ JJR JJS VBN ADJP
ADVP right AD CS RB RBR RBS ADVP
"""


class Rule(NamedTuple):
    category: str
    from_right: bool
    children: frozenset[str]


@dataclass(frozen=True)
class HeadRules:
    rules: tuple[Rule, ...]

    @staticmethod
    def read(path: StrPath | None = None) -> "HeadRules":
        """A file's rules, or else those for the Chinese and English Penn treebanks."""
        lines = _PENN_RULES.split("\n") if path is None else read_lines(path)
        return HeadRules(tuple(_parse_rules(lines, path)))

    def rank(self, pairs: Sequence[tuple[str, str]]) -> tuple[Tensor, Tensor]:
        """For (phrase, child) labels: the first rule that fits, and if it starts from the right."""
        fits = [self._first_fit(*pair) for pair in pairs]
        ranks, from_right = torch.tensor(fits, dtype=torch.int64, device=CPU).view(-1, 2).unbind(1)
        return ranks, from_right.bool()

    def _first_fit(self, category: str, child: str) -> tuple[int, bool]:
        is_punctuation = child in _PUNCTUATION
        for rank, rule in enumerate(self.rules):
            fits = child in rule.children if rule.children else not is_punctuation
            if fits and rule.category == category:
                return rank, rule.from_right
        return len(self.rules) + is_punctuation, True


def _parse_rules(lines: Iterable[str], path: StrPath | None) -> Iterable[Rule]:
    for number, line in enumerate(lines, 1):
        fields = line.split()
        if not fields or fields[0].startswith("#"):
            continue
        if len(fields) < 2 or fields[1] not in ("left", "right"):
            raise InputError("a head rule reads CATEGORY left|right CHILD...", path, number)
        yield Rule(fields[0], fields[1] == "right", frozenset(fields[2:]))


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
