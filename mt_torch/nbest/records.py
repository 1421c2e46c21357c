"""Lists as one record per source: JSON Lines, Parquet, and what neural toolkits print.

Of a record's keys only `hypotheses` is required:

{"hypotheses": ["a b", "a c"], "scores": [-1, -2], "features": {"LM": [-3, -4]},
 "alignments": ["0-0 1-1", "0-0"]}
"""

import json
import logging
import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import chain, pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import torch
from torch import Tensor

from mt_torch.errors import InputError, StrPath
from mt_torch.kernels.devices import CPU
from mt_torch.nbest.features import Layout, column_slices
from mt_torch.nbest.fields import ListFields
from mt_torch.nbest.moses_reader import (
    MAX_SKIPPED_SENTENCES,
    NUMBER,
    SKIPPED,
    Column,
    features_mismatch,
    parse_alignment,
)
from mt_torch.nbest.settings import LIST_SIZE, ListFormat
from mt_torch.tensors.tokens import join_lines

if TYPE_CHECKING:
    import pyarrow

logger = logging.getLogger(__name__)

Content = dict[str, Any]
Lines = Iterable[tuple[int, str]]  # each with its number

KEYS = ("hypotheses", "scores", "features", "alignments")

_SCORE = rf"(?P<score>{NUMBER.pattern}|-?inf|-?nan)"
_SCORE_FIRST = re.compile(rf"{_SCORE} \|\|\|(?: |$)(?P<text>.*)")
_SCORE_LAST = re.compile(rf"(?P<text>.*)\t{_SCORE}")
_COST_FIRST = re.compile(rf"{_SCORE}\t(?P<text>.*)")
_FAIRSEQ = re.compile(rf"(?P<kind>[HD])-(?P<id>\d{{1,17}})\t{_SCORE}(?:\t(?P<text>.*))?")
_LINKS = re.compile(r"(?:\d+-\d+ ?)*")
_LOOKS = {
    "moses": re.compile(r"\s*\d+\s*\|\|\|.*"),
    "ctranslate2": re.compile(rf"{_SCORE} \|\|\|(?!.*\|\|\|).*"),
    "opennmt": _SCORE_LAST,
    "sockeye": re.compile(rf'{_COST_FIRST.pattern}|(?!.*"hypotheses")\{{.*"translations?":.*'),
    "jsonl": re.compile(r'\s*(\{\s*".*\}|\[\s*(["\[{].*)?\])\s*'),
}


class Record(NamedTuple):
    """One source's list: the object as it was written, and its parts."""

    content: Content
    line: int
    hypotheses: list[str]
    scores: Tensor | None  # [k, 1] float64
    features: dict[str, Tensor]  # [k, columns] float64

    @property
    def layout(self) -> Layout:
        return {name: values.shape[1] for name, values in self.features.items()}


def likely_format(lines: list[str]) -> str | None:
    """The format that a file's first lines look like, to name in a message."""
    if any(map(_FAIRSEQ.fullmatch, lines)):  # Its log comes first.
        return "fairseq"
    filled = [line for line in lines if line.strip()]
    fitting = (name for name, look in _LOOKS.items() if all(map(look.fullmatch, filled)))
    return next(fitting, None) if filled else None


def parse_lines(
    lines: Lines, format: ListFormat, path: StrPath, sentences: int | None
) -> Iterator[tuple[int, Any]]:
    """Yield each source's record, unchecked, with the number of its line."""
    if format.size is not None:
        return _group_lines(lines, format.size, format.name != "lines", path)
    if format.name == "fairseq":
        return _fairseq_records(lines, format.subwords not in (None, "none"), path, sentences)
    return ((n, _parse_line(line, format.name, path, n)) for n, line in lines if line.strip())


def read_parquet(path: StrPath) -> Iterator[tuple[int, Any]]:
    from pyarrow import ArrowException, parquet  # `translate` starts without it.

    try:
        with Path(path).open("rb") as stream, parquet.ParquetFile(stream) as file:
            rows = chain.from_iterable(batch.to_pylist() for batch in file.iter_batches(256))
            yield from enumerate(rows, 1)
    except ArrowException as error:
        raise InputError(f"cannot be read as Parquet ({error})", path) from None


def checked_records(contents: Iterable[tuple[int, Any]], path: StrPath) -> Iterator[Record]:
    """All lists that are not empty have the same features, and all or none have totals."""
    first: Record | None = None
    for line, content in contents:
        try:
            record = _checked(content, line)
        except InputError as error:
            raise InputError(str(error), path, line) from None
        if record.hypotheses:
            first = first or record
            if record.layout != first.layout:
                raise InputError(features_mismatch(first.layout), path, line)
            if (record.scores is None) != (first.scores is None):
                cause = f"differs from line {first.line}: give scores on every line or on none"
                raise InputError(cause, path, line)
        yield record


def fields_of(records: list[Record], layout: Layout, path: StrPath) -> ListFields:
    lists = ListFields.from_strings([record.hypotheses for record in records])
    filled = [record for record in records if record.hypotheses]
    rows = [lists.scores.new_empty((0, sum(layout.values())))]
    if layout:
        rows += [torch.cat([record.features[name] for name in layout], 1) for record in filled]
        lists = replace(lists, features=torch.cat(rows).float(), layout=layout)
    if scores := [record.scores for record in filled if record.scores is not None]:
        lists = replace(lists, scores=torch.cat(scores).squeeze(1))
    if any(record.content.get("alignments") for record in filled):
        cells = (r.content.get("alignments") or [""] * len(r.hypotheses) for r in filled)
        numbers = [record.line for record in filled for _ in record.hypotheses]
        column = Column(join_lines(chain.from_iterable(cells)), path, numbers)
        lists = replace(lists, alignment=parse_alignment(column))
    return lists


def contents_of(lists: ListFields) -> list[Content]:
    """One record per sentence."""
    columns: dict[str, list[Any]] = {"hypotheses": lists.strings(), "scores": lists.scores.tolist()}
    if lists.alignment is not None:
        links = lists.alignment.tolist()
        columns["alignments"] = [" ".join(f"{i}-{j}" for i, j in row) for row in links]
    contents = [
        {name: column[start:stop] for name, column in columns.items()}
        for start, stop in pairwise(lists.offsets.tolist())
    ]
    return with_features(contents, lists.offsets, lists.features, lists.layout)


def with_features(
    contents: list[Content], offsets: Tensor, features: Tensor, layout: Layout
) -> list[Content]:
    """The records with more features [H, F] under `features`, and all else kept."""
    if not layout:
        return contents
    # The shortest decimals that are the same float32s.
    values = torch.from_numpy(features.float().cpu().numpy().astype(str).astype(float))
    columns = {n: values[:, span].squeeze(1).tolist() for n, span in column_slices(layout).items()}
    added = ({n: rows[a:b] for n, rows in columns.items()} for a, b in pairwise(offsets.tolist()))
    return [
        content | {"features": (content.get("features") or {}) | new}
        for content, new in zip(contents, added, strict=True)
    ]


def json_lines(contents: Iterable[Content]) -> bytes:
    return join_lines(json.dumps(each, ensure_ascii=False, default=str) for each in contents)


def arrow_table(contents: list[Content]) -> "pyarrow.Table":
    import pyarrow

    types = {"hypotheses": pyarrow.string(), "scores": pyarrow.float64()}
    names = dict.fromkeys(chain(["hypotheses"], *contents))
    columns = {
        name: pyarrow.array(
            [content.get(name) for content in contents],
            pyarrow.list_(types[name]) if name in types else None,
        )
        for name in names
    }
    return pyarrow.table(columns)


def plain(value: Any) -> Any:
    """Python's own lists in place of tensors, arrays, columns and generators."""
    for method in ("to_pylist", "tolist"):
        if hasattr(type(value), method):
            return getattr(value, method)()
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str) else value


def nested(value: Any) -> Any:
    """`plain` at every depth, since pandas keeps arrays within arrays."""
    if isinstance(value, Mapping):
        return {name: nested(each) for name, each in value.items()}
    return list(map(nested, rows)) if isinstance(rows := plain(value), list) else rows


def _checked(content: Any, line: int) -> Record:
    if isinstance(content, list):
        content = {"hypotheses": content}
        if content["hypotheses"] and all(isinstance(h, dict) for h in content["hypotheses"]):
            entries = content["hypotheses"]  # as CTranslate2's results once were
            content = {"hypotheses": [entry.get("tokens") for entry in entries]}
            content["scores"] = [entry["score"] for entry in entries if "score" in entry]
    given = content.get("hypotheses") if isinstance(content, dict) else None
    hypotheses: list[Any] = list(map(as_string, given)) if isinstance(given, list) else [None]
    if None in hypotheses:
        raise InputError('needs an object such as {"hypotheses": ["one", "another"]}')
    size, links, features = (
        len(hypotheses),
        content.get("alignments"),
        content.get("features") or {},
    )
    if links is not None and not (_is_text(links) and len(links) == size):
        raise InputError('needs "alignments" to hold a string such as "0-0 1-1" per hypothesis')
    if not isinstance(features, Mapping):
        raise InputError('needs "features" to be an object of named lists')
    scores = content.get("scores")
    scores = None if scores in (None, []) else _numbers("scores", scores, size)
    if scores is not None and scores.shape[1] != 1:
        raise InputError('needs "scores" to hold one total per hypothesis')
    columns = {name: _numbers(name, values, size) for name, values in features.items()}
    return Record(content | {"hypotheses": hypotheses}, line, hypotheses, scores, columns)


def as_string(hypothesis: Any) -> str | None:
    """A hypothesis is a string, or an array of tokens."""
    if isinstance(hypothesis, str):
        return hypothesis
    return " ".join(hypothesis) if _is_text(hypothesis) else None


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


def _parse_line(line: str, format: str, path: StrPath, number: int) -> Any:
    if format == "sockeye" and (match := _COST_FIRST.fullmatch(line)):
        return _from_sockeye({"translation": match["text"], "score": float(match["score"])})
    try:
        content = json.loads(line)
        if "\\ud" in line or "\\uD" in line:
            json.dumps(content, ensure_ascii=False).encode()
    except json.JSONDecodeError as error:
        remedy = f"; as text, this format needs {LIST_SIZE}" if format == "ctranslate2" else ""
        raise InputError(f"is not one JSON value ({error.msg}){remedy}", path, number) from None
    except (ValueError, RecursionError) as error:
        raise InputError(str(error), path, number) from None
    try:
        return _from_sockeye(content) if format == "sockeye" else content
    except (KeyError, TypeError, IndexError):
        cause = 'needs "translations" and "scores", as Sockeye writes with --nbest-size'
        raise InputError(cause, path, number) from None


def _from_sockeye(output: Content) -> Content:
    """Its scores are costs, followed by those of any target factors. An empty input has none."""
    if "translations" not in output:
        output = {"translations": [output["translation"]], "scores": [output["score"]]}
    costs = [cost[0] if isinstance(cost, list) else cost for cost in output["scores"]]
    scores = [0.0 if cost == -math.inf else -cost for cost in costs]
    return {"hypotheses": output["translations"], "scores": scores}


def _group_lines(
    lines: Lines, size: int, has_fields: bool, path: StrPath
) -> Iterator[tuple[int, Content]]:
    """With `has_fields`, a line may have a score at either end, and links after its text."""
    group, number = list[str](), 0
    for number, line in lines:
        group.append(line)
        if len(group) == size:
            yield number - size + 1, _split_fields(group) if has_fields else {"hypotheses": group}
            group = []
    if group:
        raise InputError(
            f"has {number:,} lines, which is no multiple of the list size {size}", path
        )


def _split_fields(lines: list[str]) -> Content:
    matches = [_SCORE_FIRST.fullmatch(line) or _SCORE_LAST.fullmatch(line) for line in lines]
    texts = [match["text"] if match else line for match, line in zip(matches, lines, strict=True)]
    content = {"hypotheses": texts, "scores": [float(m["score"]) for m in matches if m]}
    words, bars, links = zip(*(text.rpartition(" ||| ") for text in texts), strict=True)
    if all(bars) and all(map(_LINKS.fullmatch, links)):
        content |= {"hypotheses": list(words), "alignments": list(links)}
    return content


def _fairseq_records(
    lines: Lines, wants_pieces: bool, path: StrPath, sentences: int | None
) -> Iterator[tuple[int, Content]]:
    """`H-` lines hold the model's tokens and `D-` lines the final text, both with log2 scores.

    Sentences come in the order of their batches, so the whole file is held.
    """
    kinds: dict[str, dict[int, list[tuple[int, str, float]]]] = {k: defaultdict(list) for k in "HD"}
    limit = sentences
    for number, line in lines:
        if match := _FAIRSEQ.fullmatch(line):
            limit = number + MAX_SKIPPED_SENTENCES if sentences is None else sentences
            if (sentence := int(match["id"])) >= limit:
                cause = f"has sentence id {sentence}, but there are at most {limit:,} sentences"
                raise InputError(cause, path, number)
            score = float(match["score"]) * math.log(2)
            kinds[match["kind"]][sentence].append((number, match["text"] or "", score))
        elif re.match(r"[HD]-\d+\t", line):
            raise InputError("needs a score and a tab before its hypothesis", path, number)
    found = (kinds["H"] or kinds["D"]) if wants_pieces else (kinds["D"] or kinds["H"])
    if not found:
        raise InputError("has no H- or D- lines, as fairseq-generate prints them", path)
    count = sentences or max(found) + 1
    if skipped := [sentence for sentence in range(count) if sentence not in found]:
        logger.warning(SKIPPED, path, len(skipped), count, skipped[0])
    for sentence in range(count):
        rows = found.pop(sentence, [])
        content = {"hypotheses": [row[1] for row in rows], "scores": [row[2] for row in rows]}
        yield rows[0][0] if rows else 0, content
