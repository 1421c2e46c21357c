"""N-best lists for a batch of sentences: the one type under tuning, rescoring and combination."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import chain

import torch
from torch import Tensor

from mt_torch.core.devices import CPU, Device
from mt_torch.core.errors import InputError, StrPath
from mt_torch.core.ragged import Ragged, expand_ranges, offsets_of
from mt_torch.core.text import Text
from mt_torch.core.threads import map_threads
from mt_torch.nbest.features import Layout, column_slices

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
        from mt_torch.nbest.reading import read_nbest_blocks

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
        features = torch.zeros((len(text), 0), dtype=torch.float32, device=CPU)
        scores = torch.zeros(len(text), dtype=torch.float64, device=CPU)
        return NBest(text, offsets_of(sizes), features, {}, scores)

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
        return NBest(
            self.hypotheses.to(device),
            self.offsets.to(device),
            self.features.to(device),
            self.layout,
            self.scores.to(device),
            self.segmentation and self.segmentation.to(device),
            self.alignment and self.alignment.to(device),
            self.bracketing and self.bracketing.to(device),
            None if self.source_paths is None else self.source_paths.to(device),
        )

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
        return NBest(
            Text(self.hypotheses.vocabulary, self.hypotheses.ids.slice(start, end)),
            offsets - start,
            self.features[start:end],
            self.layout,
            self.scores[start:end],
            self.segmentation and self.segmentation.slice(start, end),
            self.alignment and self.alignment.slice(start, end),
            self.bracketing and self.bracketing.slice(start, end),
        )

    def ranked_by(self, scores: Tensor) -> "NBest":
        """The same lists, sorted by new scores [H]. Ties keep their order."""
        order = scores.argsort(descending=True, stable=True)
        order = order[self.sentence_ids()[order].argsort(stable=True)]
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

    def _select(self, rows: Tensor, offsets: Tensor) -> "NBest":
        return NBest(
            self.hypotheses.select(rows),
            offsets,
            self.features[rows],
            self.layout,
            self.scores[rows],
            self.segmentation and self.segmentation.select(rows),
            self.alignment and self.alignment.select(rows),
            self.bracketing and self.bracketing.select(rows),
            None if self.source_paths is None else self.source_paths.select(rows),
        )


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
