"""N-best lists for a batch of sentences: the one type under tuning, rescoring and combination."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import torch
from torch import Tensor

from mt_torch.errors import InputError, StrPath
from mt_torch.kernels.devices import CPU, Device
from mt_torch.kernels.threads import map_threads
from mt_torch.nbest.features import Layout, column_slices
from mt_torch.tensors.ragged import Ragged, expand_ranges, offsets_of
from mt_torch.tensors.sorting import best_first
from mt_torch.tensors.text import Text

_PART_LINES = 1 << 14


@dataclass(frozen=True, eq=False, repr=False)
class NBest:
    """H hypotheses for S sentences, each list best first. A list may be empty."""

    hypotheses: Text  # H rows
    offsets: Tensor  # [S + 1] int64: each sentence's first hypothesis
    features: Tensor  # [H, F] float32, unweighted
    layout: Layout
    scores: Tensor  # [H] float64 totals; higher is better
    # H rows of int32 [n, 4]: source start, source stop, target start, target stop (exclusive)
    segmentation: Ragged | None = None
    alignment: Ragged | None = None  # H rows of int32 [n, 2]: source word, target word
    # H rows of int32 [n, 3]: each BTG merge's source start and stop, and 1 if it is inverted
    bracketing: Ragged | None = None
    source_paths: Text | None = None  # H rows: the words that each took through its lattice

    @staticmethod
    def read(path: StrPath, sentences: int | None = None) -> "NBest":
        """Read a file in Moses' format. `sentences`, if known, is how many lists it should hold."""
        from mt_torch.nbest.moses_reader import read_nbest_blocks

        return NBest.concatenate([block.nbest for block in read_nbest_blocks(path, sentences)])

    @staticmethod
    def from_lists(lists: Sequence[Sequence[str]]) -> "NBest":
        """Lists of tokenized hypotheses, with no features or scores."""
        if any(isinstance(hypotheses, str) for hypotheses in lists):
            raise TypeError("expected a list of hypotheses for each sentence, not one string")
        lines = list(chain.from_iterable(lists))
        parts = [lines[first : first + _PART_LINES] for first in range(0, len(lines), _PART_LINES)]
        text = Text.concatenate(map_threads(Text.from_lines, parts))
        sizes = torch.tensor([len(row) for row in lists], dtype=torch.int64, device=CPU)
        return NBest.from_text(text, offsets_of(sizes))

    @staticmethod
    def from_text(hypotheses: Text, offsets: Tensor) -> "NBest":
        """The same from H rows of ids, which int64 `offsets` [S + 1] groups by sentence."""
        scores = offsets.new_zeros(len(hypotheses), dtype=torch.float64)
        return NBest(hypotheses, offsets, scores.new_zeros((len(scores), 0)).float(), {}, scores)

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
        )

    def write(self, path: StrPath) -> None:
        """Write Moses' format, compressed if the name says so."""
        from mt_torch.corpus.lines import open_output
        from mt_torch.nbest.moses_format import format_nbest

        with open_output(path) as stream:
            stream.write(format_nbest(self))

    def __len__(self) -> int:
        """The number of sentences."""
        return len(self.offsets) - 1

    def __repr__(self) -> str:
        return f"NBest({len(self)} sentences, {len(self.scores)} hypotheses, {self.layout})"

    def __getitem__(self, name: str) -> Tensor:
        """One feature's columns: [H, columns]."""
        if name not in self.layout:
            raise KeyError(f"no feature {name!r}; there are {', '.join(self.layout)}")
        return self.features[:, column_slices(self.layout)[name]]

    @property
    def device(self) -> torch.device:
        return self.offsets.device

    @property
    def sizes(self) -> Tensor:
        """The length of each list: int64 [S]."""
        return self.offsets.diff()

    def sentence_ids(self) -> Tensor:
        """The sentence of each hypothesis: int64 [H]."""
        return Ragged(self.scores, self.offsets).row_ids()

    def to(self, device: Device) -> "NBest":
        return self._with_rows(lambda rows: rows.to(device), self.offsets.to(device))

    def best(self) -> list[str]:
        """The first hypothesis of each sentence, or an empty line where there is none."""
        words = self.hypotheses.ids
        firsts = self.offsets[:-1]
        starts, stops = words.offsets[firsts], words.offsets[firsts + (self.sizes > 0)]
        rows = Ragged.from_slices(words.values, starts, stops - starts)
        return self.hypotheses.vocabulary.decode(rows)

    def tolist(self) -> list[list[str]]:
        """The hypotheses of each sentence."""
        lines, offsets = self.hypotheses.lines(), self.offsets.tolist()
        return [lines[offsets[sentence] : offsets[sentence + 1]] for sentence in range(len(self))]

    def select_sentences(self, order: Tensor) -> "NBest":
        """The lists of the given sentences [K], in the given order."""
        order = order.to(self.device)
        sizes = self.sizes[order]
        return self._select(expand_ranges(self.offsets[:-1][order], sizes)[1], offsets_of(sizes))

    def slice(self, first: int, stop: int) -> "NBest":
        """The lists of consecutive sentences, sharing this one's memory."""
        offsets = self.offsets[first : stop + 1]
        start, end = int(offsets[0]), int(offsets[-1])

        def cut(rows: Any) -> Any:
            return rows[start:end] if isinstance(rows, Tensor) else rows.slice(start, end)

        return self._with_rows(cut, offsets - start)

    def ranked_by(self, scores: Tensor) -> "NBest":
        """The same lists, sorted by new scores [H]. Ties keep their order."""
        order = best_first(self.sentence_ids(), scores)
        return replace(self, scores=scores.double())._select(order, self.offsets)

    def with_feature(self, name: str, values: Tensor) -> "NBest":
        """The same lists with one more feature, [H] or [H, columns]. Scores stay as they are."""
        if name in self.layout:
            raise InputError(f"the lists already have a feature called {name}")
        if len(values) != len(self.scores):
            raise InputError(f"{name} has {len(values)} rows for {len(self.scores)} hypotheses")
        columns = (values.unsqueeze(1) if values.dim() == 1 else values).to(self.features)
        features = torch.cat([self.features, columns], 1)
        return replace(self, features=features, layout=self.layout | {name: columns.shape[1]})

    def with_words(self, hypotheses: Text) -> "NBest":
        """The same lists in other words, without the fields that count the old ones."""
        return replace(
            self, hypotheses=hypotheses, segmentation=None, alignment=None, bracketing=None
        )

    def _select(self, chosen: Tensor, offsets: Tensor) -> "NBest":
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


def log_ranks(nbest: NBest) -> Tensor:
    """-log(rank), with ranks from 1: float64 [H]."""
    return -Ragged(nbest.scores, nbest.offsets).positions().double().log1p()


def below_best(scores: Tensor, offsets: Tensor) -> Tensor:
    """Scores [H, ...] less the highest in their list, with lists as `offsets` [S + 1] marks."""
    if len(scores) == 0:
        return scores
    highest = torch.segment_reduce(scores, "max", offsets=offsets, unsafe=True)
    return scores - highest.index_select(0, Ragged(scores, offsets).row_ids())


def list_softmax(scores: Tensor, offsets: Tensor) -> Tensor:
    """The softmax of scores [H, ...] within each list."""
    masses = Ragged(below_best(scores, offsets).exp(), offsets)
    return masses.values / masses.sum().index_select(0, masses.row_ids())
