"""The bounds that all numeric options and settings share, beside any of their own."""

from mt_torch.core.errors import InputError

MAX_SIZE = 10**9  # It fits the kernels' 32-bit integers.
MAX_THREADS = 1024
MAX_PROCESSES = 64  # that one command starts


def require_usable_number(name: str, value: object) -> None:
    """Refuses NaN and the infinities too. A seed may be larger, and other types pass."""
    if isinstance(value, int | float) and not (abs(value) <= MAX_SIZE or name.endswith("seed")):
        raise InputError(f"{name} must be a number of size {MAX_SIZE:,} at most, not {value}")
