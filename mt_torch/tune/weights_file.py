"""Weights as JSON that is easy to read and to edit: one line per feature."""

import json
import re
from collections.abc import Mapping
from typing import Any

from mt_torch.corpus.json_files import read_json
from mt_torch.corpus.lines import write_lines
from mt_torch.errors import InputError, StrPath
from mt_torch.nbest.features import Weights, weight_vector

_NUMBERS = re.compile(r"\[\n[-+.,\de\s]*\]")


def write_weights(path: StrPath, content: Mapping[str, Any]) -> None:
    """Named weights, or an object that holds several such sets."""
    text = json.dumps(content, indent=2, ensure_ascii=False)
    write_lines(path, [_NUMBERS.sub(lambda match: json.dumps(json.loads(match[0])), text)])


def read_weights(path: StrPath) -> Weights:
    content = read_json(path)
    if not isinstance(content, dict) or any(isinstance(row, dict) for row in content.values()):
        cause = 'needs just named weights, such as {"LM0": [0.1]}, as `rescore tune` writes them'
        raise InputError(f"{cause}; a file from `combine tune` is for `combine run`", path)
    try:
        return checked_weights(content)
    except InputError as error:
        raise InputError(str(error), path) from None


def checked_weights(content: Mapping[str, Any]) -> Weights:
    """A single weight may go without its brackets."""
    weights = {name: row if isinstance(row, list) else [row] for name, row in content.items()}
    weight_vector(weights, {name: len(row) for name, row in weights.items()})
    return weights
