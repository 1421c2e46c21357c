"""Forward-backward for the HMM alignment model (Vogel, Ney and Tillmann 1996), a batch at a time.

Each predicted word comes from one given word, reached by a jump from the previous one, or from
the null word, which keeps the position (Och and Ney 2003). A path starts before the first given
word and ends with a jump past the last. Jump weights are not renormalized by sentence length.
"""

import torch
from torch import Tensor


def hmm_posteriors(
    emissions: Tensor, null: Tensor, lengths: Tensor, jumps: Tensor
) -> tuple[Tensor, Tensor]:
    """The posterior of each link [J, I, B], and the expected count of each jump [2R + 1].

    `emissions` [J, I, B] weighs predicted word j given word i, and is 0 in padding. `null` [J, B]
    weighs it given the null word, and is 1 in padding. `lengths` [B] counts the given words.
    `jumps` [2R + 1] weighs the distances from -R to R; longer ones count as the longest.
    """
    steps, height, batch = emissions.shape
    reach = len(jumps) // 2
    positions = torch.arange(height + 1, device=jumps.device)  # 0 is the start
    distances = (positions[1:, None] - positions).clamp_(-reach, reach) + reach  # [to, from]
    last_distances = (lengths + 1 - positions[:, None]).clamp_(-reach, reach) + reach
    transitions = jumps[distances]

    forward = emissions.new_empty((steps + 1, height + 1, batch))
    arriving = emissions.new_empty((steps, height, batch))
    scales = emissions.new_empty((steps, batch))
    forward[0] = (positions == 0)[:, None]
    states, words = forward.unbind(), forward[:, 1:].unbind()
    emitted, nulls, scale = emissions.unbind(), null.unbind(), scales.unbind()
    for step, arrived in enumerate(arriving):
        torch.mm(transitions, states[step], out=arrived)
        torch.mul(states[step], nulls[step], out=states[step + 1])
        words[step + 1].addcmul_(arrived, emitted[step])
        states[step + 1].div_(torch.sum(states[step + 1], 0, out=scale[step]))

    backward = jumps[last_distances]
    backward /= (backward * states[-1]).sum(0)
    last_jumps = backward * states[-1]
    onward = torch.empty_like(arriving)
    backward_words, returns = backward[1:], transitions.T
    for step, leaving in reversed(list(enumerate(onward))):
        backward.div_(scale[step])
        torch.mul(backward_words, emitted[step], out=leaving)
        backward.mul_(nulls[step]).addmm_(returns, leaving)

    taken = torch.bmm(onward, forward[:-1].transpose(1, 2)).sum(0) * transitions
    counts = torch.zeros_like(jumps).index_add_(0, distances.flatten(), taken.flatten())
    counts.index_add_(0, last_distances.flatten(), last_jumps.flatten())
    return arriving.mul_(onward), counts
