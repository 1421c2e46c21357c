"""Lists as JSON Lines: one object per source sentence, of which only `hypotheses` is required.

{"hypotheses": ["a b", "a c"], "scores": [-1, -2], "features": {"LM": [-3, -4]},
 "alignments": ["0-0 1-1", "0-0"]}
"""

import json
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, pairwise
from typing import Any, NamedTuple

import torch
from torch import Tensor

from mt_torch.corpus.lines import read_blocks
from mt_torch.errors import InputError, StrPath
from mt_torch.kernels.devices import CPU
from mt_torch.nbest import moses_reader
from mt_torch.nbest.features import Layout, column_slices
from mt_torch.nbest.lists import NBest
from mt_torch.tensors.tokens import join_lines

_SIGNIFICANT = "{:.6g}"  # as in Moses' format


class Record(NamedTuple):
    """One line: the object as it was written, and its numbers."""

    content: dict[str, Any]
    line: int
    scores: Tensor | None  # [k, 1] float64
    features: dict[str, Tensor]  # [k, columns] float64

    @property
    def size(self) -> int:
        return len(self.content["hypotheses"])

    @property
    def layout(self) -> Layout:
        return {name: values.shape[1] for name, values in self.features.items()}


def read_records(path: StrPath, block_bytes: int) -> Iterator[tuple[NBest, list[Record]]]:
    """Yield blocks of lists, each with its lines. Blank lines are passed over."""
    first: Record | None = None
    records: list[Record] = []
    for block in read_blocks(path, block_bytes):
        for number, line in enumerate(block.lines(), block.first_line):
            if line.strip():
                records.append(record := _parse(line, path, number))
                if record.size:
                    first = first or record
                    _require_alike(record, first, path)
        if first and records:  # Empty lists wait until the features are known.
            yield _to_nbest(records, first.layout, path), records
            records = []
    if records:
        yield _to_nbest(records, {}, path), records


def add_features(nbest: NBest, records: list[Record], features: Tensor, layout: Layout) -> bytes:
    """The lines with more features [H, F] under `features`, and all else kept."""
    if repeated := [name for name in layout if name in nbest.layout]:
        raise InputError(f"the lists already have a feature called {repeated[0]}")
    rounded = map(float, map(_SIGNIFICANT.format, features.flatten().tolist()))
    values = torch.tensor(list(rounded), dtype=torch.float64, device=CPU).view(features.shape)
    columns = {
        name: values[:, span].squeeze(1).tolist() for name, span in column_slices(layout).items()
    }
    lines = []
    for record, (start, stop) in zip(records, pairwise(nbest.offsets.tolist()), strict=True):
        added = {name: rows[start:stop] for name, rows in columns.items()}
        content = record.content | {"features": (record.content.get("features") or {}) | added}
        lines.append(json.dumps(content, ensure_ascii=False))
    return join_lines(lines)


def _parse(line: str, path: StrPath, number: int) -> Record:
    try:
        content = json.loads(line)
        content = {"hypotheses": content} if isinstance(content, list) else content
        if not isinstance(content, dict) or not _is_text(content.get("hypotheses")):
            raise InputError('needs an object such as {"hypotheses": ["one", "another"]}')
        if "\\ud" in line or "\\uD" in line:
            json.dumps(content, ensure_ascii=False).encode()
        size = len(content["hypotheses"])
        links, features = content.get("alignments"), content.get("features") or {}
        if links is not None and not (_is_text(links) and len(links) == size):
            raise InputError('needs "alignments" to hold a string such as "0-0 1-1" per hypothesis')
        if not isinstance(features, dict):
            raise InputError('needs "features" to be an object of named lists')
        scores = content.get("scores")
        scores = None if scores is None else _numbers("scores", scores, size)
        if scores is not None and scores.shape[1] != 1:
            raise InputError('needs "scores" to hold one total per hypothesis')
        columns = {name: _numbers(name, values, size) for name, values in features.items()}
    except json.JSONDecodeError as error:
        raise InputError(f"is not one JSON value ({error.msg})", path, number) from None
    except (ValueError, RecursionError) as error:
        raise InputError(str(error), path, number) from None
    return Record(content, number, scores, columns)


def _is_text(value: object) -> bool:
    return isinstance(value, list) and all(isinstance(entry, str) for entry in value)


def _numbers(name: str, values: Any, size: int) -> Tensor:
    cause = f'needs "{name}" to hold finite numbers for each of its {size} hypotheses'
    try:
        numbers = torch.tensor(values, dtype=torch.float64, device=CPU)
    except (TypeError, ValueError, OverflowError, RuntimeError):
        raise InputError(cause) from None
    if numbers.dim() not in (1, 2) or len(numbers) != size or not numbers.float().isfinite().all():
        raise InputError(cause)
    return numbers[:, None] if numbers.dim() == 1 else numbers


def _require_alike(record: Record, first: Record, path: StrPath) -> None:
    if record.layout != first.layout:
        raise InputError(moses_reader.features_mismatch(first.layout), path, record.line)
    if (record.scores is None) != (first.scores is None):
        cause = f'differs from line {first.line}: give "scores" on every line or on none'
        raise InputError(cause, path, record.line)


def _to_nbest(records: list[Record], layout: Layout, path: StrPath) -> NBest:
    nbest = NBest.from_lists([record.content["hypotheses"] for record in records])
    filled = [record for record in records if record.size]
    for name, count in layout.items():
        nothing = nbest.scores.new_empty((0, count))
        nbest = nbest.with_feature(name, torch.cat([nothing, *(r.features[name] for r in filled)]))
    if scores := [record.scores for record in filled if record.scores is not None]:
        nbest = replace(nbest, scores=torch.cat(scores).squeeze(1))
    if any(record.content.get("alignments") for record in filled):
        cells = chain.from_iterable(r.content.get("alignments") or [""] * r.size for r in filled)
        numbers = [record.line for record in filled for _ in range(record.size)]
        column = moses_reader.Column(join_lines(cells), path, numbers)
        nbest = replace(nbest, alignment=moses_reader.parse_alignment(column))
    return nbest
