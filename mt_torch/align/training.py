"""EM for both directions at once: IBM model 1, then HMMs.

Under agreement (Liang, Taskar and Klein 2006) a link is counted by the product of its two
posteriors, so both directions share one table of counts.
"""

import math
from functools import partial, reduce
from typing import NamedTuple

import torch
from torch import Tensor

from mt_torch.align.expectation import Counts, emissions_of
from mt_torch.align.grids import Grid, Grids
from mt_torch.align.hmm import hmm_posteriors
from mt_torch.align.ibm1 import ibm1_posteriors
from mt_torch.align.lexicon import Lexicon
from mt_torch.align.settings import AlignerSettings
from mt_torch.jobs.parts import Task, Tensors
from mt_torch.jobs.progress import progress

_JUMP_PRIOR = 100.0  # So many made-up jumps are added to the counted ones.
_JUMP_SAMPLE = 0.25  # Jumps have few parameters, so this share of each batch is enough.


class Parameters(NamedTuple):
    """Both directions' models, for the word pairs of one corpus."""

    weights: Tensor  # [P + 1, 2] emission weights, relative to the null word's
    jumps: Tensor | None  # [2, 2R + 1], or None for IBM model 1

    def expect(self, grid: Grid, counted: int = 0) -> tuple[Tensor, Tensor, list[Tensor]]:
        """Each direction's link posteriors [I, J, B], and its jumps in `counted` sentences."""
        posteriors, jump_counts = [], []
        for direction, emissions in enumerate(emissions_of(grid, self.weights)):
            lengths = grid.lengths[direction]
            if self.jumps is None:  # All jumps weigh 1 / length.
                linked, _ = ibm1_posteriors(emissions, lengths)
            else:
                linked, taken = hmm_posteriors(emissions, lengths, self.jumps[direction], counted)
                jump_counts.append(taken)
            posteriors.append(linked)
        return posteriors[0].transpose(0, 1), posteriors[1], jump_counts


def train(grids: Grids, lexicon: Lexicon, settings: AlignerSettings) -> tuple[list[Tensor], Tensor]:
    """The expected counts [P] (shared, or one per direction) and the jumps [2, 2R + 1]."""
    tables = 1 if settings.agreement else 2
    counts = [Counts(grids.pair_count, grids.device).values] * tables
    jumps = prior = _jump_prior(settings.max_length, grids.device)
    stages = [False] * settings.ibm1_iterations + [True] * settings.hmm_iterations
    task = grids.task.given(settings, *(words.spellings for words in grids.vocabularies))
    with progress("Aligning words", len(stages)) as advance:
        for number, is_hmm in enumerate(stages, 1):
            parameters = Parameters(lexicon.weights(counts), jumps if is_hmm else None)
            counts.clear()  # Their memory is needed for the new ones.
            counts, jump_counts = _count_all(grids, parameters, tables, task, f"EM round {number}")
            del parameters
            if is_hmm:
                jumps = sum(jump_counts, _JUMP_PRIOR * prior)
                jumps /= jumps.sum(1, keepdim=True)
            advance(1)
    return counts, jumps


def _count_all(
    grids: Grids, parameters: Parameters, tables: int, task: Task, name: str
) -> tuple[list[Tensor], list[Tensor]]:
    """The expected counts, and each batch's jumps. Each process takes a share of the batches."""
    size = task.ranks.size

    def count_share(share: int) -> Tensors:
        counts = [Counts(grids.pair_count, grids.device) for _ in range(tables)]
        jumps = grids.map(partial(_count, parameters, counts), slice(share, None, size))
        result = {f"counts {n}": table.values for n, table in enumerate(counts)}
        return result | {f"jumps {n}": torch.stack(taken) for n, taken in enumerate(jumps) if taken}

    shares = list(task.map(name, count_share, range(size)))
    counts = [reduce(torch.add, (each[f"counts {n}"] for each in shares)) for n in range(tables)]
    # Floats are added in the batches' order, so the number of processes changes nothing.
    counted = range(0 if parameters.jumps is None else len(grids.batches))
    jumps = [shares[batch % size][f"jumps {batch // size}"].to(grids.device) for batch in counted]
    return [table.to(grids.device) for table in counts], jumps


def _count(parameters: Parameters, counts: list[Counts], grid: Grid) -> list[Tensor]:
    forward, reverse, jump_counts = parameters.expect(
        grid, math.ceil(len(grid.sentences) * _JUMP_SAMPLE)
    )
    posteriors = [reverse.mul_(forward)] if len(counts) == 1 else [forward, reverse]
    for table, linked in zip(counts, posteriors, strict=True):
        table.add(grid.pairs, linked)
    return jump_counts


def _jump_prior(reach: int, device: torch.device) -> Tensor:
    """A heavy-tailed distribution around one step ahead."""
    weights = (torch.arange(-reach, reach + 1, device=device).sub(1).abs() + 1.0) ** -1.5
    return (weights / weights.sum()).expand(2, -1)
