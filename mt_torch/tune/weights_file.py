"""Weights as JSON that is easy to read and to edit: one line per feature."""

import json
import re
from collections.abc import Mapping
from typing import Any

from mt_torch.core.errors import InputError, StrPath
from mt_torch.corpus.lines import read_lines, write_lines
from mt_torch.nbest.features import Weights, weight_vector

_NUMBERS = re.compile(r"\[\n[-+.,\de\s]*\]")


def write_weights(path: StrPath, content: Mapping[str, Any]) -> None:
    """Named weights, or an object that holds several such sets."""
    text = json.dumps(content, indent=2, ensure_ascii=False)
    write_lines(path, [_NUMBERS.sub(lambda match: json.dumps(json.loads(match[0])), text)])


def read_weights(path: StrPath) -> Weights:
    content = read_object(path)
    try:
        return checked_weights(content)
    except InputError as error:
        raise InputError(str(error), path) from None


def read_object(path: StrPath) -> dict[str, Any]:
    try:
        content = json.loads("\n".join(read_lines(path)))
    except json.JSONDecodeError as error:
        raise InputError(f"is not JSON ({error.msg})", path, error.lineno) from None
    except RecursionError:
        content = None
    if not isinstance(content, dict):
        raise InputError('needs an object of named weights, such as {"LM0": [0.1]}', path)
    return content


def checked_weights(content: Mapping[str, Any]) -> Weights:
    """A single weight may go without its brackets."""
    weights = {name: row if isinstance(row, list) else [row] for name, row in content.items()}
    try:
        weight_vector(weights, {name: len(row) for name, row in weights.items()})
    except OverflowError:
        raise InputError("a weight is too large") from None
    return weights
