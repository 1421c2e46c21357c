"""Minimum Bayes risk: prefer the hypothesis that is most like the other likely translations."""

from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor

from mt_torch.corpus.arguments import TextLike, as_lines
from mt_torch.errors import InputError
from mt_torch.kernels.devices import CPU
from mt_torch.metrics.pairwise import Metric, expected_utility
from mt_torch.metrics.tokenization import Tokenization, choose_tokenizer
from mt_torch.nbest.lists import NBest
from mt_torch.nbest.pooling import list_softmax
from mt_torch.tensors.ragged import Ragged, expand_ranges, offsets_of
from mt_torch.tensors.text import Text

# Takes N hypotheses, their N references and perhaps their N sources, and gives N numbers.
Utility = Callable[..., Any]


def rank_by_utility(
    nbest: NBest | Iterable[Iterable[str]],
    metric: Metric | Utility = "chrf",
    scale: float = 1.0,
    *,
    references: NBest | Iterable[Iterable[str]] | None = None,
    sources: TextLike | None = None,
    batch_size: int = 1024,
    tokenizer: str = "auto",
) -> NBest:
    """The lists by their expected utility, which becomes their total.

    `metric` is "chrf", "bleu" (under this `tokenizer`), or `function(hypotheses, references)`.
    A function gets each distinct pair once, `batch_size` at a time, and their `sources` as a third
    list if those are given. The pseudo-references are `references`, or else the lists themselves.
    Each counts in proportion to `exp(scale * total)`, so all count alike without totals.
    """
    if not 0 <= scale <= 1e9:
        raise InputError(f"the scale must be a number from 0 to 1e9, not {scale}")
    lists = NBest.of(nbest)
    others = lists if references is None else NBest.of(references).to(lists.device)
    if len(others) != len(lists):
        raise InputError(
            f"there are {len(lists):,} lists, but pseudo-references for {len(others):,}"
        )
    if (lacking := (lists.sizes > 0) & (others.sizes == 0)).any():
        raise InputError(f"sentence id {int(lacking.nonzero()[0])} has no pseudo-references")
    weights = list_softmax(scale * others.scores, others.offsets)
    if callable(metric):
        given = None if sources is None else as_lines(sources, "the sources")
        return lists.ranked_by(_of_function(metric, lists, others, weights, given, batch_size))
    text, offsets, order = (
        lists.hypotheses,
        lists.offsets,
        torch.arange(len(weights), device=lists.device),
    )
    if others is not lists:  # The hypotheses join their pseudo-references, with no weight.
        order = torch.cat([lists.sentence_ids(), others.sentence_ids()]).argsort(stable=True)
        text = Text.concatenate([text, others.hypotheses]).select(order)
        offsets = offsets + others.offsets
        weights = torch.cat([torch.zeros_like(lists.scores), weights])[order]
    if metric == "bleu":
        text = Tokenization(choose_tokenizer(tokenizer, [others.best()])).of_text(text)
    return lists.ranked_by(
        expected_utility(text, offsets, weights, metric)[order < len(lists.scores)]
    )


def _of_function(
    utility: Utility,
    lists: NBest,
    others: NBest,
    weights: Tensor,
    sources: list[str] | None,
    batch_size: int,
) -> Tensor:
    """The expected utilities [H], for pseudo-references with `weights` [R]."""
    if sources is not None and len(sources) != len(lists):
        raise InputError(f"there are {len(sources):,} sources, but {len(lists):,} lists")
    if batch_size < 1:
        raise InputError(f"batch_size must be at least 1, not {batch_size}")
    lists, others, weights = lists.to(CPU), others.to(CPU), weights.cpu()
    sentences = lists.sentence_ids()
    own = [None if sources is None else sources[number] for number in sentences.tolist()]
    hypotheses, ours = _number(zip(lists.strings(), own, strict=True))
    references, theirs = _number(others.strings())
    rows, columns = expand_ranges(others.offsets[sentences], others.sizes[sentences])
    pairs, places = (ours[rows] * len(references) + theirs[columns]).unique(return_inverse=True)
    values = torch.empty(len(pairs), dtype=torch.float64, device=CPU)
    for first in range(0, len(pairs), batch_size):
        batch = [
            divmod(pair, len(references)) for pair in pairs[first : first + batch_size].tolist()
        ]
        arguments = [[hypotheses[h][0] for h, _ in batch], [references[r] for _, r in batch]]
        if sources is not None:
            arguments.append([hypotheses[h][1] for h, _ in batch])
        found = torch.as_tensor(utility(*arguments), dtype=torch.float64, device=CPU).detach()
        if found.shape != (len(batch),) or not found.isfinite().all():
            cause = f"one finite number for each of {len(batch):,} pairs"
            raise InputError(
                f"the utility must give {cause}; its result has shape {list(found.shape)}"
            )
        values[first : first + batch_size] = found
    return Ragged(values[places] * weights[columns], offsets_of(others.sizes[sentences])).sum()


def _number(items: Iterable[Any]) -> tuple[list[Any], Tensor]:
    """The distinct items, and each item's place among them."""
    places: dict[Any, int] = {}
    numbers = [places.setdefault(item, len(places)) for item in items]
    return list(places), torch.tensor(numbers, dtype=torch.int64, device=CPU)
