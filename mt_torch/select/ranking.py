"""A score for every line of a pool, from which any share can be cut."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from mt_torch.corpus.lines import open_output, read_blocks
from mt_torch.errors import InputError, StrPath
from mt_torch.kernels.threads import stream_threads
from mt_torch.select.settings import Cut
from mt_torch.tensors.numbers import format_floats, parse_floats
from mt_torch.tensors.sorting import sort_keys
from mt_torch.tensors.tokens import Tokens, byte_tensor

DECIMALS = 6
_LINES_PER_WRITE = 1 << 18


@dataclass(frozen=True)
class Ranking:
    """The L lines of a pool, in their own order and on the CPU."""

    scores: Tensor  # [L] float32: lower is closer to the domain
    lengths: Tensor  # [L] int32 tokens
    sizes: Sequence[int]  # the lines of each corpus

    def keep(self, cut: Cut) -> list[Tensor]:
        """For each corpus, a mask of its lines among the closest. Ties go to the earlier line."""
        amounts = self.lengths if cut.unit == "tokens" else torch.ones_like(self.lengths)
        groups = list(self.sizes) if cut.per_corpus else [len(self.scores)]
        parts = zip(self.scores.split(groups), amounts.split(groups), strict=True)
        kept = torch.cat([_closest(scores, amounts, cut.share) for scores, amounts in parts])
        return list(kept.split(list(self.sizes)))

    def write_scores(self, path: StrPath) -> None:
        def spell(scores: Tensor) -> memoryview:
            return format_floats(scores, DECIMALS).values.numpy().data

        with open_output(path) as stream:
            stream.writelines(stream_threads(spell, self.scores.split(_LINES_PER_WRITE)))


def read_scores(path: StrPath, line_count: int) -> Tensor:
    """One number for each line of a pool: float32 [line_count]."""
    parts = [torch.empty(0, device="cpu")]
    for block in read_blocks(path):
        tokens = Tokens.split(byte_tensor(block.data))
        is_wrong = tokens.offsets.diff() != 1
        if not is_wrong.any():
            parts.append(parse_floats(tokens, tokens.offsets[:-1]).float())
            is_wrong = ~parts[-1].isfinite()
        if is_wrong.any():
            line = block.first_line + int(is_wrong.nonzero()[0])
            raise InputError("is not one number, as `select --scores` writes it", path, line)
    scores = torch.cat(parts)
    if len(scores) != line_count:
        cause = f"has {len(scores):,} scores, but the pool has {line_count:,} lines"
        raise InputError(f"{cause}; name the corpora that were scored, in the same order", path)
    return scores


def _closest(scores: Tensor, amounts: Tensor, share: float) -> Tensor:
    """The fewest of the closest lines whose `amounts` reach the share, rounded and at least 1."""
    if share == 1:
        return torch.ones_like(scores, dtype=torch.bool)
    bits = (scores + 0.0).view(torch.int32).long()  # Adding turns -0 into 0.
    order = sort_keys(torch.where(bits < 0, ~bits, bits + (1 << 31)))[1]  # as the floats sort
    wanted = max(1, round(share * int(amounts.sum())))
    count = int(torch.searchsorted(amounts.index_select(0, order).cumsum(0), wanted)) + 1
    return torch.zeros_like(scores, dtype=torch.bool).index_fill_(0, order[:count], True)
