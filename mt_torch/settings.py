"""The checks that all settings share."""

import math
from collections.abc import Iterable, Sequence
from typing import Any, get_args

from mt_torch.errors import InputError

MAX_SIZE = 10**9  # It fits the kernels' 32-bit integers.
MAX_THREADS = 1024
MAX_PROCESSES = 64  # that one command starts


def require_usable_number(name: str, value: object) -> None:
    """Refuses NaN and the infinities too. A seed may be larger, and other types pass."""
    if isinstance(value, int | float) and not (abs(value) <= MAX_SIZE or name.endswith("seed")):
        raise InputError(f"{name} must be a number of size {MAX_SIZE:,} at most, not {value}")


def require_choice(name: str, value: object, choices: Iterable[str] | Any) -> None:
    """`choices` lists the values, or is a `Literal` of them."""
    known = get_args(choices) or tuple(choices)
    if value not in known:
        raise InputError(f"unknown {name} '{value}'; use {', '.join(known)}")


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
