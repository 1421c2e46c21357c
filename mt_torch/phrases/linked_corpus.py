"""An aligned corpus as two long rows of tokens, each token listing those it is linked to."""

import logging
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

import torch
from torch import Tensor

from mt_torch.errors import InputError
from mt_torch.kernels.launch import Array
from mt_torch.kernels.threads import map_threads, stream_threads
from mt_torch.tensors.ragged import Ragged, between_boundaries, offsets_of
from mt_torch.tensors.sorting import sort_keys
from mt_torch.tensors.text import Text

logger = logging.getLogger(__name__)

Result = TypeVar("Result")

BOUNDARY = -1
MAX_POSITIONS = 2**31 - 1
_RUN_SENTENCES = 1 << 14
_RUN_TOKENS = 1 << 19


class Side(NamedTuple):
    """The N tokens of one language."""

    words: Array  # [N] int32 ids, with a BOUNDARY before and after each sentence
    links: Ragged  # N rows of ascending int32 positions on the other side, with int32 offsets

    def map_runs(self, function: Callable[["Side"], Result]) -> list[Result]:
        """Work on a run of tokens at a time, where all at once would take too much memory."""

        def on_run(first: int) -> Result:
            stop = first + _RUN_TOKENS
            links = self.links.slice(first, stop)
            return function(
                Side(self.words[first:stop], Ragged(links.values, links.offsets.long()))
            )

        return map_threads(on_run, range(0, len(self.words), _RUN_TOKENS))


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
    copies, texts = len(alignments), (source.ids, target.ids)
    boundaries = copies * len(kept) + 1
    link_count = boundaries + sum(len(each.values) for each in alignments)
    sizes = [boundaries + copies * int(ids.lengths[kept].sum()) for ids in texts]
    if max(link_count, *sizes) > MAX_POSITIONS:
        raise InputError(f"a side has over {MAX_POSITIONS:,} tokens or links in all alignments")
    new = source.ids.values.new_empty
    corpus = LinkedCorpus(*(Side(new(n), Ragged(new(link_count), new(n + 1))) for n in sizes))

    def link(run: tuple[Ragged, Tensor]) -> LinkedCorpus:
        links, rows = run
        return _link_run([ids.select(rows) for ids in texts], links.select(rows))

    on_device = [each.to(source.device) for each in alignments]
    runs = [(each, rows) for each in on_device for rows in kept.split(_RUN_SENTENCES)]
    starts, first_link = [0, 0], 0
    for run in stream_threads(link, runs):
        for side, piece, start, far_start in zip(corpus, run, starts, starts[::-1], strict=True):
            values, offsets = piece.links
            side.words[start : start + len(piece.words)] = piece.words
            side.links.values[first_link : first_link + len(values)] = values + far_start
            side.links.offsets[start : start + len(offsets)] = offsets + first_link
        # A run's last boundary is the next one's first.
        starts = [start + len(piece.words) - 1 for start, piece in zip(starts, run, strict=True)]
        first_link += len(run.source.links.values) - 1
    return corpus


def _link_run(texts: Sequence[Ragged], links: Ragged) -> LinkedCorpus:
    sentences = links.row_ids()
    words, ends = [], []
    for side, text in enumerate(texts):
        tokens, boundaries = between_boundaries(text, BOUNDARY)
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


def _list_links(here: Tensor, there: Tensor, token_count: int) -> Ragged:
    """Links arrive sorted within their sentence, so a stable sort leaves each row ascending."""
    here, order = sort_keys(here)
    return Ragged(there.int()[order], offsets_of(torch.bincount(here, minlength=token_count)))
