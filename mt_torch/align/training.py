"""EM for both directions at once: IBM model 1, then HMMs.

Under agreement (Liang, Taskar and Klein 2006) a link is counted by the product of its two
posteriors, so both directions share one table of counts.

In the HMM (Vogel, Ney and Tillmann 1996), each predicted word comes from one given word, reached by
a jump from the previous one, or from the null word, which keeps the position (Och and Ney 2003). A
path starts before the first given word and ends with a jump past the last. Jump weights are not
renormalized by sentence length.
"""

import math
from functools import partial, reduce
from typing import NamedTuple

import torch
from torch import Tensor

from mt_torch.align.grids import Counts, Grid, Grids, emissions_of
from mt_torch.align.ibm1 import ibm1_posteriors
from mt_torch.align.lexicon import StemLexicon
from mt_torch.align.settings import AlignerSettings
from mt_torch.jobs.parts import Task, Tensors
from mt_torch.jobs.progress import progress

_JUMP_PRIOR = 100.0  # So many made-up jumps are added to the counted ones.
_JUMP_SAMPLE = 0.25  # Jumps have few parameters, so this share of each batch is enough.
_RESCALE_EVERY = 3  # A step multiplies the mass by 1 to 1e10, and float32 ends at 1e38.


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


def train(
    grids: Grids, lexicon: StemLexicon, settings: AlignerSettings
) -> tuple[list[Tensor], Tensor]:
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


def hmm_posteriors(
    emissions: Tensor, lengths: Tensor, jumps: Tensor, counted: int
) -> tuple[Tensor, Tensor]:
    """The posterior of each link [J, I, B], and the expected count of each jump [2R + 1].

    `emissions` [J, I, B] weighs predicted word j given word i, relative to the null word, and is 0
    in padding. `lengths` [B] counts the given words. `jumps` [2R + 1] weighs the distances from -R
    to R; longer ones count as the longest. Only the first `counted` sentences' jumps are counted.
    """
    height, reach = emissions.shape[1], len(jumps) // 2
    positions = torch.arange(height + 1, device=jumps.device)  # 0 is the start
    distances = (positions[1:, None] - positions).clamp_(-reach, reach) + reach  # [to, from]
    last_distances = (lengths + 1 - positions[:, None]).clamp_(-reach, reach) + reach
    transitions = jumps[distances]

    forward, arriving, scales = _forward(emissions, transitions)
    backward = jumps[last_distances]
    backward /= (backward * forward[-1]).sum(0)
    last_jumps = (backward * forward[-1])[:, :counted]
    onward = _backward(emissions, transitions, scales, backward)

    taken = torch.einsum("jtb,jfb->tf", onward[..., :counted], forward[:-1, :, :counted])
    taken *= transitions
    counts = torch.zeros_like(jumps)
    _add_repeatably(counts, distances.flatten(), taken.flatten())
    _add_repeatably(counts, last_distances[:, :counted].flatten(), last_jumps.flatten())
    return arriving.mul_(onward), counts


def _add_repeatably(totals: Tensor, cells: Tensor, values: Tensor) -> None:
    """Each of these calls rounds differently from run to run on the other kind of device."""
    if totals.is_cuda:
        totals.index_put_((cells,), values, accumulate=True)
    else:
        totals.index_add_(0, cells, values)


def _forward(emissions: Tensor, transitions: Tensor) -> tuple[Tensor, Tensor, dict[int, Tensor]]:
    """The mass at each position [J + 1, I + 1, B], the mass that jumps to each word [J, I, B],
    and what some steps were divided by [B]."""
    steps, height, batch = emissions.shape
    forward = emissions.new_empty((steps + 1, height + 1, batch))
    forward[0] = 0
    forward[:, 0] = 1
    arriving = emissions.new_empty((steps, height, batch))
    states, words = forward.unbind(), forward[:, 1:].unbind()
    scales = {}
    for step, (arrived, emitted) in enumerate(zip(arriving, emissions, strict=True)):
        torch.mm(transitions, states[step], out=arrived)
        torch.addcmul(words[step], arrived, emitted, out=words[step + 1])
        if (step + 1) % _RESCALE_EVERY == 0:
            scales[step] = states[step + 1].sum(0)
            states[step + 1].div_(scales[step])
            forward[step + 2 : step + 2 + _RESCALE_EVERY, 0] = forward[step + 1, 0]
    return forward, arriving, scales


def _backward(
    emissions: Tensor, transitions: Tensor, scales: dict[int, Tensor], backward: Tensor
) -> Tensor:
    """The mass of each link's emission and all that follows [J, I, B]. Uses up `backward`."""
    onward = emissions.new_empty(emissions.shape)
    words, returns = backward[1:], transitions.T
    for step, (leaving, emitted) in reversed(list(enumerate(zip(onward, emissions, strict=True)))):
        if step in scales:
            backward.div_(scales[step])
        torch.mul(words, emitted, out=leaving)
        backward.addmm_(returns, leaving)
    return onward
