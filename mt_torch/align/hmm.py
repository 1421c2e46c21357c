"""Forward-backward for the HMM alignment model (Vogel, Ney and Tillmann 1996), a batch at a time.

Each predicted word comes from one given word, reached by a jump from the previous one, or from
the null word, which keeps the position (Och and Ney 2003). A path starts before the first given
word and ends with a jump past the last. Jump weights are not renormalized by sentence length.
"""

import torch
from torch import Tensor

_RESCALE_EVERY = 3  # A step multiplies the mass by 1 to 1e10, and float32 ends at 1e38.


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
