"""Arc scores between a file's probabilities or logs and the natural logs of `Lattices`."""

from collections.abc import Callable
from dataclasses import replace

import torch
from torch import Tensor

from mt_torch.errors import InputError
from mt_torch.lattice.batch import Lattices
from mt_torch.lattice.paths import find_best_paths

EPSILON_MARK = "*EPS*"
LOG_OF_ZERO = -100.0  # Moses' floor
MAX_LOG_SCORE = 1e30  # so that sums stay finite
_LOG_REMEDY = "if the scores are natural logs, give --log-scores (log_scores=True in Python)"

Complaint = Callable[[int, str], InputError]  # from a node and a cause


def convert_scores(lattices: Lattices, log_scores: bool, complain: Complaint) -> Lattices:
    """Check the float64 scores that a file gave, and make float32 logs of them."""
    values = lattices.scores

    def require(holds: Tensor, cause: str) -> None:
        if not holds.all():
            raise complain(int(lattices.starts()[~holds][0]), cause)

    require(values.abs() <= MAX_LOG_SCORE, "a score is not a finite number")
    if log_scores:
        return replace(lattices, scores=values.float())
    require(values >= 0, f"a probability is negative; {_LOG_REMEDY}")
    if (values == 0).any():
        firsts = lattices.node_offsets[:-1]
        zeros = -find_best_paths(lattices, -(values == 0).double()).outlooks[firsts]
        if zeros.any():
            cause = f"every path from here has probability 0; {_LOG_REMEDY}"
            raise complain(int(firsts[zeros > 0][0]), cause)
    return replace(lattices, scores=values.log().clamp_(min=LOG_OF_ZERO).float())


def written_scores(lattices: Lattices, log_scores: bool) -> list[float]:
    """Each arc's number in a file."""
    if log_scores:
        return (lattices.scores + 0.0).tolist()  # Adding 0 turns -0 into 0.
    if (lattices.scores.abs() > -LOG_OF_ZERO).any():
        raise InputError("a score is too far from 0 to be written as a probability; write logs")
    return torch.exp(lattices.scores.double()).tolist()
