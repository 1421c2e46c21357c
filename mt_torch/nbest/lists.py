"""N-best lists for a batch of sentences: the one type under tuning, rescoring and combination."""

import logging
import operator
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, SupportsIndex, overload

import torch
from torch import Tensor

from mt_torch.corpus.lines import BLOCK_BYTES
from mt_torch.errors import InputError, StrPath
from mt_torch.kernels.devices import Device
from mt_torch.nbest import records
from mt_torch.nbest.features import column_slices, require_feature_name
from mt_torch.nbest.fields import ListFields, check_subwords
from mt_torch.nbest.formats import read_list_blocks, write_lists
from mt_torch.nbest.settings import MOSES, FormatName, ListFormat, OutputFormat, Subwords, Totals
from mt_torch.tensors.ragged import Ragged, expand_ranges, offsets_of
from mt_torch.tensors.sorting import best_first
from mt_torch.tensors.text import Text

if TYPE_CHECKING:
    import pyarrow

logger = logging.getLogger(__name__)

_RISING = 'The scores rise down every list, as costs do; say totals="costs" or totals="scores".'

Numbers = Any  # a tensor, an array or a list, with a row for each hypothesis or for each list


class NBest(ListFields):
    """H hypotheses for S sentences, with their totals and features. A list may be empty.

    Hypotheses keep the order in which they were given, so that your own values line up with them.
    Whatever chooses among them goes by their totals, and among equal totals by that order.
    """

    @staticmethod
    def read(
        path: StrPath,
        sentences: int | None = None,
        *,
        format: FormatName = "moses",
        size: int | None = None,
        subwords: Subwords | None = "none",
        totals: Totals | None = None,
    ) -> "NBest":
        """Read a whole file. `sentences`, if known, is how many lists it should hold.

        `size` is the number of lines per source, `subwords` a scheme whose pieces to join, and
        `totals="costs"` says that lower totals are better.
        """
        described = ListFormat(format, size, subwords, totals)
        return NBest.concatenate(list(NBest.stream(path, described, sentences)))

    @staticmethod
    def stream(
        path: StrPath,
        format: ListFormat = MOSES,
        sentences: int | None = None,
        block_bytes: int = BLOCK_BYTES,
    ) -> Iterator["NBest"]:
        """Read a file in blocks of whole sentences."""
        blocks = read_list_blocks(path, format, sentences, block_bytes)
        return (NBest(**vars(block.lists)) for block in blocks)

    @staticmethod
    def from_lists(
        hypotheses: Iterable[Any],
        scores: Numbers = None,
        features: Mapping[str, Numbers] | None = None,
        subwords: Subwords = "none",
        totals: Totals | None = None,
    ) -> "NBest":
        """From each sentence's strings or arrays of tokens, or from CTranslate2's results.

        Of the `scores` the highest is best, or with `totals="costs"` the lowest.
        """
        rows = [] if isinstance(hypotheses, str) else records.plain(hypotheses)
        if rows and hasattr(rows[0], "hypotheses"):
            scores = [row.scores for row in rows] if scores is None and rows[0].scores else scores
            rows = [row.hypotheses for row in rows]
        if isinstance(hypotheses, str) or any(isinstance(row, str) for row in rows):
            raise TypeError("expected a list of hypotheses for each sentence, not one string")
        nbest = NBest.from_strings([_strings(row, number) for number, row in enumerate(rows)])
        if scores is not None:
            nbest = replace(nbest, scores=nbest._totals(scores))
            steps = nbest.steps()
            if ListFormat(totals=totals).totals == "costs":
                nbest = replace(nbest, scores=0 - nbest.scores)
            elif totals is None and steps.any() and steps.min() >= 0 and nbest.scores.min() >= 0:
                logger.warning(_RISING)
        for name, values in (features or {}).items():
            nbest = nbest.with_feature(name, values)
        check_subwords(nbest.hypotheses, subwords)
        return nbest.join_subwords(subwords)

    @staticmethod
    def of(lists: "NBest | Iterable[Any]") -> "NBest":
        return lists if isinstance(lists, NBest) else NBest.from_lists(lists)

    @staticmethod
    def from_generate(output: Any, tokenizer: Any, size: int, prompt_length: int = 0) -> "NBest":
        """From a Hugging Face model's `generate`, called with `num_return_sequences=size`.

        Beam search gives totals with `return_dict_in_generate=True, output_scores=True`. A causal
        LM repeats its padded prompts, whose `prompt_length` is `input_ids.shape[1]`.
        """
        sequences = getattr(output, "sequences", output)[:, prompt_length:]
        if size < 1 or len(sequences) % size:
            raise InputError(f"{len(sequences)} sequences do not make lists of {size}")
        lines = tokenizer.batch_decode(sequences, skip_special_tokens=True)
        lists = [lines[first : first + size] for first in range(0, len(lines), size)]
        return NBest.from_lists(lists, getattr(output, "sequences_scores", None))

    @staticmethod
    def from_arrow(table: Any) -> "NBest":
        """From the columns of `to_arrow`, in any table, or in a batch of `Dataset.map`."""
        names = getattr(table, "column_names", table)
        if "hypotheses" not in names:
            raise InputError(f"the table has no column 'hypotheses', only {list(names)}")
        used = [name for name in names if name in records.KEYS]
        rows = zip(*(records.plain(table[name]) for name in used), strict=True)
        contents = enumerate(
            (dict(zip(used, map(records.nested, row), strict=True)) for row in rows), 1
        )
        checked = list(records.checked_records(contents, "the table"))
        layout = next((record.layout for record in checked if record.hypotheses), {})
        return NBest(**vars(records.fields_of(checked, layout, "the table")))

    @staticmethod
    def concatenate(parts: Sequence["NBest"]) -> "NBest":
        """The sentences of all parts, in order."""
        if len(parts) <= 1:
            return parts[0] if parts else NBest.from_lists([])
        layout = parts[0].layout
        for part in parts:
            if list(part.layout.items()) != list(layout.items()):
                raise InputError(f"cannot join lists with the features {layout} and {part.layout}")
        paths = [part.source_paths for part in parts if part.source_paths is not None]
        return NBest(
            Text.concatenate([part.hypotheses for part in parts]),
            offsets_of(torch.cat([part.sizes for part in parts])),
            torch.cat([part.features for part in parts]),
            layout,
            torch.cat([part.scores for part in parts]),
            _concatenate_rows(parts, lambda part: part.segmentation),
            _concatenate_rows(parts, lambda part: part.alignment),
            _concatenate_rows(parts, lambda part: part.bracketing),
            Text.concatenate(paths) if len(paths) == len(parts) else None,
            _concatenate_rows(parts, lambda part: part.verbatim),
        )

    def write(self, path: StrPath, format: OutputFormat | None = None) -> None:
        """Write Moses' format, unless the name ends in `.jsonl` or `.parquet`."""
        write_lists([self], path, format)

    def to_arrow(self) -> "pyarrow.Table":
        """One row per sentence, with `hypotheses`, `scores` and any `features` or `alignments`."""
        return records.arrow_table(records.contents_of(self))

    def __repr__(self) -> str:
        return f"NBest({len(self)} sentences, {len(self.scores)} hypotheses, {self.layout})"

    @overload
    def __getitem__(self, key: str) -> Tensor: ...
    @overload
    def __getitem__(self, key: SupportsIndex) -> list[str]: ...
    @overload
    def __getitem__(self, key: slice) -> "NBest": ...
    def __getitem__(self, key: Any) -> Any:
        """A feature's columns [H, columns], one sentence's hypotheses, or a slice of the lists."""
        if isinstance(key, str):
            if key not in self.layout:
                raise KeyError(f"no feature {key!r}; there are {', '.join(self.layout)}")
            return self.features[:, column_slices(self.layout)[key]]
        if isinstance(key, slice):
            return self.select_sentences(self.offsets.new_tensor(range(len(self))[key]))
        if not -len(self) <= (sentence := operator.index(key)) < len(self):
            raise IndexError(f"there is no list {sentence} among {len(self):,}")
        sentence %= len(self)
        return self.slice(sentence, sentence + 1).strings()

    def __iter__(self) -> Iterator[list[str]]:
        return iter(self.tolist())

    def to(self, device: Device) -> "NBest":
        return self._with_rows(lambda rows: rows.to(device), self.offsets.to(device))

    def best(self) -> list[str]:
        """Each sentence's hypothesis with the highest total, or an empty line if it has none."""
        lines = iter(self.top(1).strings())
        return [next(lines) if size else "" for size in self.sizes.tolist()]

    def bare(self) -> "NBest":
        """The same strings, with nothing else."""
        return NBest.from_text(self.hypotheses, self.offsets, self.verbatim)

    def top(self, count: int) -> "NBest":
        """The `count` best of each list, best first."""
        sizes = self.sizes.clamp(max=count)
        return self.ranked().select_rows(
            expand_ranges(self.offsets[:-1], sizes)[1], offsets_of(sizes)
        )

    def select_sentences(self, order: Tensor) -> "NBest":
        """The lists of the given sentences [K], in the given order."""
        order = order.to(self.device)
        sizes = self.sizes[order]
        return self.select_rows(
            expand_ranges(self.offsets[:-1][order], sizes)[1], offsets_of(sizes)
        )

    def slice(self, first: int, stop: int) -> "NBest":
        """The lists of consecutive sentences, sharing this one's memory."""
        offsets = self.offsets[first : stop + 1]
        start, end = int(offsets[0]), int(offsets[-1])

        def cut(rows: Any) -> Any:
            return rows[start:end] if isinstance(rows, Tensor) else rows.slice(start, end)

        return self._with_rows(cut, offsets - start)

    def ranked(self) -> "NBest":
        """The same lists, sorted by their totals."""
        return self.ranked_by(self.scores) if (self.steps() > 0).any() else self

    def ranked_by(self, scores: Numbers) -> "NBest":
        """The same lists, sorted by new totals [H]. Ties keep their order."""
        totals = self._totals(scores)
        order = best_first(self.sentence_ids(), totals)
        return replace(self, scores=totals).select_rows(order, self.offsets)

    def with_feature(self, name: str, values: Numbers) -> "NBest":
        """The same lists with one more feature, [H] or [H, columns]. Totals stay as they are."""
        require_feature_name(name)
        if name in self.layout:
            raise InputError(f"the lists already have a feature called {name}")
        columns = self.as_columns(name, values).float()
        features = torch.cat([self.features, columns], 1)
        return replace(self, features=features, layout=self.layout | {name: columns.shape[1]})

    def as_columns(self, name: str, values: Numbers) -> Tensor:
        """Finite float64 [H, columns], from a row for each hypothesis or a list for each list."""
        try:
            if not isinstance(values, Tensor) or len(values) != len(self.scores):
                rows = [records.plain(row) for row in records.plain(values)]
                if [isinstance(row, list) and len(row) for row in rows] == self.sizes.tolist():
                    rows = [value for row in rows for value in row]
                values = torch.tensor(rows, dtype=torch.float64, device=self.device)
        except (TypeError, ValueError, RuntimeError):
            cause = "must be numbers: one, or one row, for each hypothesis"
            raise InputError(f"the values of {name} {cause}") from None
        if values.dim() not in (1, 2) or len(values) != len(self.scores) or 0 in values.shape[1:]:
            shape = (
                f"{len(values)} rows" if values.dim() == 1 else f"the shape {list(values.shape)}"
            )
            raise InputError(f"{name} has {shape} for {len(self.scores)} hypotheses")
        columns = (values[:, None] if values.dim() == 1 else values).detach().to(self.scores)
        if not (is_finite := columns.float().isfinite()).all():
            sentence = self.sentence_ids()[~is_finite.all(1)][0]
            cause = f"has a value that is not finite, in sentence id {sentence}; give it a floor"
            raise InputError(f"{name} {cause}")
        return columns

    def _totals(self, scores: Numbers) -> Tensor:
        columns = self.as_columns("the column of totals", scores)
        if columns.shape[1] != 1:
            raise InputError(f"each hypothesis needs one total, not {columns.shape[1]}")
        return columns.squeeze(1)

    def select_rows(self, chosen: Tensor, offsets: Tensor) -> "NBest":
        """New lists of the `chosen` hypotheses [K], which `offsets` [S + 1] groups."""

        def pick(rows: Any) -> Any:
            return rows[chosen] if isinstance(rows, Tensor) else rows.select(chosen)

        return self._with_rows(pick, offsets)

    def _with_rows(self, change: Callable[[Any], Any], offsets: Tensor) -> "NBest":
        """Apply `change` to every field that has a row for each hypothesis."""
        changed = {
            name: change(rows)
            for name, rows in vars(self).items()
            if rows is not None and name not in ("offsets", "layout")
        }
        return replace(self, offsets=offsets, **changed)


def _strings(row: Any, sentence: int) -> list[str]:
    row = row if isinstance(row, list) else records.plain(row)
    if not isinstance(row, list):
        raise InputError(f"sentence id {sentence} has {row!r} in place of a list of hypotheses")
    if set(map(type, row)) <= {str}:
        return row
    lines = [records.as_string(records.plain(entry)) for entry in row]
    if None in lines:
        raise InputError(f"the list of sentence id {sentence} holds something other than strings")
    return [str(line) for line in lines]


def _concatenate_rows(
    parts: Sequence[NBest], field: Callable[[NBest], Ragged | None]
) -> Ragged | None:
    """Join an optional field. A part that lacks it gets empty rows."""
    present = next(filter(None, map(field, parts)), None)
    if present is None:
        return None
    nothing = present.values[:0]
    return Ragged.concatenate(
        [
            field(part) or Ragged(nothing, part.offsets.new_zeros(len(part.scores) + 1))
            for part in parts
        ]
    )
