"""Rules that pick the head child of a phrase.

A rule is a line `CATEGORY left|right CHILD...`: search from that side for a child with one of
these labels, or for any child if none is listed. A category's rules are tried in order. If all
fail, the head is the rightmost child. Punctuation comes last unless a rule lists it.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from mt_torch.corpus.lines import read_lines
from mt_torch.errors import InputError, StrPath
from mt_torch.kernels.devices import CPU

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
