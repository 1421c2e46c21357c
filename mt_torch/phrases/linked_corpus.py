"""An aligned corpus as two long rows of tokens, each token listing those it is linked to."""

import logging
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from mt_torch.core.counting import sort_keys
from mt_torch.core.errors import InputError
from mt_torch.core.kernels import Array
from mt_torch.core.ragged import Ragged, offsets_of
from mt_torch.core.text import Text

logger = logging.getLogger(__name__)

BOUNDARY = -1


class Side(NamedTuple):
    """The N tokens of one language."""

    words: Array  # [N] int32 ids, with a BOUNDARY before and after each sentence
    links: Ragged  # N rows of ascending int32 positions on the other side


class LinkedCorpus(NamedTuple):
    """Each boundary is linked to its counterpart, which gives Moses' two virtual links."""

    source: Side
    target: Side


def link_corpus(source: Text, target: Text, alignments: Sequence[Ragged]) -> LinkedCorpus:
    """Lay out one copy of the corpus per alignment, less the pairs with an empty side."""
    _check(source, target, alignments)
    kept = ((source.ids.lengths > 0) & (target.ids.lengths > 0)).nonzero().squeeze(1)
    if skipped := len(source) - len(kept):
        logger.warning(f"Skipping {skipped:,} sentence pairs with an empty side.")
    links = Ragged.concatenate([each.to(source.device).select(kept) for each in alignments])
    sentences = links.row_ids()
    words, ends = [], []
    for side, text in enumerate([source, target]):
        tokens, boundaries = _between_boundaries(text.ids.select(kept.repeat(len(alignments))))
        words.append(tokens)
        ends.append(torch.cat([boundaries, boundaries[sentences] + 1 + links.values[:, side]]))
    return LinkedCorpus(
        Side(words[0], _list_links(ends[0], ends[1], len(words[0]))),
        Side(words[1], _list_links(ends[1], ends[0], len(words[1]))),
    )


def _check(source: Text, target: Text, alignments: Sequence[Ragged]) -> None:
    if isinstance(alignments, Ragged) or not alignments:
        raise TypeError("expected a list of one or more alignments")
    for links in alignments:
        if not len(source) == len(target) == links.row_count:
            raise InputError(
                f"the source has {len(source)} sentences, the target {len(target)} and the "
                f"alignment {links.row_count}; all three must have the same number"
            )
        links = links.to(source.device)
        sentences = links.row_ids()
        lengths = torch.stack([source.ids.lengths, target.ids.lengths], 1).int()
        is_outside = (links.values < 0) | (links.values >= lengths.index_select(0, sentences))
        if is_outside.any():
            pair = int(sentences[is_outside.any(1)][0]) + 1
            raise InputError(f"sentence pair {pair} has a link that is out of range")


def _between_boundaries(sentences: Ragged) -> tuple[Tensor, Tensor]:
    """All tokens, and the positions [S + 1] of the boundaries among them."""
    boundaries = sentences.offsets + torch.arange(sentences.row_count + 1, device=sentences.device)
    is_word = torch.ones(int(boundaries[-1]) + 1, dtype=torch.bool, device=sentences.device)
    is_word[boundaries] = False
    tokens = torch.full_like(is_word, BOUNDARY, dtype=torch.int32)
    return tokens.masked_scatter_(is_word, sentences.values), boundaries


def _list_links(here: Tensor, there: Tensor, token_count: int) -> Ragged:
    """Links arrive sorted within their sentence, so a stable sort leaves each row ascending."""
    here, order = sort_keys(here)
    return Ragged(there.int()[order], offsets_of(torch.bincount(here, minlength=token_count)))
