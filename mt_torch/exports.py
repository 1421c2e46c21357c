"""Imports a package's public names on first use, so that `--help` answers without torch.

A package lists them once, as imports under `if TYPE_CHECKING:`, where type checkers see them too.
"""

import ast
import sys
from collections.abc import Callable
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any


@cache
def exported(package: str) -> dict[str, str]:
    """Each public name of a package, and the module that defines it."""
    source = Path(sys.modules[package].__path__[0], "__init__.py").read_bytes()
    return {
        alias.name: node.module
        for node in ast.walk(ast.parse(source))
        if isinstance(node, ast.ImportFrom) and node.module
        for alias in node.names
        if alias.asname == alias.name
    }


def lazy_exports(package: str) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """The package's `__getattr__` and `__dir__`."""

    def find(name: str) -> Any:
        if name == "__all__":
            return sorted(exported(package))
        if name not in exported(package):
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return getattr(import_module(exported(package)[name]), name)

    return find, lambda: sorted(exported(package))
