"""Named feature columns, and weights that are matched to them by name."""

import re
from collections.abc import Mapping, Sequence

import torch
from torch import Tensor

from mt_torch.errors import InputError
from mt_torch.kernels.devices import CPU, Device

Layout = dict[str, int]  # each feature's number of columns, in column order
Weights = dict[str, list[float]]

UNKNOWN_WORD_PENALTY = "UnknownWordPenalty0"
MAX_WEIGHT = 1e30  # A search needs its sums to stay finite.


def require_feature_name(name: str) -> None:
    """Refuse what Moses' format could not hold."""
    if not (isinstance(name, str) and re.fullmatch(r"[^\s=|]+", name)):
        raise InputError(f"a feature needs a name without spaces, = or |, not {name!r}")


def column_slices(layout: Layout) -> dict[str, slice]:
    """The columns of each feature."""
    slices, start = {}, 0
    for name, count in layout.items():
        slices[name] = slice(start, start + count)
        start += count
    return slices


def weight_vector(
    weights: Mapping[str, Sequence[float]], layout: Layout, device: Device = CPU
) -> Tensor:
    """The weights in column order: float64 [F]."""
    if unknown := [name for name in weights if name not in layout]:
        raise InputError(
            f"there are weights for {', '.join(unknown)}, but the features are {', '.join(layout)}"
        )
    if missing := [name for name in layout if name not in weights]:
        raise InputError(f"there are no weights for {', '.join(missing)}")
    values = [value for name in layout for value in _checked(name, weights[name], layout[name])]
    return torch.tensor(values, dtype=torch.float64, device=device)


def named_weights(vector: Tensor, layout: Layout) -> Weights:
    """The inverse of `weight_vector`."""
    values = vector.tolist()
    return {name: values[columns] for name, columns in column_slices(layout).items()}


def _checked(name: str, values: Sequence[float], count: int) -> Sequence[float]:
    try:
        is_finite = all(abs(value) <= MAX_WEIGHT for value in values)
    except TypeError:
        is_finite = False
    if not is_finite:
        cause = f"must be a list of finite numbers within ±{MAX_WEIGHT:g}, not {values!r}"
        raise InputError(f"the weights of {name} {cause}")
    if len(values) != count:
        raise InputError(f"{name} has {count} scores but {len(values)} weights; give one for each")
    return values
