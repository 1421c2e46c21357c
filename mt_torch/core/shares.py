"""The weights of a mixture."""

import math
from collections.abc import Sequence

from mt_torch.core.errors import InputError


def normalized_weights(weights: Sequence[float], count: int, what: str) -> list[float]:
    """Check that there is a weight for each of `count` parts, and scale them to sum to 1."""
    if len(weights) != count:
        raise InputError(f"there are {len(weights)} weights for {count} {what}; give one for each")
    if not all(0 <= weight < math.inf for weight in weights) or not any(weights):
        raise InputError("a mixture's weights must be numbers from 0 up, and not all 0")
    return [weight / sum(weights) for weight in weights]


def parse_weights(text: str | None, count: int, what: str) -> list[float]:
    """`normalized_weights` of numbers between commas. None gives equal ones."""
    try:
        weights = [1.0] * count if text is None else list(map(float, text.split(",")))
    except ValueError:
        raise InputError(f"weights are numbers such as 0.7,0.3, not '{text}'") from None
    return normalized_weights(weights, count, what)
