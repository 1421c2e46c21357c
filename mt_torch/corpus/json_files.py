"""Reads the JSON files that people may edit: weights, and the settings of a model's folder."""

import json
from pathlib import Path
from typing import Any

from mt_torch.corpus.lines import read_lines
from mt_torch.errors import InputError, StrPath
from mt_torch.jobs.storage import FORMAT_VERSION, refuse_newer


def read_json(path: StrPath) -> Any:
    text = "\n".join(read_lines(path))
    try:
        content = json.loads(text, parse_int=_integer, object_pairs_hook=_without_repeats)
        if b"\\u0000" in json.dumps(content, ensure_ascii=False).encode():  # Lone surrogates fail.
            raise ValueError("it holds a null character")
    except json.JSONDecodeError as error:
        raise InputError(f"is not JSON ({error.msg})", path, error.lineno) from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"cannot be read: {error}", path) from None
    return content


def settings_path(folder: StrPath, name: str, remedy: str) -> Path:
    """The file that marks a kind of folder. `remedy` says how to make such a folder."""
    path = Path(folder, name)
    if not path.is_file():
        cause = f"has no {name}" if path.parent.is_dir() else "is not a folder"
        raise InputError(f"{cause if path.parent.exists() else 'does not exist'}; {remedy}", folder)
    return path


def read_settings(path: Path) -> dict[str, Any]:
    """An object with a `format_version` that this release knows."""
    settings = read_json(path)
    version = settings.get("format_version") if isinstance(settings, dict) else None
    if not isinstance(version, int):
        raise InputError(f'is damaged: it needs a "format_version" such as {FORMAT_VERSION}', path)
    refuse_newer(version, path)
    return settings


def _integer(digits: str) -> int:
    if len(digits) > 18:  # It might not fit a tensor.
        raise ValueError(f"{digits} is too large")
    return int(digits)


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    content = {}
    for name, value in pairs:
        if name in content:
            raise ValueError(f'"{name}" is given twice')
        content[name] = value
    return content
