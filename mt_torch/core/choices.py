"""Checks a setting against the values that it may take."""

from collections.abc import Iterable
from typing import Any, get_args

from mt_torch.core.errors import InputError


def require_choice(name: str, value: object, choices: Iterable[str] | Any) -> None:
    """`choices` lists the values, or is a `Literal` of them."""
    known = get_args(choices) or tuple(choices)
    if value not in known:
        raise InputError(f"unknown {name} '{value}'; use {', '.join(known)}")
